"""Registration of the frames between keyframes: interpolation, then pose-only bundle adjustment."""

import logging

import numpy as np

from ...common.arrays import IntArray, split_into_batches
from ...common.progress import ProgressCallback, iterate_with_progress
from ...geometry import rotations
from ...geometry.cameras import Cameras
from ...optim.bundle_adjustment import bundle_adjust_in_place
from ...optim.parameters import FreeParameters
from ...optim.priors import Priors
from ...optim.robust_refinement import estimate_inlier_threshold_px, estimate_noise_px
from ...reconstruction.observations import Observations
from ...reconstruction.reconstruction import Reconstruction
from ...reconstruction.types import FootageKind
from ..selection.zoom_curve import smooth_focal_curve_in_place
from .options import RefinementOptions

logger = logging.getLogger(__name__)

_IMAGE_BATCH_SIZE = 48


def register_intermediate_frames(
    keyframes: Reconstruction,
    keyframe_ids: IntArray,
    observations: Observations,
    priors: Priors,
    free_parameters: FreeParameters,
    footage_kind: FootageKind,
    report_progress: ProgressCallback,
    options: RefinementOptions,
) -> Reconstruction:
    """Fits each frame next to a registered keyframe to the points of `keyframes`. `observations` covers all frames."""
    image_ids = np.setdiff1d(np.arange(observations.image_count), keyframe_ids)
    next_indices = np.searchsorted(keyframe_ids, image_ids)
    is_keyframe_registered = keyframes.is_registered[keyframe_ids]
    image_ids = image_ids[is_keyframe_registered[next_indices - 1] | is_keyframe_registered[next_indices]]
    reconstruction = _initialize_from_keyframes(keyframes, observations, image_ids)

    noise_px = estimate_noise_px(keyframes, priors.noise)
    initial_loss_scale_px = options.initial_registration_loss_scale_px * reconstruction.pixel_scale
    weak_priors = Priors.from_intrinsics(priors.cameras, 1.0)
    has_drift = free_parameters.principal_point_drift
    batches = split_into_batches(image_ids, _IMAGE_BATCH_SIZE)
    for batch in iterate_with_progress(batches, len(batches), report_progress):
        batch_parameters = FreeParameters(
            batch, zoom=free_parameters.zoom, points=False, principal_point_drift=has_drift
        )
        bundle_adjust_in_place(reconstruction, batch_parameters, weak_priors, initial_loss_scale_px, max_iterations=2)
        bundle_adjust_in_place(reconstruction, batch_parameters, weak_priors, noise_px, max_iterations=4)

    if free_parameters.zoom and footage_kind == "sequence":
        smooth_focal_curve_in_place(reconstruction, options.selection)
        fitted_image_ids = np.union1d(np.flatnonzero(keyframes.count_inliers_per_image()), image_ids)
        for batch in split_into_batches(fitted_image_ids, _IMAGE_BATCH_SIZE):
            batch_parameters = FreeParameters(batch, points=False, principal_point_drift=has_drift)
            bundle_adjust_in_place(reconstruction, batch_parameters, weak_priors, noise_px, max_iterations=2)

    rows = np.flatnonzero(reconstruction.is_inlier)
    threshold_px = estimate_inlier_threshold_px(keyframes, priors.noise)
    reconstruction.is_inlier[rows] = reconstruction.is_within_threshold(rows, threshold_px)
    logger.info(
        "Registered %d intermediate frames; %d of %d observations are within %.2f px",
        len(image_ids),
        reconstruction.is_inlier.sum(),
        len(rows),
        threshold_px,
    )
    return reconstruction


def _initialize_from_keyframes(
    keyframes: Reconstruction, observations: Observations, image_ids: IntArray
) -> Reconstruction:
    """Registers `image_ids` at interpolated poses. Every observation of a triangulated point starts as an inlier."""
    reconstruction = Reconstruction.create_unregistered(observations, keyframes.cameras, keyframes.images)
    reconstruction.points = keyframes.points.copy()
    reconstruction.track_weights = keyframes.track_weights
    reconstruction.motion = keyframes.motion
    reconstruction.cameras[image_ids] = _interpolate_cameras(
        keyframes.cameras, keyframes.registered_image_ids, image_ids
    )
    reconstruction.is_registered = keyframes.is_registered.copy()
    reconstruction.is_registered[image_ids] = True
    has_point = keyframes.has_point(np.arange(observations.track_count))
    reconstruction.is_inlier = has_point[observations.track_id] & reconstruction.is_registered[observations.image_id]
    return reconstruction


def reset_underconstrained_frames_in_place(
    reconstruction: Reconstruction, keyframes: Reconstruction, has_network_poses: bool, options: RefinementOptions
) -> None:
    """Unregisters the intermediate frames with almost no inliers. Between a network's poses, interpolates them."""
    is_underconstrained = reconstruction.is_registered & ~keyframes.is_registered
    is_underconstrained &= reconstruction.count_inliers_per_image() < options.min_registration_inlier_count
    image_ids = np.flatnonzero(is_underconstrained)
    if has_network_poses:
        known_image_ids = np.flatnonzero(reconstruction.is_registered & ~is_underconstrained)
        reconstruction.cameras[image_ids] = _interpolate_cameras(reconstruction.cameras, known_image_ids, image_ids)
    else:
        reconstruction.is_registered[image_ids] = False
    if len(image_ids):
        logger.info(
            "%s %d intermediate frames with fewer than %d inliers",
            "Interpolated" if has_network_poses else "Unregistered",
            len(image_ids),
            options.min_registration_inlier_count,
        )
    reconstruction.is_inlier &= ~is_underconstrained[reconstruction.observations.image_id]


def _interpolate_cameras(cameras: Cameras, known_image_ids: IntArray, image_ids: IntArray) -> Cameras:
    """Interpolates between the nearest `known_image_ids`: slerp for rotations, linear for centres and intrinsics."""
    fractional_indices = np.interp(image_ids, known_image_ids, np.arange(len(known_image_ids)))
    before = cameras[known_image_ids[np.floor(fractional_indices).astype(int)]]
    after = cameras[known_image_ids[np.ceil(fractional_indices).astype(int)]]
    weight = (fractional_indices % 1)[:, None]
    rotation_vector = rotations.to_rotation_vector(before.rotation.swapaxes(1, 2) @ after.rotation)
    rotation = before.rotation @ rotations.from_rotation_vector(weight * rotation_vector)
    center = before.center + weight * (after.center - before.center)
    intrinsics = before.intrinsics  # Indexing made a copy.
    intrinsics.focal_px[:] += weight * (after.intrinsics.focal_px - intrinsics.focal_px)
    intrinsics.principal_point_px[:] += weight * (after.intrinsics.principal_point_px - intrinsics.principal_point_px)
    return Cameras(rotation, center, intrinsics)
