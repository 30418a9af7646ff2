"""Fits a network's cameras to the tracks, by bundle adjustment with pose priors and an annealed robust loss."""

import logging
from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from ...common.arrays import BoolArray, FloatArray, IntArray, norm, normalize, sum_rows_by_group
from ...common.progress import ProgressCallback
from ...features.subsampling import subsample_tracks
from ...geometry.cameras import Cameras
from ...geometry.intrinsics import Intrinsics
from ...geometry.similarity import compare_cameras
from ...optim.bundle_adjustment import bundle_adjust_in_place, take_gauss_newton_step_in_place
from ...optim.parameters import BASIC_LENS_PARAMETERS, FreeParameters
from ...optim.priors import Priors
from ...optim.robust_refinement import adjust_and_filter_in_place
from ...optim.scoring import compute_score_ratio
from ...optim.triangulation import triangulate_all_in_place
from ...reconstruction.estimate import EngineEstimate, compute_median_depth, sample_network_depths
from ...reconstruction.observations import Observations
from ...reconstruction.reconstruction import Reconstruction
from ...reconstruction.tracks import TrackRole
from ...reconstruction.types import FootageKind
from ..mapping.incremental_mapper import IncrementalMapper
from ..mapping.options import MappingOptions
from ..mapping.stage import MappingInput
from .initialization import Initialization, reset_weakly_observed_images_in_place
from .options import InitializationOptions

logger = logging.getLogger(__name__)


def initialize_from_network(
    estimate: EngineEstimate, mapping_input: MappingInput, is_fitted_track: BoolArray, options: InitializationOptions
) -> Initialization:
    """Adjusts the network's cameras to the tracks in `is_fitted_track` that are static in the network's geometry."""
    observations, images = mapping_input.observations, mapping_input.images
    priors = _build_network_priors(
        estimate, mapping_input.footage_kind, images.camera_id, mapping_input.lens_priors, options
    )
    points, residuals_deg = _unproject_tracks(estimate, observations, priors.cameras)
    max_residual_deg = options.max_track_residual_sigmas * options.rotation_sigma_deg
    is_usable_track = (residuals_deg < max_residual_deg) | observations.tracks.is_manual
    logger.info(
        "%d of %d tracks are excluded: their residual in the network's geometry is at least %.1f deg",
        (~is_usable_track).sum(),
        observations.track_count,
        max_residual_deg,
    )
    fitted_observations = observations.select((is_usable_track & is_fitted_track)[observations.track_id])
    subsampled = subsample_tracks(fitted_observations, priors.cameras.intrinsics.size, options.observation_budget)
    reconstruction = Reconstruction.create_unregistered(subsampled, priors.cameras, images)
    reconstruction.is_registered[estimate.image_ids] = True
    reconstruction.is_inlier[:] = True
    reconstruction.points = points
    reset_weakly_observed_images_in_place(reconstruction, priors, options)

    image_ids = reconstruction.registered_image_ids
    pixel_scale = reconstruction.pixel_scale
    # While the rotations are degrees off, free points would move behind the cameras or to infinity.
    poses_only = FreeParameters(image_ids, points=False)
    bundle_adjust_in_place(
        reconstruction, poses_only, priors, options.pose_only_loss_scale_px * pixel_scale, max_iterations=3
    )
    free_parameters = FreeParameters(image_ids, BASIC_LENS_PARAMETERS, zoom=reconstruction.has_zoom)
    for scale_px in options.annealing_loss_scales_px:
        bundle_adjust_in_place(
            reconstruction, free_parameters, priors, scale_px * pixel_scale, max_iterations=4, function_tolerance=1e-2
        )
    if estimate.has_drift:
        reconstruction = _correct_drift_in_place(reconstruction, free_parameters, priors, options)
    triangulate_all_in_place(reconstruction, options.inlier_threshold_px * pixel_scale)
    reset_weakly_observed_images_in_place(reconstruction, priors, options)
    adjust_and_filter_in_place(reconstruction, free_parameters, priors, round_count=1)
    tracks = observations.tracks.with_role(~is_usable_track, TrackRole.REJECTED)
    return Initialization(estimate, estimate.image_ids, reconstruction.cameras, priors, images, tracks)


