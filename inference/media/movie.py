"""Opens a movie as a Shot."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import numpy as np
from av.sidedata.sidedata import Type as SideDataType

from ..common.arrays import ByteArray
from ..common.diagnostics import Diagnostic, DiagnosticCode
from ..common.errors import SetSolveError
from .interlacing import Interlacing, detect_interlacing, may_be_interlaced
from .movie_decoder import EXPORT_REMEDY, decode_video_frames, get_timestamp, open_container, read_timeline
from .shot import Frame, FrameRange, Shot, check_frame_count, check_image_size
from .spherical import SPHERICAL_SUFFIXES, create_spherical_error
from .truncation import check_not_truncated
from .video_color import VideoColorConverter

# Decoded frames up to this total stay in memory, so that later stages do not decode them again.
_MAX_FRAME_CACHE_BYTES = 150_000_000


def open_movie(path: Path, frame_range: FrameRange) -> Shot:
    with open_container(path) as container:
        stream = container.streams.video[0]
        check_not_truncated(path, container)
        first_frame = next(container.decode(stream), None)
        frame_rate = stream.guessed_rate
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
    if first_frame is None or (first_timestamp := get_timestamp(first_frame)) is None or not frame_rate:
        raise SetSolveError(f"{path.name} has no frames with timestamps. {EXPORT_REMEDY}")
    if path.suffix.lower() in SPHERICAL_SUFFIXES or SideDataType.SPHERICAL in first_frame.side_data:
        raise create_spherical_error(path)
    width, height = first_frame.width, first_frame.height
    check_image_size(path, width, height)
    timeline = read_timeline(path, Fraction(frame_rate), first_timestamp)
    frame_indices = frame_range.get_frame_indices(timeline.frame_count)
    check_frame_count(path, frame_range, len(frame_indices), timeline.frame_count)
    rot90_count = round(first_frame.rotation / 90)
    swaps_axes = rot90_count % 2 == 1
    upright_size = (height, width) if swaps_axes else (width, height)
    has_alpha = any(component.is_alpha for component in first_frame.format.components)
    interlacing = None
    if may_be_interlaced(first_frame):
        interlacing = detect_interlacing(partial(decode_video_frames, path, timeline), frame_indices)

    frame_cache: dict[int, av.VideoFrame] = {}
    use_cache = len(frame_indices) * sum(plane.buffer_size for plane in first_frame.planes) <= _MAX_FRAME_CACHE_BYTES

    def decode_images(
        convert: Callable[[VideoColorConverter, av.VideoFrame], ByteArray], frames: Sequence[Frame]
    ) -> Iterator[ByteArray]:
        converter = VideoColorConverter((width, height))
        indices = [frame.frame_index for frame in frames]
        is_cached = all(index in frame_cache for index in indices)
        video_frames = (
            (frame_cache[index] for index in indices)
            if is_cached
            else decode_video_frames(path, timeline, indices, interlacing)
        )
        for video_frame, index in zip(video_frames, indices, strict=True):
            if use_cache:
                frame_cache[index] = video_frame
            yield np.ascontiguousarray(np.rot90(convert(converter, video_frame), rot90_count))

    return Shot(
        source_path=path,
        frames=[
            Frame(frame_index=index, frame_number=index + 1, path=path, size=upright_size) for index in frame_indices
        ],
        decode_images=partial(decode_images, VideoColorConverter.convert_to_srgb),
        is_movie=True,
        is_clip=True,
        fps=float(frame_rate),
        pixel_aspect=1 / pixel_aspect if swaps_axes else pixel_aspect,
        decode_alpha=partial(decode_images, VideoColorConverter.extract_alpha) if has_alpha else None,
        diagnostics=[_diagnose_interlacing(interlacing)] if interlacing else [],
    )


def _diagnose_interlacing(interlacing: Interlacing) -> Diagnostic:
    code = DiagnosticCode.PULLDOWN_FOOTAGE if interlacing.has_pulldown else DiagnosticCode.INTERLACED_FOOTAGE
    return Diagnostic(code, values={"is_top_field_first": int(interlacing.field_order == "tff")})
