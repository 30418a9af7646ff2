"""Opens image sequences and photos as a Shot."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from ..common.diagnostics import Diagnostic, DiagnosticCode
from ..common.errors import UnreadableImageError
from ..common.parallel import map_in_threads
from .gps import read_gps_position
from .image_listing import ImageFile, ImageListing, list_images
from .image_reader import read_alpha_channel, read_header
from .shot import Frame, FrameRange, Shot, check_frame_count, check_image_size
from .still_color import estimate_shot_gain, read_srgb_image

ImageT = TypeVar("ImageT", ImageFile, Frame)

# 35 mm equivalent focal lengths refer to the diagonal, which makes the long side 36 mm for a 3:2 sensor and 34.6 mm
# for 4:3. A 16:9 crop keeps the long side.
_EQUIVALENT_LONG_SIDE_MM = 35.3
# The widest and the longest lenses that are sold. Writers store an unknown length as 0, as 1 or with all bits set.
_MIN_EQUIVALENT_FOCAL_MM, _MAX_EQUIVALENT_FOCAL_MM = 5, 3000
_LENS_TAGS = ("Make", "Model", "Exif:LensModel", "Exif:FocalLength")
# Writers store an unknown pixel aspect ratio as 0 or with all bits set.
_MIN_PIXEL_ASPECT, _MAX_PIXEL_ASPECT = 0.4, 2.5
# More unreadable files than this are not isolated faults.
_MAX_UNREADABLE_RATIO = 0.5


def open_stills(source_path: Path, frame_range: FrameRange, as_photos: bool) -> Shot:
    """Files whose header is unreadable are skipped."""
    listing = list_images(source_path, as_photos)
    clip_length = listing.images[-1].frame_index + 1
    frame_indices = frame_range.get_frame_indices(clip_length)
    images = [image for image in listing.images if image.frame_index in frame_indices]
    if clip_length == 1:
        _read_frame(listing.images[0])  # An unreadable file takes precedence over the frame count error.
    check_frame_count(source_path, frame_range, len(images), clip_length)
    frames, diagnostics = _read_readable_frames(images, _read_frame)
    if listing.excluded_names:
        diagnostics.append(Diagnostic(DiagnosticCode.IMAGES_NOT_SELECTED, file_names=listing.excluded_names))
    shot = _create_shot(listing, frames, auto_exposure=True)
    return replace(shot, diagnostics=[*diagnostics, *_diagnose_exif_focal_lengths(frames)])


def create_stills_shot(listing: ImageListing, images: Sequence[ImageFile], auto_exposure: bool = True) -> Shot:
    """`images` is a subset of `listing.images`. Raises UnreadableImageError if any is unreadable."""
    return _create_shot(listing, [_read_frame(image) for image in images], auto_exposure)


def remove_undecodable_frames(shot: Shot) -> Shot:
    """Decodes every image of `shot`, since a truncated file has a valid header."""

    def decode_frame(frame: Frame) -> Frame:
        list(shot.decode_images([frame]))
        return frame

    frames, diagnostics = _read_readable_frames(shot.frames, decode_frame)
    return replace(shot, frames=frames, diagnostics=[*shot.diagnostics, *diagnostics])


def _read_readable_frames(
    images: Sequence[ImageT], read_frame: Callable[[ImageT], Frame]
) -> tuple[list[Frame], list[Diagnostic]]:
    """Raises the first UnreadableImageError if too few frames remain."""

    def try_read_frame(image: ImageT) -> Frame | UnreadableImageError:
        try:
            return read_frame(image)
        except UnreadableImageError as error:
            return error

    outcomes = list(map_in_threads(try_read_frame, images))
    frames = [outcome for outcome in outcomes if isinstance(outcome, Frame)]
    errors = {image.path: error for image, error in zip(images, outcomes, strict=True) if not isinstance(error, Frame)}
    if not errors:
        return frames, []
    if len(frames) < 2 or len(errors) > _MAX_UNREADABLE_RATIO * len(images):
        raise next(iter(errors.values()))
    return frames, [Diagnostic(DiagnosticCode.UNREADABLE_IMAGES, file_names=_get_file_names(list(errors), images))]


def _create_shot(listing: ImageListing, frames: Sequence[Frame], auto_exposure: bool) -> Shot:
    header = read_header(frames[0].path)
    pixel_aspect = header.spec.get_float_attribute("PixelAspectRatio", 1.0)
    if not _MIN_PIXEL_ASPECT <= pixel_aspect <= _MAX_PIXEL_ASPECT:
        pixel_aspect = 1.0
    gain = estimate_shot_gain([frame.path for frame in frames]) if auto_exposure else 1.0
    decode_alpha = partial(map_in_threads, lambda frame: read_alpha_channel(read_header(frame.path)))
    return Shot(
        source_path=listing.images[0].path,
        frames=frames,
        decode_images=partial(map_in_threads, lambda frame: read_srgb_image(read_header(frame.path), gain)),
        is_movie=False,
        is_clip=listing.is_sequence and listing.is_playable_in_blender and len({frame.size for frame in frames}) == 1,
        pixel_aspect=1 / pixel_aspect if header.is_transposed else pixel_aspect,
        decode_alpha=None if header.layer.alpha_channel is None else decode_alpha,
        exposure_gain=gain,
        is_numbered=listing.is_sequence,
    )


def _read_frame(image: ImageFile) -> Frame:
    header = read_header(image.path)
    spec = header.spec
    check_image_size(image.path, spec.full_width, spec.full_height)
    focal_mm = spec.get_float_attribute("Exif:FocalLengthIn35mmFilm", 0)
    is_focal_plausible = _MIN_EQUIVALENT_FOCAL_MM <= focal_mm <= _MAX_EQUIVALENT_FOCAL_MM
    return Frame(
        frame_index=image.frame_index,
        frame_number=image.frame_number,
        path=image.path,
        size=header.upright_size,
        focal_prior_px=focal_mm * max(header.upright_size) / _EQUIVALENT_LONG_SIDE_MM if is_focal_plausible else None,
        exif_focal_mm=focal_mm,
        exif_orientation=header.orientation,
        gps_position=read_gps_position(spec),
        lens_name=" ".join(str(spec.getattribute(tag) or "") for tag in _LENS_TAGS).strip(),
    )


def _diagnose_exif_focal_lengths(frames: Sequence[Frame]) -> Iterator[Diagnostic]:
    if implausible_frames := [frame for frame in frames if frame.exif_focal_mm and not frame.focal_prior_px]:
        yield Diagnostic(
            DiagnosticCode.EXIF_FOCAL_IMPLAUSIBLE,
            values={"focal_mm": implausible_frames[0].exif_focal_mm},
            file_names=_get_file_names([frame.path for frame in implausible_frames], frames),
        )


def _get_file_names(paths: Sequence[Path], images: Sequence[ImageT]) -> tuple[str, ...]:
    """Relative to the directory that contains all of `images`."""
    directory = os.path.commonpath([image.path.parent for image in images])
    return tuple(path.relative_to(directory).as_posix() for path in paths)
