"""The interface of a camera model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...common.arrays import BoolArray, FloatArray

Coordinates = tuple[FloatArray, FloatArray]
"""x and y, each of any shape (...)."""


class CameraModel(ABC):
    """Maps undistorted normalised coordinates (X/Z, Y/Z) to distorted ones, and back.

    `Intrinsics` applies the focal length and the principal point, which all models share. `parameters` is (..., K), in
    the order of `parameter_names`, and broadcasts against the coordinates. All-zero parameters are the prior mean.
    """

    @property
    @abstractmethod
    def parameter_sigmas(self) -> Mapping[str, float]:
        """Each parameter's name, and its standard deviation over real lenses."""

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(self.parameter_sigmas)

    @abstractmethod
    def project(self, parameters: FloatArray, x: FloatArray, y: FloatArray) -> Coordinates: ...

    @abstractmethod
    def unproject(self, parameters: FloatArray, x: FloatArray, y: FloatArray) -> Coordinates: ...

    @abstractmethod
    def compute_projection_jacobian(self, parameters: FloatArray, x: FloatArray, y: FloatArray) -> FloatArray:
        """(2, 2, ...) Entry [i, j] is the derivative of `project`'s output j with respect to its input i."""

    @abstractmethod
    def compute_parameter_jacobian(self, parameters: FloatArray, x: FloatArray, y: FloatArray, name: str) -> FloatArray:
        """(2, ...) The derivative of `project` with respect to one parameter."""

    def compute_unprojection_jacobian(self, parameters: FloatArray, x: FloatArray, y: FloatArray) -> FloatArray:
        """(2, 2, ...) As `compute_projection_jacobian`, for `unproject` at distorted coordinates."""
        (a, b), (c, d) = self.compute_projection_jacobian(parameters, *self.unproject(parameters, x, y))
        return np.array([[d, -b], [-c, a]]) / (a * d - b * c)

    def is_invertible(self, parameters: FloatArray, radius: FloatArray) -> BoolArray:
        """Whether the distorted radius still grows with the undistorted `radius`."""
        return self.compute_projection_jacobian(parameters, radius, np.zeros_like(radius))[0, 0] > 0

    def is_pinhole(self, parameters: FloatArray) -> bool:
        """Whether `project` is the identity for every row."""
        return not parameters.any()

    def select_rows(self, index: Any) -> "CameraModel":
        """The model of some rows of a batch."""
        return self
