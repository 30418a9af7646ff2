"""Converts intrinsics to another camera model. The focal length and the principal point are kept."""

from dataclasses import replace

import numpy as np

from ..common.arrays import FloatArray
from .camera_models.base import CameraModel
from .camera_models.brown import BrownCameraModel
from .camera_models.radial import RadialCameraModel
from .intrinsics import Intrinsics, create_pixel_grid

_GRID_SIZE = np.array([24, 24])


def convert_camera_model(intrinsics: Intrinsics, model: CameraModel, parameter_count: int | None = None) -> Intrinsics:
    """Approximates a batch of cameras with the first `parameter_count` parameters of `model`, which must be linear.

    Rows with equal distortion are one lens, which is fitted over the image with the shortest focal length.
    """
    distortion = np.zeros((len(intrinsics.size), len(model.parameter_names)))
    lens_indices = np.unique(intrinsics.distortion, axis=0, return_inverse=True)[1]
    for lens_index in range(lens_indices.max() + 1):
        rows = np.flatnonzero(lens_indices == lens_index)
        widest = intrinsics[rows[intrinsics.focal_px[rows, 0].argmin()]]
        distortion[rows, :parameter_count] = _fit_parameters(widest, model, model.parameter_names[:parameter_count])
    return replace(intrinsics, distortion=distortion, model=model)


def add_tangential_terms(intrinsics: Intrinsics) -> Intrinsics:
    """The same cameras in the Brown model if they have the radial one, and otherwise `intrinsics`."""
    if not isinstance(intrinsics.model, RadialCameraModel):
        return intrinsics
    model = BrownCameraModel()
    distortion = np.zeros((*intrinsics.size.shape[:-1], len(model.parameter_names)))
    distortion[..., : intrinsics.distortion.shape[-1]] = intrinsics.distortion
    return replace(intrinsics, distortion=distortion, model=model)


def _fit_parameters(source: Intrinsics, model: CameraModel, names: tuple[str, ...]) -> FloatArray:
    """Minimises the squared pixel error over the part of one camera's image where `source` is valid."""
    x, y, _ = source.unproject((create_pixel_grid(_GRID_SIZE) / _GRID_SIZE * source.size).reshape(-1, 2)).T
    is_valid = x * x + y * y <= source.max_valid_radius_squared
    x, y = x[is_valid], y[is_valid]
    zeros = np.zeros(len(model.parameter_names))
    offsets = np.subtract(source.model.project(source.distortion, x, y), model.project(zeros, x, y))
    jacobian = [model.compute_parameter_jacobian(zeros, x, y, name).ravel() for name in names]
    return np.linalg.lstsq(np.transpose(jacobian), offsets.ravel())[0]
