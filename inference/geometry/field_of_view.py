"""Conversion from a pinhole camera's field of view to its focal length."""

import numpy as np

from ..common.arrays import FloatArray, IntArray

# The plausible range for a network's estimate, (min, max). An angle of 0 would be an infinite focal length.
FIELD_OF_VIEW_BOUNDS_RAD = np.radians([1.0, 170.0])


def compute_focal_px(size_px: IntArray, field_of_view_rad: FloatArray) -> FloatArray:
    """`field_of_view_rad` is the full angle that `size_px` subtends. The arguments broadcast."""
    return size_px / 2 / np.tan(field_of_view_rad / 2)
