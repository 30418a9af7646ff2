"""Marginal covariances of a bundle adjustment's parameters (the Laplace approximation)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..reconstruction.reconstruction import Reconstruction
from .parameters import FreeParameters, compute_euclidean_jacobians
from .priors import Priors
from .problem import BundleProblem


@dataclass(frozen=True)
class MarginalCovariances:
    """In the tangent spaces of `parameters.py`. Rows and columns of constant parameters are 0."""

    camera_ids: IntArray
    lens_parameter_names: tuple[str, ...]
    lenses: FloatArray
    """(len(camera_ids), K, K)"""
    images: FloatArray
    """(requested images, IMAGE_BLOCK_SIZE, IMAGE_BLOCK_SIZE)"""
    points: FloatArray
    """(requested tracks, 3, 3) Of the Euclidean positions."""

    def get_lens_sigmas(self, parameter_name: str) -> FloatArray:
        """One for each of `camera_ids`."""
        index = self.lens_parameter_names.index(parameter_name)
        return np.sqrt(np.abs(self.lenses[:, index, index]))


@dataclass(frozen=True)
class LensPosterior:
    """The marginal of one lens parameter. Each field has one entry per camera."""

    camera_ids: IntArray
    shifts: FloatArray
    """From the current value to the mean, by one Gauss-Newton step."""
    sigmas: FloatArray


def compute_marginal_covariances(
    reconstruction: Reconstruction,
    free: FreeParameters,
    priors: Priors,
    noise_px: float,
    image_ids: Sequence[int] = (),
    track_ids: Sequence[int] = (),
) -> MarginalCovariances | None:
    """Of every lens, and of the requested images and tracks, for independent observations with the sigma `noise_px`.

    None if there is no observation or the system is singular. The covariances of images and points are meaningful only
    if the gauge is fixed, by priors or by constant images. Raises ValueError for an ID that is not in the problem.
    """
    problem = BundleProblem(reconstruction, free, priors, noise_px)
    if not problem.has_observations:
        return None
    parameters, layout = problem.parameters, problem.parameters.layout
    image_columns = layout.image_columns[_find_indices(parameters.image_ids, image_ids)]
    point_indices = _find_indices(parameters.track_ids, track_ids)
    columns = np.setdiff1d(np.concatenate([layout.lens_columns, image_columns], axis=None), layout.column_count)
    try:
        joint, point_covariances = problem.linearize(problem.initial_iterate).compute_covariances(
            columns, point_indices
        )
    except np.linalg.LinAlgError:
        return None
    # The dummy column of the constant parameters sorts last, into the zero padding.
    padded_joint = np.pad(joint, (0, 1))

    def get_blocks(block_columns: IntArray) -> FloatArray:
        indices = np.searchsorted(columns, block_columns)
        return padded_joint[indices[:, :, None], indices[:, None, :]]

    _, jacobians = compute_euclidean_jacobians(
        parameters.initial_values.points[point_indices], parameters.point_bases[point_indices]
    )
    return MarginalCovariances(
        camera_ids=parameters.camera_ids,
        lens_parameter_names=parameters.lens_parameter_names,
        lenses=get_blocks(layout.lens_columns),
        images=get_blocks(image_columns),
        points=jacobians @ point_covariances @ jacobians.mT,
    )


def compute_lens_posterior(
    reconstruction: Reconstruction, free: FreeParameters, priors: Priors, noise_px: float, parameter_name: str
) -> LensPosterior | None:
    """`parameter_name` must be free. None if there is no observation or the system is singular."""
    problem = BundleProblem(reconstruction, free, priors, noise_px)
    if not problem.has_observations:
        return None
    parameters = problem.parameters
    index = parameters.lens_parameter_names.index(parameter_name)
    columns = parameters.layout.lens_columns[:, index]
    try:
        shifts, covariance = problem.linearize(problem.initial_iterate).compute_posterior(columns)
    except np.linalg.LinAlgError:
        return None
    return LensPosterior(parameters.camera_ids, shifts, np.sqrt(np.abs(covariance.diagonal())))


def _find_indices(problem_ids: IntArray, requested_ids: Sequence[int]) -> IntArray:
    if missing_ids := np.setdiff1d(requested_ids, problem_ids).tolist():
        raise ValueError(f"The IDs {missing_ids} have no parameter block in this problem")
    return np.searchsorted(problem_ids, np.array(requested_ids, int))
