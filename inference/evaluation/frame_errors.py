"""Hold-out validation: each frame's reprojection error on tracks that no camera was fitted to, and its status."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from ..common.arrays import BoolArray, FloatArray, IntArray
from ..geometry.intrinsics import compute_pixel_scale
from ..optim.robust_refinement import estimate_inlier_threshold_px
from ..optim.triangulation import triangulate_observations
from ..reconstruction.reconstruction import Reconstruction
from ..reconstruction.types import FrameStatus
from ..sfm.refinement.stage import RefinementResult
from .options import EvaluationOptions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FrameErrors:
    """Each field has one entry for each of `image_ids`."""

    image_ids: IntArray
    status: list[FrameStatus]
    error_px: FloatArray
    """The RMS reprojection error. NaN for a frame without inliers."""
    validation_track_counts: IntArray
    """The number of validation tracks in `error_px`. 0 where there are too few, and it is the fitted tracks' error."""

    @property
    def reliable_image_ids(self) -> IntArray:
        return self.image_ids[np.array(self.status) != "doubtful"]

    @property
    def rms_error_px(self) -> float | None:
        errors_px = self.error_px[~np.isnan(self.error_px)]
        return float(np.sqrt(np.mean(errors_px**2))) if len(errors_px) else None


def compute_frame_errors(refinement: RefinementResult, options: EvaluationOptions) -> FrameErrors:
    reconstruction = refinement.reconstruction
    keyframes = refinement.keyframe_reconstruction
    has_pose_prior = refinement.priors.has_pose
    observations = reconstruction.observations
    inlier_counts = reconstruction.count_inliers_per_image()

    validation = _triangulate_validation_tracks(refinement, options)
    validation_counts = validation.count_inliers_per_image()
    validation_counts[validation_counts < options.min_validation_track_count] = 0
    error_px = np.where(validation_counts, _compute_rms_errors_px(validation), _compute_rms_errors_px(reconstruction))

    # A large photo among small ones has larger errors, and a small one inherits those of the large ones' points.
    pixel_scales = [compute_pixel_scale(size) for size in reconstruction.cameras.intrinsics.size]
    max_error_px = options.max_frame_error_px * np.maximum(pixel_scales, reconstruction.pixel_scale)
    has_enough_inliers = inlier_counts >= options.min_frame_inlier_count
    has_low_error = error_px <= max_error_px
    has_spread_inliers = _has_spread_inliers(reconstruction, options)
    has_high_inlier_ratio = np.ones(observations.image_count, bool)
    if not has_pose_prior.any():
        # Without a network's poses, only the inlier ratio distinguishes the static scene from a moving object.
        is_adjusted_track = keyframes.observations.track_lengths >= 2
        usable_counts = observations.count_votes_per_image(is_adjusted_track[observations.track_id])
        has_high_inlier_ratio = inlier_counts >= options.min_frame_inlier_ratio * usable_counts
    is_tracked = has_enough_inliers & has_low_error & has_spread_inliers & has_high_inlier_ratio

    # A frame has a network pose if the keyframes on both sides of it have one.
    image_ids = reconstruction.registered_image_ids
    keyframe_ids = keyframes.registered_image_ids
    has_network_pose = np.interp(np.arange(observations.image_count), keyframe_ids, has_pose_prior[keyframe_ids]) == 1
    status: list[FrameStatus] = [
        "tracked" if is_tracked[image_id] else "network" if has_network_pose[image_id] else "doubtful"
        for image_id in image_ids
    ]
    logger.info(
        "Frame status: %d tracked, %d network, %d doubtful",
        status.count("tracked"),
        status.count("network"),
        status.count("doubtful"),
    )
    if not is_tracked[image_ids].all():
        logger.info(
            "Frames that fail each test: inlier count %d (min %d), error %d (max %.2f px), spread %d (min %.2f), "
            "inlier ratio %d (min %.2f)",
            (~has_enough_inliers[image_ids]).sum(),
            options.min_frame_inlier_count,
            (~has_low_error[image_ids]).sum(),
            max_error_px.min(),
            (~has_spread_inliers[image_ids]).sum(),
            options.min_frame_inlier_spread_ratio,
            (~has_high_inlier_ratio[image_ids]).sum(),
            options.min_frame_inlier_ratio,
        )
    return FrameErrors(image_ids, status, error_px[image_ids], validation_counts[image_ids])


def _triangulate_validation_tracks(refinement: RefinementResult, options: EvaluationOptions) -> Reconstruction:
    """Validation tracks may be outliers about as often as the other tracks. If many more are, none is excluded."""
    reconstruction = refinement.reconstruction
    has_inliers = reconstruction.is_registered & (reconstruction.count_inliers_per_image() > 0)
    cameras = replace(reconstruction, is_registered=has_inliers)
    observations = refinement.validation_observations
    threshold_px = estimate_inlier_threshold_px(refinement.keyframe_reconstruction, refinement.priors.noise)
    validation = triangulate_observations(cameras, observations, threshold_px)

    other_count = len(reconstruction.observations) + len(refinement.dynamic_observations)
    expected_count = len(observations) * reconstruction.is_inlier.sum() / max(other_count, 1)
    min_count = options.min_validation_inlier_ratio * expected_count
    logger.info("Validation inliers: %d of %d (min %.0f)", validation.is_inlier.sum(), len(observations), min_count)
    if validation.is_inlier.sum() >= min_count:
        return validation
    return triangulate_observations(cameras, observations, float(reconstruction.cameras.intrinsics.size.max()))


def _compute_rms_errors_px(reconstruction: Reconstruction) -> FloatArray:
    """Each image's RMS error over its inliers, corrected for the degrees of freedom that the points absorb."""
    observations = reconstruction.observations
    rows = np.flatnonzero(reconstruction.is_inlier)
    image_ids = observations.image_id[rows]
    track_ids = observations.track_id[rows]
    point_parameter_count = 3 if reconstruction.motion == "free" else 2
    residual_counts = 2 * np.maximum(np.bincount(track_ids)[track_ids], 2)
    redundancies = 1 - point_parameter_count / residual_counts
    squared_errors = reconstruction.compute_reprojection_errors(rows) ** 2
    squared_error_sums = np.bincount(image_ids, squared_errors, observations.image_count)
    redundancy_sums = np.bincount(image_ids, redundancies, observations.image_count)
    with np.errstate(invalid="ignore"):
        return np.sqrt(squared_error_sums / redundancy_sums)


def _has_spread_inliers(reconstruction: Reconstruction, options: EvaluationOptions) -> BoolArray:
    """For each image, whether its inliers extend over enough of it to constrain the pose."""
    observations = reconstruction.observations
    variances = np.zeros(observations.image_count)
    for image_id in range(observations.image_count):
        if len(rows := reconstruction.get_inlier_rows(image_id)):
            variances[image_id] = observations.pixel[rows].var(axis=0).sum()
    return variances > (options.min_frame_inlier_spread_ratio * reconstruction.cameras.intrinsics.size.max(axis=1)) ** 2
