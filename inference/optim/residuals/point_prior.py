"""Gaussian priors on the positions of surveyed points (ground control points)."""

import numpy as np

from ..parameter_blocks import ParameterBlocks
from ..parameters import ParameterValues, compute_euclidean_jacobians
from .base import Evaluation, ResidualBlock


class PointPriorBlock(ResidualBlock):
    """The reconstruction must already be roughly aligned to the survey, and the surveyed points must be finite."""

    def __init__(self, blocks: ParameterBlocks) -> None:
        survey_points = blocks.reconstruction.tracks.survey_points
        self._point_indices = np.flatnonzero(np.isin(blocks.track_ids, list(survey_points)))
        surveyed = [survey_points[track_id] for track_id in blocks.track_ids[self._point_indices].tolist()]
        self._positions = np.array([point.position for point in surveyed]).reshape(-1, 3)
        self._sigmas = np.array([point.sigma for point in surveyed])[:, None]
        self._bases = blocks.point_bases[self._point_indices]

    def evaluate(self, values: ParameterValues) -> Evaluation:
        positions, jacobians = compute_euclidean_jacobians(values.points[self._point_indices], self._bases)
        residuals = (positions - self._positions) / self._sigmas
        whitened = jacobians / self._sigmas[:, None]
        return Evaluation(
            float((residuals**2).sum()),
            lambda equations: equations.add_point_residuals(self._point_indices, whitened, residuals),
        )
