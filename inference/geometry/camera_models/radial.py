"""OpenCV's polynomial radial distortion (Brown-Conrady without tangential terms)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...common.arrays import BoolArray, FloatArray
from .base import CameraModel, Coordinates

_PARAMETER_SIGMAS = {"k1": 0.2, "k2": 0.2, "k3": 0.2}
_MAX_NEWTON_ITERATIONS = 8
# Of the distorted radius over the undistorted one. Keeps Newton's method finite where the polynomial folds.
_MIN_SLOPE = 0.1


@dataclass(frozen=True)
class RadialCameraModel(CameraModel):
    """r_distorted = r (1 + k1 r^2 + k2 r^4 + k3 r^6)"""

    @property
    def parameter_sigmas(self) -> Mapping[str, float]:
        return _PARAMETER_SIGMAS

    def project(self, parameters: FloatArray, x: FloatArray, y: FloatArray) -> Coordinates:
        gain = _compute_gain(parameters, x * x + y * y)
        return x * gain, y * gain

    def unproject(self, parameters: FloatArray, x: FloatArray, y: FloatArray) -> Coordinates:
        if not parameters.any():
            return x, y
        radius = distorted_radius = np.maximum(np.sqrt(x * x + y * y), 1e-12)
        min_radius, max_radius = distorted_radius / 3, distorted_radius * 3
        # Newton's method converges quadratically, so a step of sqrt(eps) leaves an error of eps.
        step_tolerance = np.sqrt(np.finfo(radius.dtype).eps)
        for _ in range(_MAX_NEWTON_ITERATIONS):
            radius_squared = radius * radius
            gain = _compute_gain(parameters, radius_squared)
            slope = gain + 2 * radius_squared * _compute_gain_derivative(parameters, radius_squared)
            step = (radius * gain - distorted_radius) / np.maximum(slope, _MIN_SLOPE)
            radius = np.minimum(np.maximum(radius - step, min_radius), max_radius)
            if np.abs(step).max(initial=0) < step_tolerance:
                break
        scale = radius / distorted_radius
        return x * scale, y * scale

    def compute_projection_jacobian(self, parameters: FloatArray, x: FloatArray, y: FloatArray) -> FloatArray:
        xx, yy = x * x, y * y
        radius_squared = xx + yy
        gain = _compute_gain(parameters, radius_squared)
        derivative = 2 * _compute_gain_derivative(parameters, radius_squared)
        off_diagonal = derivative * (x * y)
        return np.array([[gain + derivative * xx, off_diagonal], [off_diagonal, gain + derivative * yy]])

    def compute_parameter_jacobian(self, parameters: FloatArray, x: FloatArray, y: FloatArray, name: str) -> FloatArray:
        factor = (x * x + y * y) ** (self.parameter_names.index(name) + 1)
        return np.array([x * factor, y * factor])

    def is_invertible(self, parameters: FloatArray, radius: FloatArray) -> BoolArray:
        return self.compute_projection_jacobian(parameters, radius, np.zeros_like(radius))[0, 0] >= _MIN_SLOPE


def _compute_gain(parameters: FloatArray, radius_squared: FloatArray) -> FloatArray:
    """The distorted radius over the undistorted one."""
    k1, k2, k3 = parameters[..., 0], parameters[..., 1], parameters[..., 2]
    return 1 + radius_squared * (k1 + radius_squared * (k2 + radius_squared * k3))


def _compute_gain_derivative(parameters: FloatArray, radius_squared: FloatArray) -> FloatArray:
    """With respect to `radius_squared`."""
    k1, k2, k3 = parameters[..., 0], parameters[..., 1], parameters[..., 2]
    return k1 + radius_squared * (2 * k2 + radius_squared * 3 * k3)
