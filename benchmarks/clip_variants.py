"""Edited copies of a real clip, and the inverse edits of their solves, so that the original's scorer can judge them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

import av
import cv2
import numpy as np
from av.video.reformatter import Colorspace

from setsolve.inference.media.loader import open_shot

_SCALE_FACTOR = 0.6
_TRIMMED_FRAME_RATIO = 2 / 3
_MIRROR = np.diag([-1.0, 1, 1, 1])


@dataclass(frozen=True)
class Variant:
    edit_images: Callable = lambda images: images
    """From the list of the clip's images to the variant's."""
    restore_result: Callable = lambda result, shot: result
    """From the variant's result and the original shot to a result of that shot."""
    crf: int = 18
    ignored_failures: tuple[str, ...] = ()
    """The scorer's measures that the edit invalidates."""


def write_variant(variant, clip_path, output_path):
    shot = open_shot(clip_path)
    images = variant.edit_images(list(shot.read_images(range(len(shot)))))
    with av.open(str(output_path), "w") as movie:
        options = {"crf": str(variant.crf), "preset": "veryfast"}
        stream = movie.add_stream("libx264", rate=Fraction(shot.fps).limit_denominator(1001), options=options)
        stream.height, stream.width = images[0].shape[:2]
        stream.codec_context.colorspace = Colorspace.ITU601  # The matrix with which PyAV converts.
        for image in images:
            movie.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")))
        movie.mux(stream.encode())


def _replace_frames(result, frames, readout_factor=1):
    readout_frames = readout_factor * result.cameras.readout_frames
    return replace(result, cameras=replace(result.cameras, frames=frames, readout_frames=readout_frames))


def _restore_reversed(result, shot):
    frames = [replace(frame, frame_index=len(shot) - 1 - frame.frame_index) for frame in result.cameras.frames[::-1]]
    return _replace_frames(result, frames, readout_factor=-1)


def _restore_mirrored(result, shot):
    frames = [
        replace(
            frame,
            transform_matrix=(_MIRROR @ frame.transform_matrix @ _MIRROR).tolist(),
            cx=frame.w - frame.cx,
            p2=-frame.p2,
        )
        for frame in result.cameras.frames
    ]
    result = replace(result, cloud=replace(result.cloud, positions=result.cloud.positions * np.diag(_MIRROR)[:3]))
    return _replace_frames(result, frames, readout_factor=-1 if result.cameras.readout_axis == "x" else 1)


def _scale_images(images):
    size = [2 * round(side * _SCALE_FACTOR / 2) for side in images[0].shape[1::-1]]
    return [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images]


def _restore_scaled(result, shot):
    width, height = shot.frames[0].size
    x_scale, y_scale = width / result.cameras.frames[0].w, height / result.cameras.frames[0].h
    frames = [
        replace(
            frame,
            w=width,
            h=height,
            fl_x=frame.fl_x * x_scale,
            fl_y=frame.fl_y * y_scale,
            cx=frame.cx * x_scale,
            cy=frame.cy * y_scale,
        )
        for frame in result.cameras.frames
    ]
    return _replace_frames(result, frames)


def _add_watermark(images):
    height, width = images[0].shape[:2]
    text = np.zeros_like(images[0])
    for row in (0.25, 0.55, 0.85):
        origin = (width // 12, int(row * height))
        cv2.putText(text, "PREVIEW 0123", origin, cv2.FONT_HERSHEY_DUPLEX, width / 280, (255,) * 3, width // 160)
    return [cv2.addWeighted(image, 1, cv2.bitwise_and(text, 255 - image), 0.45, 0) for image in images]


VARIANTS = {
    "reversed": Variant(lambda images: images[::-1], _restore_reversed),
    "mirrored": Variant(lambda images: [image[:, ::-1] for image in images], _restore_mirrored),
    "scaled": Variant(_scale_images, _restore_scaled),
    "trimmed": Variant(
        lambda images: images[: round(_TRIMMED_FRAME_RATIO * len(images))], ignored_failures=("solved_ratio",)
    ),
    "recompressed": Variant(crf=30),
    "watermarked": Variant(_add_watermark),
}