def register_missing_keyframes(
    initialization: Initialization,
    mapping_input: MappingInput,
    report_progress: ProgressCallback,
    options: InitializationOptions,
    mapping_options: MappingOptions,
) -> Initialization:
    """Registers the keyframes without a network pose by incremental mapping."""
    observations, keyframe_ids = mapping_input.observations, mapping_input.keyframe_ids
    camera_ids = initialization.images.camera_id
    subsampled = subsample_tracks(observations, initialization.cameras.intrinsics.size, options.observation_budget)
    reconstruction = initialization.build_reconstruction(subsampled, options)
    registered_ids = initialization.image_ids
    missing_ids = np.setdiff1d(np.arange(observations.image_count), registered_ids)
    intrinsics = reconstruction.cameras.intrinsics
    for camera_id in np.unique(camera_ids[registered_ids]):
        source_id = registered_ids[camera_ids[registered_ids] == camera_id][0]
        intrinsics[missing_ids[camera_ids[missing_ids] == camera_id]] = intrinsics[source_id]
    covisibility = reconstruction.observations.compute_covisibility()
    mapper = IncrementalMapper(
        reconstruction, keyframe_ids, covisibility, initialization.priors, reconstruction.has_zoom, mapping_options
    )
    mapper.register_remaining_keyframes(report_progress)
    logger.info(
        "Incremental mapping extended the network's %d keyframes to %d of %d",
        len(registered_ids),
        len(reconstruction.registered_image_ids),
        len(keyframe_ids),
    )
    return replace(initialization, image_ids=reconstruction.registered_image_ids, cameras=reconstruction.cameras)


def _correct_drift_in_place(
    reconstruction: Reconstruction, free_parameters: FreeParameters, priors: Priors, options: InitializationOptions
) -> Reconstruction:
    """Returns the result of undamped Gauss-Newton steps, or `reconstruction`, retriangulated in place, if it is better.

    A bent path and wrong intrinsics nearly cancel. Monotonic steps converge very slowly along that valley of the cost.
    """
    candidate = reconstruction.copy()
    weak_priors = replace(
        priors,
        log_focal_sigmas=options.drift_sigma_factor * priors.log_focal_sigmas,
        rotation_sigma_rad=options.drift_sigma_factor * priors.rotation_sigma_rad,
        translation_sigma=options.drift_sigma_factor * priors.translation_sigma,
    )
    image_ids = reconstruction.registered_image_ids
    loss_scale_px = options.drift_loss_scale_px * reconstruction.pixel_scale
    threshold_px = options.inlier_threshold_px * reconstruction.pixel_scale
    for _ in range(options.max_drift_step_count):
        previous_cameras = candidate.cameras[image_ids]
        take_gauss_newton_step_in_place(candidate, free_parameters, weak_priors, loss_scale_px)
        triangulate_all_in_place(candidate, options.drift_inlier_threshold_px * reconstruction.pixel_scale)
        bundle_adjust_in_place(candidate, free_parameters, weak_priors, loss_scale_px, max_iterations=3)
        triangulate_all_in_place(candidate, threshold_px)
        reset_weakly_observed_images_in_place(candidate, weak_priors, options)
        change = compare_cameras(candidate.cameras[image_ids], previous_cameras)
        logger.debug("Drift correction step: %.3f deg, %.3f%% of the path", change.rotation_deg, change.path_pct)
        if change.rotation_deg < options.converged_rotation_deg and change.path_pct < options.converged_path_pct:
            break
    triangulate_all_in_place(reconstruction, threshold_px)
    score_ratio = compute_score_ratio(candidate, reconstruction) if candidate.is_inlier.any() else 0.0
    is_accepted = score_ratio >= 1
    logger.info(
        "Drift correction %s: score ratio %.3f (minimum 1)", "accepted" if is_accepted else "rejected", score_ratio
    )
    return candidate if is_accepted else reconstruction


