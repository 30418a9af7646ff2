"""Alternates bundle adjustment with outlier filtering and the estimation of the noise level and track weights."""

import numpy as np

from ..common.arrays import FloatArray
from ..reconstruction.reconstruction import Reconstruction
from .bundle_adjustment import bundle_adjust_in_place
from .parameters import FreeParameters
from .priors import NoisePrior, Priors
from .scoring import compute_score_ratio
from .triangulation import filter_and_retriangulate_in_place

ANNEALING_LOSS_SCALES_PX = (10.0, 3.0, 1.0)
_ITERATIONS_PER_ANNEALING_STEP = 2
_ITERATIONS_PER_ROUND = 6
_MAX_ROUND_COUNT = 8
_CONVERGED_SCORE_RATIO = 1.02


def estimate_noise_px(reconstruction: Reconstruction, prior: NoisePrior) -> float:
    """The scale of the Cauchy loss."""
    noise_px = prior.noise_to_median_error_ratio * reconstruction.compute_median_error_px()
    return float(np.clip(noise_px, prior.min_noise_px, prior.max_noise_px * reconstruction.pixel_scale))


def estimate_inlier_threshold_px(reconstruction: Reconstruction, prior: NoisePrior) -> float:
    threshold_px = prior.threshold_to_noise_ratio * estimate_noise_px(reconstruction, prior)
    scale = reconstruction.pixel_scale
    return float(np.clip(threshold_px, prior.min_inlier_threshold_px * scale, prior.max_inlier_threshold_px * scale))


def estimate_track_weights(reconstruction: Reconstruction, prior: NoisePrior) -> FloatArray:
    """A track that slides along an edge or follows a reflection is biased in all its images, and is down-weighted.

    Each track's variance is shrunk towards the shot's. A track with a known sigma keeps the weight 1.
    """
    rows = np.flatnonzero(reconstruction.is_inlier)
    track_ids, track_count = reconstruction.observations.track_id[rows], len(reconstruction.tracks)
    shot_variance = estimate_noise_px(reconstruction, prior) ** 2 / 4
    dof = np.maximum(2 * np.bincount(track_ids, minlength=track_count) - 3, 0)
    squared_errors = np.bincount(track_ids, reconstruction.compute_reprojection_errors(rows) ** 2, track_count)
    prior_dof = prior.track_variance_prior_dof
    variances = (squared_errors + prior_dof * shot_variance) / (dof + prior_dof)
    weights = np.minimum(2 * shot_variance / (shot_variance + variances), 1)
    weights *= np.where(dof > 1, 1, prior.two_view_track_weight)
    return np.where(reconstruction.tracks.sigma_px > 0, 1, weights)


def adjust_and_filter_in_place(
    reconstruction: Reconstruction,
    free: FreeParameters,
    priors: Priors,
    round_count: int,
    function_tolerance: float = 1e-3,
) -> None:
    for _ in range(round_count):
        noise_px = estimate_noise_px(reconstruction, priors.noise)
        bundle_adjust_in_place(
            reconstruction, free, priors, noise_px, _ITERATIONS_PER_ROUND, function_tolerance, is_near_optimum=True
        )
        filter_and_retriangulate_in_place(reconstruction, estimate_inlier_threshold_px(reconstruction, priors.noise))
        reconstruction.track_weights = estimate_track_weights(reconstruction, priors.noise)


def refine_until_converged_in_place(reconstruction: Reconstruction, free: FreeParameters, priors: Priors) -> None:
    """After a parameter is freed, former outliers become inliers over several rounds."""
    for _ in range(_MAX_ROUND_COUNT):
        previous = reconstruction.copy()
        adjust_and_filter_in_place(reconstruction, free, priors, round_count=1)
        if compute_score_ratio(reconstruction, previous) < _CONVERGED_SCORE_RATIO:
            break


def adjust_with_annealing_in_place(reconstruction: Reconstruction, free: FreeParameters, priors: Priors) -> None:
    """Graduated non-convexity, for inliers whose errors are still many pixels, such as those that close a loop."""
    for loss_scale_px in ANNEALING_LOSS_SCALES_PX:
        scaled_px = loss_scale_px * reconstruction.pixel_scale
        bundle_adjust_in_place(
            reconstruction, free, priors, scaled_px, _ITERATIONS_PER_ANNEALING_STEP, is_near_optimum=True
        )
    adjust_and_filter_in_place(reconstruction, free, priors, round_count=1)
