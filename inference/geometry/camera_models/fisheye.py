"""OpenCV's fisheye model (Kannala-Brandt): a polynomial in the angle from the optical axis, with k4 = 0."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...common.arrays import BoolArray, FloatArray
from .base import CameraModel, Coordinates
from .radial import RadialCameraModel

_POLYNOMIAL = RadialCameraModel()
# k1 is -0.04 for an equisolid projection, and 0.08 for a stereographic one.
_PARAMETER_SIGMAS = {"k1": 0.05, "k2": 0.03, "k3": 0.02}
# Normalised coordinates cannot represent a ray at 90 degrees or more.
_MAX_ANGLE_RAD = float(np.radians(85))
_MIN_RADIUS = 1e-6


@dataclass(frozen=True)
class FisheyeCameraModel(CameraModel):
    """r_distorted = t (1 + k1 t^2 + k2 t^4 + k3 t^6), where t = atan(r). All-zero parameters are equidistant."""

    @property
    def parameter_sigmas(self) -> Mapping[str, float]:
        return _PARAMETER_SIGMAS

    def project(self, parameters: FloatArray, x: FloatArray, y: FloatArray) -> Coordinates:
        return _POLYNOMIAL.project(parameters, *_project_equidistant(x, y))

    def unproject(self, parameters: FloatArray, x: FloatArray, y: FloatArray) -> Coordinates:
        x, y = _POLYNOMIAL.unproject(parameters, x, y)
        angle = _compute_radius(x, y)
        scale = np.tan(np.minimum(angle, _MAX_ANGLE_RAD)) / angle
        return x * scale, y * scale

    def compute_projection_jacobian(self, parameters: FloatArray, x: FloatArray, y: FloatArray) -> FloatArray:
        radius = _compute_radius(x, y)
        gain = np.arctan(radius) / radius
        derivative = (1 / (1 + radius * radius) - gain) / (radius * radius)
        off_diagonal = derivative * (x * y)
        equidistant = np.array([[gain + derivative * x * x, off_diagonal], [off_diagonal, gain + derivative * y * y]])
        polynomial = _POLYNOMIAL.compute_projection_jacobian(parameters, x * gain, y * gain)
        return np.einsum("ik...,kj...->ij...", equidistant, polynomial)

    def compute_parameter_jacobian(self, parameters: FloatArray, x: FloatArray, y: FloatArray, name: str) -> FloatArray:
        return _POLYNOMIAL.compute_parameter_jacobian(parameters, *_project_equidistant(x, y), name)

    def is_invertible(self, parameters: FloatArray, radius: FloatArray) -> BoolArray:
        return _POLYNOMIAL.is_invertible(parameters, np.arctan(radius))

    def is_pinhole(self, parameters: FloatArray) -> bool:
        return False


def _compute_radius(x: FloatArray, y: FloatArray) -> FloatArray:
    return np.maximum(np.sqrt(x * x + y * y), _MIN_RADIUS)


def _project_equidistant(x: FloatArray, y: FloatArray) -> Coordinates:
    radius = _compute_radius(x, y)
    gain = np.arctan(radius) / radius
    return x * gain, y * gain
