"""Movies in common delivery formats. Each encoded frame is a counter image of its index."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np

from .counter import create_counter_image

_TICKS_PER_FRAME = 10
_CODEC_OPTIONS = {"mpeg4": {"bf": "2"}, "dnxhd": {"profile": "dnxhr_sq"}, "libx265": {"x265-params": "log-level=none"}}


@dataclass(frozen=True)
class MovieVariant:
    extension: str = "mp4"
    codec: str = "libx264"
    pixel_format: str = "yuv420p"
    fps: int | Fraction = 25
    timestamps: Sequence[int] = range(0, 120, _TICKS_PER_FRAME)
    """In ticks."""
    display_rotation_deg: int = 0
    pixel_aspect: Fraction | None = None
    expected_counter_range: tuple[int, int] = (0, 11)
    """The first and the last counter that Blender shows."""


MOVIE_VARIANTS = {
    "h264": MovieVariant(),
    "hevc 10-bit": MovieVariant("mov", "libx265", "yuv420p10le"),
    "prores": MovieVariant("mov", "prores_ks", "yuv422p10le", fps=24),
    "dnxhr": MovieVariant("mov", "dnxhd", "yuv422p"),
    "mkv at 23.976": MovieVariant("mkv", fps=Fraction(24000, 1001)),
    "webm at 29.97": MovieVariant("webm", "libvpx-vp9", fps=Fraction(30000, 1001)),
    "dropped frames": MovieVariant(fps=30, timestamps=[0, 10, 20, 30, 40, 70, 80, 90, 100, 110, 120, 130]),
    "variable rate": MovieVariant(
        fps=30, timestamps=[0, 10, 21, 29, 40, 50, 61, 70, 80, 100, 120, 130], expected_counter_range=(0, 10)
    ),
    "edit list": MovieVariant(timestamps=range(-30, 120, _TICKS_PER_FRAME), expected_counter_range=(3, 14)),
    # An AVI has no presentation timestamps, so Blender shows B-frames late, by the depth of their reordering.
    "h264 b-frames in avi": MovieVariant("avi", expected_counter_range=(0, 9)),
    "mpeg4 b-frames in avi": MovieVariant("avi", "mpeg4", expected_counter_range=(0, 10)),
    "mxf": MovieVariant("mxf", "mpeg2video"),
    "phone upright": MovieVariant(fps=30, display_rotation_deg=-90),
    "phone upside down": MovieVariant(fps=30, display_rotation_deg=180),
    "squeezed": MovieVariant(pixel_aspect=Fraction(4, 3)),
}


def write_movie_variant(variant_name, output_directory):
    variant = MOVIE_VARIANTS[variant_name]
    path = output_directory / f"{variant_name}.{variant.extension}"

    def create_stored_image(index):
        return np.rot90(create_counter_image(index), -variant.display_rotation_deg // 90).copy()

    with av.open(str(path), "w") as container:
        stream = container.add_stream(variant.codec, rate=variant.fps, options=_CODEC_OPTIONS.get(variant.codec, {}))
        stream.height, stream.width = create_stored_image(0).shape[:2]
        stream.pix_fmt = variant.pixel_format
        # AVI and MXF count in frames.
        tick_step = _TICKS_PER_FRAME if variant.extension in ("avi", "mxf") else 1
        stream.codec_context.time_base = tick_step / Fraction(_TICKS_PER_FRAME * variant.fps)
        if variant.display_rotation_deg:
            stream.set_display_rotation(variant.display_rotation_deg)
        if variant.pixel_aspect:
            stream.codec_context.sample_aspect_ratio = variant.pixel_aspect
        for index, timestamp in enumerate(variant.timestamps):
            video_frame = av.VideoFrame.from_ndarray(create_stored_image(index), format="rgb24")
            video_frame.pts = timestamp // tick_step
            video_frame.time_base = stream.codec_context.time_base
            video_frame.duration = _TICKS_PER_FRAME // tick_step
            container.mux(stream.encode(video_frame))
        container.mux(stream.encode())
    return path


def write_images_as_movie(path, images, pixel_format="yuv420p", source_format="rgb24", matrix=None, **color_tags):
    """Lossless H.264. `matrix` converts to YCbCr; `color_tags` are attributes of the codec context."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"qp": "0", "preset": "ultrafast"})
        stream.height, stream.width = images[0].shape[:2]
        stream.pix_fmt = pixel_format
        for name, value in color_tags.items():
            setattr(stream.codec_context, name, value)
        for image in images:
            video_frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format=source_format)
            container.mux(stream.encode(video_frame.reformat(format=pixel_format, dst_colorspace=matrix)))
        container.mux(stream.encode())
    return path


def weave_fields(top_image, bottom_image):
    image = top_image.copy()
    image[1::2] = bottom_image[1::2]
    return image