def _build_network_priors(
    estimate: EngineEstimate,
    kind: FootageKind,
    camera_ids: IntArray,
    lens_priors: Priors,
    options: InitializationOptions,
) -> Priors:
    """Takes the poses from the network, and the focal lengths too unless those of `lens_priors` are more certain."""
    cameras = lens_priors.cameras.copy()
    cameras[estimate.image_ids] = estimate.cameras
    focal_px = lens_priors.cameras.intrinsics.focal_px.copy()
    if (is_uncertain := lens_priors.log_focal_sigmas > options.log_focal_sigma).any():
        focal_px[is_uncertain] = _aggregate_focal_lengths(estimate, kind, camera_ids, lens_priors, options)[
            is_uncertain
        ]
    return replace(
        lens_priors,
        cameras=Cameras(
            cameras.rotation, cameras.center, Intrinsics.create_centered(cameras.intrinsics.size, focal_px)
        ),
        log_focal_sigmas=np.minimum(lens_priors.log_focal_sigmas, options.log_focal_sigma),
        has_pose=np.isin(np.arange(len(cameras)), estimate.image_ids),
        rotation_sigma_rad=np.radians(options.rotation_sigma_deg),
        translation_sigma=options.translation_sigma_ratio * compute_median_depth(estimate),
        is_relative=estimate.has_drift,
    )


def _aggregate_focal_lengths(
    estimate: EngineEstimate,
    kind: FootageKind,
    camera_ids: IntArray,
    lens_priors: Priors,
    options: InitializationOptions,
) -> FloatArray:
    """(images, 2) The median of the network's independent per-image predictions for each camera, or a zoom curve."""
    image_ids = estimate.image_ids
    focal_px = lens_priors.cameras.intrinsics.focal_px.copy()
    focal_ratios = np.sqrt((estimate.cameras.intrinsics.focal_px / focal_px[image_ids]).prod(axis=1))
    for camera_id in np.unique(camera_ids[image_ids]):
        focal_px[camera_ids == camera_id] *= np.median(focal_ratios[camera_ids[image_ids] == camera_id])
    smoothed_ratios = median_filter(focal_ratios, options.zoom_filter_keyframe_count, mode="nearest")
    allows_zoom = kind == "sequence" and lens_priors.constraints.allows_zoom
    has_zoom = allows_zoom and smoothed_ratios.max() > options.min_zoom_focal_ratio * smoothed_ratios.min()
    logger.info(
        "Network focal length: %s; %.3f to %.3f times the prior (a zoom above a ratio of %.2f)",
        "variable" if has_zoom else "fixed",
        smoothed_ratios.min(),
        smoothed_ratios.max(),
        options.min_zoom_focal_ratio,
    )
    if has_zoom:
        focal_px *= np.interp(np.arange(len(focal_px)), image_ids, smoothed_ratios / np.median(focal_ratios))[:, None]
    return focal_px


def _unproject_tracks(
    estimate: EngineEstimate, observations: Observations, cameras: Cameras
) -> tuple[FloatArray, FloatArray]:
    """Returns each track's mean homogeneous point (tracks, 4) by network depth, and its RMS residual in degrees."""
    track_id = observations.track_id
    row_cameras = cameras[observations.image_id]
    rays = row_cameras.compute_world_rays(observations.pixel)
    inverse_depths = 1 / np.maximum(sample_network_depths(estimate, observations), 1e-6)[:, None]
    row_points = np.hstack([rays + inverse_depths * row_cameras.center, inverse_depths])
    view_counts = np.maximum(observations.track_lengths, 1)
    points = sum_rows_by_group(track_id, row_points, observations.track_count) / view_counts[:, None]
    bearings = normalize(points[track_id, :3] - points[track_id, 3:] * row_cameras.center)
    residuals_rad = norm(bearings - normalize(rays))
    return points, np.degrees(np.sqrt(np.bincount(track_id, residuals_rad**2, observations.track_count) / view_counts))
