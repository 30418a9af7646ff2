"""Temporal smoothness: a Gaussian prior on the camera's angular and linear acceleration."""

import numpy as np

from ...geometry import rotations
from ..parameter_blocks import ParameterBlocks
from ..parameters import ROTATION, TRANSLATION, ParameterValues
from ..priors import SmoothnessPrior
from ..schur import NormalEquations
from .base import Evaluation, ResidualBlock


class SmoothnessBlock(ResidualBlock):
    """Second divided differences over each three consecutive images of the problem that belong to one shot."""

    def __init__(self, blocks: ParameterBlocks, prior: SmoothnessPrior) -> None:
        images = blocks.reconstruction.images[blocks.image_ids]
        self._triplets = np.flatnonzero(images.shot_id[:-2] == images.shot_id[2:])[:, None] + np.arange(3)
        intervals_s = np.diff(images.timestamp_s[self._triplets], axis=1)
        # (triplet, 2) The acceleration is the sum of the two motions times these coefficients.
        self._coefficients = np.array([-2, 2]) / (intervals_s * intervals_s.sum(axis=1, keepdims=True))
        self._sigmas = np.repeat([prior.angular_sigma_rad_per_s2, prior.linear_sigma_per_s2], 3)
        self._columns = blocks.layout.image_columns[self._triplets, : TRANSLATION.stop].reshape(-1, 18)

    def evaluate(self, values: ParameterValues) -> Evaluation:
        rotation = values.cameras.rotation[self._triplets]
        rotation_vectors = rotations.to_rotation_vector((rotation[:, :-1].mT @ rotation[:, 1:]).reshape(-1, 3, 3))
        translations = np.diff(values.cameras.center[self._triplets], axis=1)
        motions = np.concatenate([rotation_vectors.reshape(-1, 2, 3), translations], axis=2)
        residuals = np.einsum("tm,tmr->tr", self._coefficients, motions) / self._sigmas

        def add_linearization(equations: NormalEquations) -> None:
            # The inverse right Jacobian of SO(3) to second order. Its transpose is the inverse left Jacobian.
            skew = rotations.to_skew_symmetric(rotation_vectors).reshape(-1, 2, 3, 3)
            inverse_right = np.eye(3) + skew / 2 + skew @ skew / 12
            jacobians = np.zeros((len(residuals), 6, 3, 6))  # (triplet, residual, image, parameter)
            for first in range(2):
                coefficients = self._coefficients[:, first, None, None]
                jacobians[:, ROTATION, first, ROTATION] -= coefficients * inverse_right[:, first].mT
                jacobians[:, ROTATION, first + 1, ROTATION] += coefficients * inverse_right[:, first]
                jacobians[:, TRANSLATION, first, TRANSLATION] -= coefficients * np.eye(3)
                jacobians[:, TRANSLATION, first + 1, TRANSLATION] += coefficients * np.eye(3)
            whitened = jacobians.reshape(-1, 6, 18) / self._sigmas[:, None]
            equations.add_camera_residuals(self._columns, whitened, residuals)

        return Evaluation(float((residuals**2).sum()), add_linearization)
