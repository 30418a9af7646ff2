"""OpenCV's Brown-Conrady distortion: the radial polynomial, plus the tangential terms of a decentred lens."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...common.arrays import BoolArray, FloatArray
from .base import CameraModel, Coordinates
from .radial import RadialCameraModel

_RADIAL = RadialCameraModel()
_PARAMETER_SIGMAS = {**_RADIAL.parameter_sigmas, "p1": 0.002, "p2": 0.002}
# Each iteration multiplies the error by about 6 p r.
_FIXED_POINT_ITERATION_COUNT = 12


@dataclass(frozen=True)
class BrownCameraModel(CameraModel):
    @property
    def parameter_sigmas(self) -> Mapping[str, float]:
        return _PARAMETER_SIGMAS

    def project(self, parameters: FloatArray, x: FloatArray, y: FloatArray) -> Coordinates:
        radial_x, radial_y = _RADIAL.project(parameters, x, y)
        offset_x, offset_y = _compute_tangential_offset(parameters[..., 3], parameters[..., 4], x, y)
        return radial_x + offset_x, radial_y + offset_y

    def unproject(self, parameters: FloatArray, x: FloatArray, y: FloatArray) -> Coordinates:
        tolerance = 100 * np.finfo(x.dtype).eps
        offset_x, offset_y = np.zeros_like(x), np.zeros_like(y)
        for _ in range(_FIXED_POINT_ITERATION_COUNT):
            undistorted = _RADIAL.unproject(parameters, x - offset_x, y - offset_y)
            previous_x, previous_y = offset_x, offset_y
            offset_x, offset_y = _compute_tangential_offset(parameters[..., 3], parameters[..., 4], *undistorted)
            if (np.abs(offset_x - previous_x) + np.abs(offset_y - previous_y)).max(initial=0) < tolerance:
                break
        return undistorted

    def compute_projection_jacobian(self, parameters: FloatArray, x: FloatArray, y: FloatArray) -> FloatArray:
        p1, p2 = parameters[..., 3], parameters[..., 4]
        off_diagonal = p1 * x + p2 * y
        tangential = np.array([[p1 * y + 3 * p2 * x, off_diagonal], [off_diagonal, 3 * p1 * y + p2 * x]])
        return _RADIAL.compute_projection_jacobian(parameters, x, y) + 2 * tangential

    def compute_parameter_jacobian(self, parameters: FloatArray, x: FloatArray, y: FloatArray, name: str) -> FloatArray:
        if name in _RADIAL.parameter_sigmas:
            return _RADIAL.compute_parameter_jacobian(parameters, x, y, name)
        return np.array(_compute_tangential_offset(float(name == "p1"), float(name == "p2"), x, y))

    def is_invertible(self, parameters: FloatArray, radius: FloatArray) -> BoolArray:
        return _RADIAL.is_invertible(parameters, radius)


def _compute_tangential_offset(
    p1: FloatArray | float, p2: FloatArray | float, x: FloatArray, y: FloatArray
) -> Coordinates:
    radius_squared, projection = x * x + y * y, 2 * (p2 * x + p1 * y)
    return p2 * radius_squared + projection * x, p1 * radius_squared + projection * y
