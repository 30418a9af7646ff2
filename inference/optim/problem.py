"""The least-squares problem of one bundle adjustment: parameter blocks and residual blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..reconstruction.reconstruction import Reconstruction
from .parameter_blocks import ParameterBlocks
from .parameters import FreeParameters, ParameterValues
from .priors import Priors
from .residuals.base import Evaluation, ResidualBlock
from .residuals.lens_prior import LensPriorBlock, PrincipalPointDriftPriorBlock
from .residuals.point_prior import PointPriorBlock
from .residuals.pose_prior import AbsolutePosePriorBlock, RelativePosePriorBlock
from .residuals.reprojection import ReprojectionBlock
from .residuals.smoothness import SmoothnessBlock
from .schur import NormalEquations


@dataclass(frozen=True)
class Iterate:
    values: ParameterValues
    evaluations: Sequence[Evaluation]
    cost: float
    predicted_cost_reduction: float
    """Of the step that produced it."""


class BundleProblem:
    def __init__(
        self, reconstruction: Reconstruction, free: FreeParameters, priors: Priors, loss_scale_px: float
    ) -> None:
        self.parameters = ParameterBlocks(reconstruction, free, priors.constraints)
        self._residual_blocks = list(_build_residual_blocks(self.parameters, free, priors, loss_scale_px))
        self.initial_iterate = self.evaluate(self.parameters.initial_values)

    @property
    def has_observations(self) -> bool:
        return len(self.parameters.rows) > 0

    @property
    def is_solvable(self) -> bool:
        return self.has_observations and self.parameters.layout.column_count > 0

    def evaluate(self, values: ParameterValues, predicted_cost_reduction: float = 0.0) -> Iterate:
        evaluations = [block.evaluate(values) for block in self._residual_blocks]
        cost = sum(evaluation.cost for evaluation in evaluations)
        return Iterate(values, evaluations, cost, predicted_cost_reduction)

    def linearize(self, iterate: Iterate) -> NormalEquations:
        equations = NormalEquations(self.parameters.layout)
        for evaluation in iterate.evaluations:
            evaluation.add_linearization(equations)
        return equations

    def take_step(self, iterate: Iterate, damping: float) -> Iterate | None:
        """One Levenberg-Marquardt step, whatever its cost. None if the normal equations are singular."""
        try:
            step = self.linearize(iterate).solve(damping)
        except np.linalg.LinAlgError:
            return None
        return self.evaluate(self.parameters.apply_step(iterate.values, step), step.predicted_cost_reduction)


def _build_residual_blocks(
    blocks: ParameterBlocks, free: FreeParameters, priors: Priors, loss_scale_px: float
) -> Iterator[ResidualBlock]:
    yield ReprojectionBlock(blocks, loss_scale_px)
    if free.lens:
        yield LensPriorBlock(blocks, priors)
    if free.principal_point_drift:
        yield PrincipalPointDriftPriorBlock(blocks)
    pose_prior_count = priors.has_pose[blocks.image_ids].sum()
    if pose_prior_count:
        yield AbsolutePosePriorBlock(blocks, priors)
    if priors.is_relative and pose_prior_count >= 2:
        yield RelativePosePriorBlock(blocks, priors)
    if free.points and blocks.reconstruction.tracks.survey_points:
        yield PointPriorBlock(blocks)
    if priors.smoothness:
        yield SmoothnessBlock(blocks, priors.smoothness)
