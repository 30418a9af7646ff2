"""Line segment detection with LSD (von Gioi et al. 2010)."""

import cv2
import numpy as np

from ..common.arrays import BoolArray, ByteArray, FloatArray, norm
from ..geometry.sampling import get_image_size

_LSD_SCALE = 0.8
"""LSD's default Gaussian downsampling, which removes the aliasing of oblique edges."""
_BORDER_PX = 3.0
_BLACK_LEVEL = 8


def detect_line_segments(image: ByteArray, mask: BoolArray, min_length_ratio: float) -> FloatArray:
    """(N, 2, 2) The endpoints in the pixels of the sRGB `image`.

    `min_length_ratio` is relative to the image's long side.
    `mask` has any resolution, and is True where segments are ignored.
    """
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    size = get_image_size(gray)
    detections = cv2.createLineSegmentDetector(cv2.LSD_REFINE_STD, _LSD_SCALE).detect(gray)[0]
    if detections is None:
        return np.zeros((0, 2, 2))
    segments = detections.reshape(-1, 2, 2).astype(float) + 0.5 / _LSD_SCALE
    lengths_px = norm(segments[:, 1] - segments[:, 0])
    midpoints = segments.mean(axis=1)
    mask_pixels = (midpoints / size * get_image_size(mask)).astype(int).clip(0, get_image_size(mask) - 1)
    is_valid = (lengths_px >= min_length_ratio * size.max()) & ~mask[mask_pixels[:, 1], mask_pixels[:, 0]]
    is_valid &= ~_is_on_border(segments, gray)
    return segments[is_valid]


def _is_on_border(segments: FloatArray, gray: ByteArray) -> BoolArray:
    """Whether each segment runs along the edge of the image or of its letterbox, which would imply a level camera."""
    x, y, width, height = cv2.boundingRect((gray > _BLACK_LEVEL).view(np.uint8))
    is_before = segments.max(axis=1) < np.array([x, y]) + _BORDER_PX
    is_after = segments.min(axis=1) > np.array([x + width, y + height]) - _BORDER_PX
    return (is_before | is_after).any(axis=1)
