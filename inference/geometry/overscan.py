"""Overscan: the enlarged, undistorted image that contains all of a distorted plate."""

import numpy as np

from ..common.arrays import FloatArray, dot
from .intrinsics import Intrinsics

_SAMPLES_PER_EDGE = 33
BORDER_UV = np.array([uv for t in np.linspace(0, 1, _SAMPLES_PER_EDGE) for uv in ((t, 0), (t, 1), (0, t), (1, t))])
"""(N, 2) Samples along the border of the unit square."""
_MAX_OVERSCAN_FACTOR = 3.0  # The corners of a fisheye that is 126 degrees across need 2.5.


def compute_overscan_factor(intrinsics: Intrinsics) -> float:
    """The factor on the image size, about its centre, that suffices for every row of `intrinsics`."""
    pinhole_parameters = np.hstack([intrinsics.focal_px, intrinsics.principal_point_px]).round()
    factor = 1.0
    for row in np.unique(pinhole_parameters, axis=0, return_index=True)[1]:
        lens = intrinsics[row]
        normalized = clamp_to_valid_radius(lens, lens.unproject(BORDER_UV * lens.size)[:, :2])
        undistorted_px = normalized * lens.focal_px + lens.principal_point_px
        factor = max(factor, float(np.abs(2 * undistorted_px / lens.size - 1).max()))
    return min(factor, _MAX_OVERSCAN_FACTOR) if factor > 1 + 1e-6 else 1.0


def create_overscan_intrinsics(intrinsics: Intrinsics, factor: float) -> Intrinsics:
    """One camera's pinhole intrinsics, with a margin of whole pixels."""
    margin_px = np.ceil(intrinsics.size * (factor - 1) / 2 - 1e-6).astype(int)
    return Intrinsics(
        intrinsics.size + 2 * margin_px, intrinsics.focal_px, intrinsics.principal_point_px + margin_px, np.zeros(3)
    )


def clamp_to_valid_radius(intrinsics: Intrinsics, normalized: FloatArray) -> FloatArray:
    """Scales undistorted normalised coordinates (..., 2) into the radius in which the camera model is valid."""
    radius_squared = np.maximum(dot(normalized, normalized), 1e-12)
    return normalized * np.sqrt(np.minimum(intrinsics.max_valid_radius_squared / radius_squared, 1))[..., None]
