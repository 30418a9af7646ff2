"""One score for all hypotheses: a robust fit to the same tracks, less charges for parameters and implausible scenes.

It has the form of Torr's GRIC. Tracking errors are correlated along a track and across an image, so the evidence does
not grow with the number of observations: the fit enters as a ratio, and each charge is a constant.
"""

import logging
from collections.abc import Sequence

import numpy as np

from ...common.arrays import FloatArray, norm, sample_evenly
from ...features.subsampling import select_long_tracks
from ...optim.priors import Priors
from ...reconstruction.reconstruction import Reconstruction
from .hypothesis import Hypothesis
from .options import SelectionOptions

logger = logging.getLogger(__name__)

_RELIEF_SAMPLE_IMAGE_COUNT = 12


def select_best_hypothesis(hypotheses: Sequence[Hypothesis], priors: Priors, options: SelectionOptions) -> Hypothesis:
    """All `hypotheses` must have the same observation rows."""
    # The longest tracks show the parallax. With all short ones too, a charge would outweigh a larger difference.
    first = hypotheses[0].reconstruction
    is_scored = select_long_tracks(first.observations, first.cameras.intrinsics.size, options.observation_budget)
    reconstructions = [each.reconstruction.select_rows(is_scored[first.observations.track_id]) for each in hypotheses]
    errors_px = [_compute_inlier_errors_px(reconstruction) for reconstruction in reconstructions]
    median_errors_px = [float(np.median(errors)) if len(errors) else np.inf for errors in errors_px]
    kernel_scale_px = max(
        options.kernel_to_median_error_ratio * min(median_errors_px),
        options.min_kernel_scale_px * first.pixel_scale,
    )
    scores = []
    for hypothesis, reconstruction, errors, median_error_px in zip(
        hypotheses, reconstructions, errors_px, median_errors_px, strict=True
    ):
        votes = reconstruction.observations.get_vote_counts(reconstruction.is_inlier)
        fit = np.log((votes / (1 + (errors / kernel_scale_px) ** 2)).sum() / len(reconstruction.observations) + 1e-9)
        parameter_charge = _compute_parameter_charge(hypothesis, options)
        scene_charge = _compute_flat_scene_charge(reconstruction, options)
        focal_charge = _compute_focal_charge(reconstruction, priors, options)
        scores.append(fit - parameter_charge - scene_charge - focal_charge)
        logger.info(
            "Hypothesis %s: score %.3f = fit %.3f - parameters %.3f - flat scene %.3f - focal length %.3f; "
            "%d images, median error %.3f px (kernel %.2f px), focal length %.0f px, readout %.2f frames",
            hypothesis.name,
            scores[-1],
            fit,
            parameter_charge,
            scene_charge,
            focal_charge,
            len(reconstruction.registered_image_ids),
            median_error_px,
            kernel_scale_px,
            reconstruction.cameras.intrinsics.focal_px[reconstruction.registered_image_ids[0], 0],
            reconstruction.readout_frames,
        )
    best = hypotheses[int(np.argmax(scores))]
    logger.info("Selected the %s hypothesis", best.name)
    return best


def _compute_inlier_errors_px(reconstruction: Reconstruction) -> FloatArray:
    return reconstruction.compute_reprojection_errors(np.flatnonzero(reconstruction.is_inlier))


def _compute_parameter_charge(hypothesis: Hypothesis, options: SelectionOptions) -> float:
    is_free = hypothesis.reconstruction.motion == "free"
    return options.translation_charge * is_free + options.zoom_charge * hypothesis.free_parameters.zoom


def _compute_flat_scene_charge(reconstruction: Reconstruction, options: SelectionOptions) -> float:
    """The bas-relief ambiguity: a translation past a wall that faces the camera mimics any rotation."""
    if reconstruction.motion != "free":
        return 0.0
    reliefs = []
    for image_id in sample_evenly(reconstruction.registered_image_ids, _RELIEF_SAMPLE_IMAGE_COUNT):
        points = reconstruction.points[reconstruction.observations.track_id[reconstruction.get_inlier_rows(image_id)]]
        if len(points):
            distances = norm(points[:, :3] - points[:, 3:] * reconstruction.cameras.center[image_id])
            # These quantiles lie one standard deviation from the mean of a Gaussian.
            far, near = np.quantile(points[:, 3] / np.maximum(distances, 1e-12), [0.16, 0.84])
            reliefs.append((near - far) / (near + far) if near > 0 else 1.0)
    relief = max(float(np.median(reliefs)), 1e-3) if reliefs else 1.0
    return options.flat_scene_charge * max(float(np.log(options.typical_depth_relief_ratio / relief)), 0.0)


def _compute_focal_charge(reconstruction: Reconstruction, priors: Priors, options: SelectionOptions) -> float:
    """The converse ambiguity: a rotation with a very long lens mimics a translation past a wall."""
    focal_ratios = reconstruction.cameras.intrinsics.focal_px[:, 0] / priors.cameras.intrinsics.focal_px[:, 0]
    return options.focal_charge * float(np.median(np.log(focal_ratios[reconstruction.is_registered]))) ** 2
