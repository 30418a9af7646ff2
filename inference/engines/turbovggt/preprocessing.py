"""VGGT's input: frames of any aspect ratio, letterboxed to one common canvas size."""

import numpy as np
from PIL import Image

from ...common.arrays import ByteArray, FloatArray, IntArray
from ...geometry.field_of_view import compute_focal_px
from ...networks.vggt.config import PATCH_SIZE_PX
from ..letterbox import Letterbox

# The network was trained on height-to-width ratios from 0.33 to 1. Other ratios are padded into that range.
_MIN_HEIGHT_RATIO = 0.33
_PADDING_VALUE = 255


def compute_letterboxes(plate_sizes: IntArray, pixel_aspect: float, long_side_px: int) -> list[Letterbox]:
    display_sizes = plate_sizes * [pixel_aspect, 1]
    scaled_sizes = display_sizes * (long_side_px / display_sizes.max(axis=1, keepdims=True))
    content_sizes = np.maximum(np.round(scaled_sizes / PATCH_SIZE_PX), 1).astype(int) * PATCH_SIZE_PX
    min_height_px = PATCH_SIZE_PX * int(np.ceil(_MIN_HEIGHT_RATIO * long_side_px / PATCH_SIZE_PX))
    canvas_size = np.array([long_side_px, max(content_sizes[:, 1].max(), min_height_px)])
    return [
        Letterbox(plate_size, content_size, offset=(canvas_size - content_size) // 2, canvas_size=canvas_size)
        for plate_size, content_size in zip(plate_sizes, content_sizes, strict=True)
    ]


def preprocess_image(letterbox: Letterbox, image: ByteArray) -> ByteArray:
    return letterbox.resize_and_pad(image, Image.Resampling.BICUBIC, _PADDING_VALUE)


def compute_plate_focal_px(letterbox: Letterbox, field_of_view_rad: FloatArray) -> FloatArray:
    """(fx, fy) from the canvas's (horizontal, vertical) angles. Rounding to whole patches scales x and y unequally."""
    canvas_focal_px = compute_focal_px(letterbox.canvas_size, field_of_view_rad)
    return canvas_focal_px * letterbox.plate_size / letterbox.content_size
