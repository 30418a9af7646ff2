"""A candidate explanation of the tracks, and its fit."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

from ...common.arrays import FloatArray
from ...optim.bundle_adjustment import predict_cost_reductions
from ...optim.parameters import FreeParameters, LensParameter
from ...optim.priors import Priors
from ...optim.robust_refinement import adjust_and_filter_in_place, estimate_noise_px
from ...optim.scoring import compute_score_ratio
from ...reconstruction.reconstruction import Reconstruction
from .options import SelectionOptions

logger = logging.getLogger(__name__)

ShutterDisplacements = Callable[[int], FloatArray]
"""From a readout axis to `Reconstruction.shutter_displacement_px`."""


@dataclass(frozen=True)
class Hypothesis:
    name: str
    """For the log."""
    reconstruction: Reconstruction
    free_parameters: FreeParameters
    readout_axis: int = 1
    """Meaningful if the reconstruction has a readout time."""


def fit_hypothesis(hypothesis: Hypothesis, priors: Priors, options: SelectionOptions) -> Hypothesis:
    """Adjusts a copy until its score stops rising, so that all hypotheses are compared at the same convergence."""
    reconstruction = hypothesis.reconstruction.copy()
    for _ in range(options.max_fit_round_count):
        previous = reconstruction.copy()
        adjust_and_filter_in_place(reconstruction, hypothesis.free_parameters, priors, round_count=1)
        if compute_score_ratio(reconstruction, previous) < options.converged_score_ratio:
            break
    return replace(hypothesis, reconstruction=reconstruction)


def add_rolling_shutter(
    hypothesis: Hypothesis, get_displacements: ShutterDisplacements, priors: Priors, options: SelectionOptions
) -> Hypothesis:
    """Returns the fitted `hypothesis` with a readout time if that is plausible and fits better, and else unchanged."""
    axis, predicted_gain = select_readout_axis(
        hypothesis.reconstruction, hypothesis.free_parameters, get_displacements, priors
    )
    if predicted_gain < options.min_predicted_readout_gain_ratio:
        return hypothesis
    free_parameters = hypothesis.free_parameters | FreeParameters(
        hypothesis.free_parameters.image_ids, [LensParameter.READOUT]
    )
    reconstruction = replace(hypothesis.reconstruction, shutter_displacement_px=get_displacements(axis))
    rolling = fit_hypothesis(Hypothesis(hypothesis.name, reconstruction, free_parameters, axis), priors, options)
    score_ratio = compute_score_ratio(rolling.reconstruction, hypothesis.reconstruction)
    is_accepted = score_ratio > options.min_readout_score_ratio and has_plausible_readout(
        rolling.reconstruction, options
    )
    logger.debug(
        "Rolling shutter %s for the %s hypothesis: readout %.3f frames, score ratio %.3f (minimum %.2f)",
        "accepted" if is_accepted else "rejected",
        hypothesis.name,
        rolling.reconstruction.readout_frames,
        score_ratio,
        options.min_readout_score_ratio,
    )
    return rolling if is_accepted else hypothesis


def select_readout_axis(
    reconstruction: Reconstruction,
    free_parameters: FreeParameters,
    get_displacements: ShutterDisplacements,
    priors: Priors,
) -> tuple[int, float]:
    """The axis, and the predicted relative cost reduction of a readout time along it.

    A sensor is read out along its short side. A portrait image comes either from a rotated sensor (x) or from a crop of
    a landscape one (y), so both are tested.
    """
    width, height = reconstruction.cameras.intrinsics.size[0]
    with_readout = free_parameters | FreeParameters(free_parameters.image_ids, [LensParameter.READOUT])
    noise_px = estimate_noise_px(reconstruction, priors.noise)
    gains = {}
    for axis in (1,) if width >= height else (0, 1):
        candidate = replace(reconstruction, shutter_displacement_px=get_displacements(axis))
        gains[axis] = float(predict_cost_reductions(candidate, free_parameters, [with_readout], priors, noise_px)[0])
        logger.debug("Readout along %s: predicted cost reduction %.4f", "xy"[axis], gains[axis])
    return max(gains.items(), key=lambda item: item[1])


def has_plausible_readout(reconstruction: Reconstruction, options: SelectionOptions) -> bool:
    return options.min_readout_frames < abs(reconstruction.readout_frames) < options.max_readout_frames
