"""Bundle adjustment by Levenberg-Marquardt."""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from operator import or_

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..reconstruction.reconstruction import Reconstruction
from .parameters import FreeParameters
from .priors import Priors
from .problem import BundleProblem

_INITIAL_DAMPING = 1e-5
# A long shot bends along directions so weakly constrained that the initial damping freezes them.
_MIN_DAMPING = 1e-8
_GAUSS_NEWTON_DAMPING = 1e-10
_DAMPING_DECREASE_FACTOR = 5
_DAMPING_INCREASE_FACTOR = 50
# A step that predicts this relative cost reduction may be followed by that many non-monotonic steps.
_LARGE_PREDICTED_REDUCTION_RATIO = 0.03
_MAX_NON_MONOTONIC_STEP_COUNT = 6


def bundle_adjust_in_place(
    reconstruction: Reconstruction,
    free: FreeParameters,
    priors: Priors,
    loss_scale_px: float,
    max_iterations: int,
    function_tolerance: float = 1e-3,
    is_near_optimum: bool = False,
) -> float:
    """Minimises the robust cost of the inliers of the free images' tracks, and returns that cost.

    It stops once an iteration lowers the cost by less than the fraction `function_tolerance`. With `is_near_optimum`
    it starts with undamped steps.
    """
    problem = BundleProblem(reconstruction, free, priors, loss_scale_px)
    if not problem.is_solvable:
        return 0.0
    best = problem.initial_iterate
    damping = _MIN_DAMPING if is_near_optimum else _INITIAL_DAMPING
    for _ in range(max_iterations):
        trial = problem.take_step(best, damping)
        if trial and trial.cost > best.cost:
            # Focal length and depth trade off along a curved valley. A long step leaves it, and the next ones return.
            is_promising = trial.predicted_cost_reduction > _LARGE_PREDICTED_REDUCTION_RATIO * best.cost
            for _ in range(_MAX_NON_MONOTONIC_STEP_COUNT if is_near_optimum and is_promising else 1):
                if not (trial := problem.take_step(trial, damping)) or trial.cost <= best.cost:
                    break
        if trial and trial.cost <= best.cost:
            cost_reduction = best.cost - trial.cost
            best = trial
            damping = max(damping / _DAMPING_DECREASE_FACTOR, _MIN_DAMPING)
            if cost_reduction <= function_tolerance * best.cost:
                break
        else:
            damping = max(damping * _DAMPING_INCREASE_FACTOR, _INITIAL_DAMPING)
    problem.parameters.write_to_reconstruction(best.values)
    return best.cost


def take_gauss_newton_step_in_place(
    reconstruction: Reconstruction, free: FreeParameters, priors: Priors, loss_scale_px: float
) -> None:
    """The step may raise the cost, so a bundle adjustment must follow."""
    problem = BundleProblem(reconstruction, free, priors, loss_scale_px)
    if problem.is_solvable and (iterate := problem.take_step(problem.initial_iterate, _GAUSS_NEWTON_DAMPING)):
        problem.parameters.write_to_reconstruction(iterate.values)


def predict_cost_reductions(
    reconstruction: Reconstruction,
    free: FreeParameters,
    candidates: Sequence[FreeParameters],
    priors: Priors,
    loss_scale_px: float,
) -> FloatArray:
    """The fraction of the cost that each candidate would remove beyond `free`, by one linearisation (a score test).

    A robust cost falls further than predicted.
    """
    problem = BundleProblem(reconstruction, reduce(or_, candidates), priors, loss_scale_px)
    parameters, layout = problem.parameters, problem.parameters.layout
    has_column = np.concatenate([layout.is_image_parameter_free, layout.is_lens_parameter_free], axis=None)

    def get_columns(subset: FreeParameters) -> IntArray:
        return np.flatnonzero(np.concatenate(parameters.compute_free_masks(subset), axis=None)[has_column])

    if problem.has_observations:
        with suppress(np.linalg.LinAlgError):
            column_sets = [get_columns(subset) for subset in (free, *candidates)]
            reductions = problem.linearize(problem.initial_iterate).predict_cost_reductions(column_sets)
            return (reductions[1:] - reductions[0]) / problem.initial_iterate.cost
    return np.zeros(len(candidates))
