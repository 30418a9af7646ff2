"""MASt3R's input: the uncropped, upright frame with square pixels."""

import numpy as np
from PIL import Image

from ...common.arrays import ByteArray, IntArray
from ...common.errors import SetSolveError
from ...networks.mast3r.config import PATCH_SIZE_PX
from ..letterbox import Letterbox

_MAX_AREA_RATIO = 0.75  # Relative to the squared long side: no training image was closer to square than 4:3.


def compute_letterboxes(plate_sizes: IntArray, pixel_aspect: float, long_side_px: int) -> list[Letterbox]:
    """Pads to whole patches, where the reference implementation crops."""
    display_sizes = plate_sizes * [pixel_aspect, 1]
    side_limit = 1 / display_sizes.max(axis=1)
    area_limit = np.sqrt(_MAX_AREA_RATIO / display_sizes.prod(axis=1))
    scales = long_side_px * np.minimum(side_limit, area_limit)
    content_sizes = np.maximum(np.round(display_sizes * scales[:, None]), 1).astype(int)
    canvas_sizes = np.ceil(content_sizes / PATCH_SIZE_PX).astype(int) * PATCH_SIZE_PX
    canvas_size = canvas_sizes[0]
    has_other_shape = (canvas_sizes != canvas_size).any(axis=1)
    if has_other_shape.any():
        width, height = plate_sizes[0]
        other_width, other_height = plate_sizes[has_other_shape.argmax()]
        raise SetSolveError(
            f"Online3R requires a sequence from one camera, but the images differ in shape ({width}x{height} and "
            f"{other_width}x{other_height}). Use the TurboVGGT or the tracks engine."
        )
    return [
        Letterbox(plate_size, content_size, offset=(canvas_size - content_size) // 2, canvas_size=canvas_size)
        for plate_size, content_size in zip(plate_sizes, content_sizes, strict=True)
    ]


def preprocess_image(letterbox: Letterbox, image: ByteArray) -> ByteArray:
    is_downscaled = letterbox.plate_size.max() > letterbox.content_size.max()
    resampling = Image.Resampling.LANCZOS if is_downscaled else Image.Resampling.BICUBIC
    return letterbox.resize_and_pad(image, resampling, padding_value=None)
