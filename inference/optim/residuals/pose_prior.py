"""Gaussian priors on absolute and relative poses, such as a network's predictions."""

import numpy as np

from ...common.arrays import FloatArray
from ...geometry import rotations
from ...geometry.cameras import Cameras
from ..parameter_blocks import ParameterBlocks
from ..parameters import ROTATION, TRANSLATION, ParameterValues
from ..priors import Priors
from ..schur import NormalEquations
from .base import Evaluation, ResidualBlock, evaluate_parameter_priors

_POSE = slice(ROTATION.start, TRANSLATION.stop)
# With relative priors, the absolute ones only fix the gauge.
_GAUGE_INFORMATION_RATIO = 1e-6


class AbsolutePosePriorBlock(ResidualBlock):
    def __init__(self, blocks: ParameterBlocks, priors: Priors) -> None:
        self._layout = blocks.layout
        self._image_indices = np.flatnonzero(priors.has_pose[blocks.image_ids])
        self._prior_cameras = priors.cameras[blocks.image_ids[self._image_indices]]
        self._information = _get_pose_sigmas(priors) ** -2 * (_GAUGE_INFORMATION_RATIO if priors.is_relative else 1)

    def evaluate(self, values: ParameterValues) -> Evaluation:
        cameras, prior, indices = values.cameras, self._prior_cameras, self._image_indices
        rotation_offsets = rotations.to_rotation_vector(prior.rotation.mT @ cameras.rotation[indices])
        offsets = np.hstack([rotation_offsets, cameras.center[indices] - prior.center])
        columns = self._layout.image_columns[indices, _POSE]
        return evaluate_parameter_priors(self._layout, columns, offsets, self._information)


class RelativePosePriorBlock(ResidualBlock):
    """Between consecutive images that have a pose prior."""

    def __init__(self, blocks: ParameterBlocks, priors: Priors) -> None:
        self._image_indices = np.flatnonzero(priors.has_pose[blocks.image_ids])
        prior_cameras = priors.cameras[blocks.image_ids[self._image_indices]]
        self._prior_rotations, self._prior_translations = _compute_relative_poses(prior_cameras)
        pose_columns = blocks.layout.image_columns[self._image_indices, _POSE]
        self._columns = np.hstack([pose_columns[:-1], pose_columns[1:]])
        self._sigmas = _get_pose_sigmas(priors)

    def evaluate(self, values: ParameterValues) -> Evaluation:
        cameras = values.cameras[self._image_indices]
        relative_rotations, translations = _compute_relative_poses(cameras)
        rotation_errors = rotations.to_rotation_vector(self._prior_rotations.mT @ relative_rotations)
        residuals = np.hstack([rotation_errors, translations - self._prior_translations]) / self._sigmas

        def add_linearization(equations: NormalEquations) -> None:
            # (pair, residual, first or second image, parameter), to first order in the rotation error.
            jacobians, camera_from_world = np.zeros((len(residuals), 6, 2, 6)), cameras.rotation[:-1].mT
            jacobians[:, ROTATION, 0, ROTATION] = -relative_rotations.mT
            jacobians[:, ROTATION, 1, ROTATION] = np.eye(3)
            jacobians[:, TRANSLATION, 0, ROTATION] = rotations.to_skew_symmetric(translations)
            jacobians[:, TRANSLATION, 0, TRANSLATION] = -camera_from_world
            jacobians[:, TRANSLATION, 1, TRANSLATION] = camera_from_world
            whitened = jacobians.reshape(-1, 6, 12) / self._sigmas[:, None]
            equations.add_camera_residuals(self._columns, whitened, residuals)

        return Evaluation(float((residuals**2).sum()), add_linearization)


def _get_pose_sigmas(priors: Priors) -> FloatArray:
    return np.repeat([priors.rotation_sigma_rad, priors.translation_sigma], 3)


def _compute_relative_poses(cameras: Cameras) -> tuple[FloatArray, FloatArray]:
    """The rotation and the translation from each camera to the next, in the former's axes."""
    camera_from_world = cameras.rotation[:-1].mT
    translations = np.einsum("nij,nj->ni", camera_from_world, np.diff(cameras.center, axis=0))
    return camera_from_world @ cameras.rotation[1:], translations
