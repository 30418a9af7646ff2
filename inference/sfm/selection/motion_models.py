"""Converts a reconstruction to another motion model: tripod (rotation only), small motion or locked."""

import logging
from dataclasses import replace

import numpy as np

from ...common.arrays import FloatArray, norm, normalize
from ...geometry import rotations
from ...optim.bundle_adjustment import bundle_adjust_in_place
from ...optim.parameters import FreeParameters
from ...optim.priors import Priors
from ...optim.robust_refinement import adjust_and_filter_in_place, estimate_inlier_threshold_px
from ...optim.triangulation import triangulate_all_in_place
from ...reconstruction.reconstruction import Reconstruction
from .hypothesis import Hypothesis
from .options import SelectionOptions

logger = logging.getLogger(__name__)


def fit_tripod_camera(
    reconstruction: Reconstruction,
    free_parameters: FreeParameters,
    priors: Priors,
    options: SelectionOptions,
) -> Reconstruction:
    """Returns a copy with one camera centre, and with rotations refitted under a decreasing inlier threshold."""
    tripod = reconstruction.copy()
    tripod.motion = "tripod"
    tripod.cameras.center[:] = reconstruction.cameras.center[reconstruction.registered_image_ids].mean(axis=0)
    for threshold_px in np.array(options.tripod_thresholds_px) * reconstruction.pixel_scale:
        triangulate_all_in_place(tripod, threshold_px)
        loss_scale_px = threshold_px / options.tripod_threshold_to_loss_ratio
        bundle_adjust_in_place(
            tripod, free_parameters, priors, loss_scale_px, max_iterations=4, function_tolerance=1e-2
        )
    adjust_and_filter_in_place(tripod, free_parameters, priors, round_count=1)
    return tripod


def fit_locked_camera(tripod: Reconstruction, priors: Priors) -> Reconstruction:
    """Returns a copy with one pose for all images. The intrinsics are then unobservable, and reset to their priors."""
    locked = tripod.copy()
    locked.motion = "locked"
    locked.cameras.rotation[:] = _compute_mean_rotation(tripod)
    locked.cameras.intrinsics[:] = priors.cameras.intrinsics
    triangulate_all_in_place(locked, estimate_inlier_threshold_px(tripod, priors.noise))
    return locked


def generate_small_motion_hypotheses(tripod: Hypothesis, priors: Priors, options: SelectionOptions) -> list[Hypothesis]:
    """Free cameras that start from a tripod's rotations and focal length, with all points at one distance.

    With little parallax, incremental registration confuses translation with rotation, and the error persists. The
    second hypothesis is the Necker reversal of the first, which is the other local minimum.
    """
    reconstruction = tripod.reconstruction.copy()
    reconstruction.cameras.center[:] = 0
    reconstruction.track_weights[:] = 1
    triangulate_all_in_place(reconstruction, options.small_motion_threshold_px * reconstruction.pixel_scale)
    reconstruction.motion = "free"
    reconstruction.points[:, :3] = normalize(reconstruction.points[:, :3])
    # Exactly equal distances are a saddle point of the cost.
    reconstruction.points[:, 3] = np.random.default_rng(0).uniform(0.8, 1.2, len(reconstruction.points))
    _adjust_poses_and_points_in_place(reconstruction, priors, options)
    reversal = _reverse_depth(reconstruction)
    _adjust_poses_and_points_in_place(reversal, priors, options)
    suffix = " with zoom" if tripod.free_parameters.zoom else ""
    return [
        replace(tripod, name=f"small motion{suffix}", reconstruction=reconstruction),
        replace(tripod, name=f"reversed small motion{suffix}", reconstruction=reversal),
    ]


def _adjust_poses_and_points_in_place(
    reconstruction: Reconstruction, priors: Priors, options: SelectionOptions
) -> None:
    free_parameters = FreeParameters(reconstruction.registered_image_ids)
    for loss_scale_px in options.small_motion_loss_scales_px:
        scaled_px = loss_scale_px * reconstruction.pixel_scale
        bundle_adjust_in_place(reconstruction, free_parameters, priors, scaled_px, max_iterations=3)


def _reverse_depth(reconstruction: Reconstruction) -> Reconstruction:
    """Negates the translations and reflects the inverse distances, which keeps the parallax between the points."""
    reversal = reconstruction.copy()
    reversal.points /= np.maximum(norm(reversal.points[:, :3]), 1e-12)[:, None]
    inlier_track_ids = reversal.observations.track_id[reversal.is_inlier]
    if len(inlier_track_ids):
        far, near = np.quantile(reversal.points[inlier_track_ids, 3], [0.05, 0.95])
        reversal.points[:, 3] = np.maximum(far + near - reversal.points[:, 3], 0)
    reversal.cameras.center[:] *= -1
    return reversal


def has_parallax(reconstruction: Reconstruction, options: SelectionOptions) -> bool:
    track_ids = np.unique(reconstruction.observations.track_id[reconstruction.is_inlier])
    if not len(track_ids):
        return False
    angle_deg = np.median(reconstruction.compute_triangulation_angles_deg(track_ids))
    logger.info("Median triangulation angle: %.2f deg (parallax above %.1f)", angle_deg, options.min_parallax_deg)
    return bool(angle_deg > options.min_parallax_deg)


def is_stationary(tripod: Reconstruction, options: SelectionOptions) -> bool:
    """Whether the camera neither zooms nor rotates by more than a fraction of a pixel."""
    image_ids = tripod.registered_image_ids
    angles_deg = rotations.compute_angle_deg(tripod.cameras.rotation[image_ids], _compute_mean_rotation(tripod))
    displacement_px = np.radians(angles_deg).max() * tripod.cameras.intrinsics.focal_px[image_ids].max()
    max_displacement_px = options.max_stationary_displacement_px * tripod.pixel_scale
    logger.info(
        "Rotation displaces the image by up to %.2f px (stationary below %.2f); zoom: %s",
        displacement_px,
        max_displacement_px,
        tripod.has_zoom,
    )
    return bool(displacement_px < max_displacement_px) and not tripod.has_zoom


def _compute_mean_rotation(reconstruction: Reconstruction) -> FloatArray:
    """The chordal mean (3, 3) over the registered images."""
    world_from_camera = reconstruction.cameras.rotation[reconstruction.registered_image_ids]
    return rotations.project_to_rotation(world_from_camera.sum(axis=0))
