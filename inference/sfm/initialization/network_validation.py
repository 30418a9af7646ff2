"""Hold-out validation of a network's cameras against a reconstruction from the tracks alone.

The network's cameras are kept unless well-conditioned tracks contradict them, and the reconstruction from the tracks
is clearly better on validation tracks that neither was fitted to.
"""

import logging
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...common.arrays import BoolArray, FloatArray, norm
from ...common.diagnostics import Diagnostic, DiagnosticCode
from ...common.errors import UnsolvableError
from ...common.progress import ProgressCallback
from ...geometry import rotations
from ...geometry.cameras import Cameras
from ...geometry.similarity import estimate_sim3_from_cameras
from ...reconstruction.estimate import EngineEstimate, compute_median_depth, sample_network_depths
from ...reconstruction.observations import Observations
from ...reconstruction.reconstruction import Reconstruction
from ...reconstruction.tracks import TrackRole
from ..mapping.options import MappingOptions
from ..mapping.stage import MappingInput, estimate_from_tracks
from ..selection.motion_models import has_parallax
from .from_network import initialize_from_network, register_missing_keyframes
from .initialization import Initialization, initialize_from_tracks
from .network_repair import repair_network_estimate
from .options import InitializationOptions

logger = logging.getLogger(__name__)

_MAJORITY_RATIO = 0.5


def validate_network_poses(
    estimate: EngineEstimate,
    mapping_input: MappingInput,
    report_progress: ProgressCallback,
    options: InitializationOptions,
    mapping_options: MappingOptions,
) -> Initialization | None:
    """Returns None if neither the network nor the tracks register two images."""
    observations, keyframe_ids = mapping_input.observations, mapping_input.keyframe_ids
    track_ids = np.arange(observations.track_count)
    is_fitted_track = (track_ids % options.validation_track_stride != 0) | observations.tracks.is_manual

    @cache
    def initialize_without_network() -> Initialization | None:
        fitted_input = replace(mapping_input, observations=observations.select(is_fitted_track[observations.track_id]))
        tracks_estimate = estimate_from_tracks(fitted_input, report_progress, mapping_options)
        return initialize_from_tracks(tracks_estimate, mapping_input) if tracks_estimate else None

    network_image_count = len(estimate.image_ids)
    min_image_count = _MAJORITY_RATIO * len(keyframe_ids)
    logger.info("The network registered %d of %d keyframes", network_image_count, len(keyframe_ids))
    if network_image_count < max(min_image_count, 2):
        from_tracks = initialize_without_network()
        if from_tracks and len(from_tracks.image_ids) > network_image_count:
            logger.info("Network rejected: the tracks alone register %d keyframes", len(from_tracks.image_ids))
            counts = {
                "network_image_count": network_image_count,
                "tracks_image_count": len(from_tracks.image_ids),
                "keyframe_count": len(keyframe_ids),
            }
            return _prepend_diagnostic(from_tracks, Diagnostic(DiagnosticCode.NETWORK_INCOMPLETE, values=counts))
    if network_image_count < 2:
        return None

    estimate = repair_network_estimate(estimate, observations.select(is_fitted_track[observations.track_id]), options)
    network_observations = observations.select_images(estimate.image_ids)
    validation_observations = network_observations.select(~is_fitted_track[network_observations.track_id])
    from_network = initialize_from_network(
        estimate, replace(mapping_input, observations=network_observations), is_fitted_track, options
    )
    network_fit = _triangulate_validation_tracks(from_network, validation_observations, options)
    is_confirmed = _is_image_confirmed(network_fit, estimate, options)
    confirmed_ratio = is_confirmed[estimate.image_ids].mean()
    logger.info(
        "Validation confirms %.3f of the network's images (conclusive from %.2f), with %d inliers of %d observations",
        confirmed_ratio,
        options.conclusive_confirmed_ratio,
        network_fit.is_inlier.sum(),
        len(validation_observations),
    )
    if confirmed_ratio < options.conclusive_confirmed_ratio:
        from_tracks = initialize_without_network()
        if from_tracks and len(from_tracks.image_ids) >= min_image_count:
            tracks_fit = _triangulate_validation_tracks(from_tracks, validation_observations, options)
            is_network_inlier = network_fit.is_inlier & is_confirmed[validation_observations.image_id]
            if _is_network_overruled(tracks_fit, is_network_inlier, confirmed_ratio, options, mapping_options):
                logger.info("Network rejected: the reconstruction from the tracks is clearly better")
                ratios = {
                    "network_inlier_ratio": float(is_network_inlier.mean()),
                    "tracks_inlier_ratio": float(tracks_fit.is_inlier.mean()),
                }
                return _prepend_diagnostic(from_tracks, Diagnostic(DiagnosticCode.NETWORK_CONTRADICTED, values=ratios))
        _check_not_refuted(network_fit, options)
    logger.info("Network accepted")
    if len(estimate.image_ids) != len(keyframe_ids):
        from_network = register_missing_keyframes(
            from_network, mapping_input, report_progress, options, mapping_options
        )
    return from_network


def _prepend_diagnostic(initialization: Initialization, diagnostic: Diagnostic) -> Initialization:
    return replace(initialization, diagnostics=(diagnostic, *initialization.diagnostics))


def _triangulate_validation_tracks(
    initialization: Initialization, observations: Observations, options: InitializationOptions
) -> Reconstruction:
    fit = initialization.triangulate_tracks(observations, options.validation_threshold_px)
    fit.is_inlier &= initialization.tracks.role[observations.track_id] != TrackRole.REJECTED
    return fit


def _check_not_refuted(network_fit: Reconstruction, options: InitializationOptions) -> None:
    """Raises UnsolvableError if there are many validation observations and the network explains almost none."""
    is_inlier = network_fit.is_inlier
    if len(is_inlier) >= options.min_refuting_observation_count and is_inlier.mean() < options.max_refuted_inlier_ratio:
        logger.info(
            "Network rejected without an alternative: validation inlier ratio %.3f (minimum %.2f)",
            is_inlier.mean(),
            options.max_refuted_inlier_ratio,
        )
        raise UnsolvableError(
            f"The shot cannot be solved: the network's cameras contradict the footage ({is_inlier.sum()} of "
            f"{len(is_inlier)} validation observations fit), and the tracks alone are too few. "
            "Test the weights with the self-test."
        )


def _is_network_overruled(
    tracks_fit: Reconstruction,
    is_network_inlier: BoolArray,
    confirmed_ratio: float,
    options: InitializationOptions,
    mapping_options: MappingOptions,
) -> bool:
    """`is_network_inlier` marks the validation observations that the network explains in its confirmed images."""
    inlier_ratio = tracks_fit.compute_inlier_ratio()
    is_well_conditioned = inlier_ratio > _MAJORITY_RATIO and (
        tracks_fit.motion != "free" or has_parallax(tracks_fit, mapping_options.selection)
    )
    tracks_inlier_count = tracks_fit.is_inlier.sum()
    network_inlier_count = is_network_inlier.sum()
    shared_inlier_count = (tracks_fit.is_inlier & is_network_inlier).sum()
    logger.info(
        "Validation inliers: %d for the tracks, %d for the network (overruled above a ratio of %.1f), %d shared; "
        "the tracks' inlier ratio is %.3f, well conditioned: %s",
        tracks_inlier_count,
        network_inlier_count,
        options.min_overruling_inlier_count_ratio,
        shared_inlier_count,
        inlier_ratio,
        is_well_conditioned,
    )
    is_clearly_better = tracks_inlier_count > options.min_overruling_inlier_count_ratio * network_inlier_count
    # With different inliers the two follow different rigid bodies, and only the network can identify the static set.
    is_same_body = shared_inlier_count >= _MAJORITY_RATIO * network_inlier_count
    return bool(is_well_conditioned and is_clearly_better and (is_same_body or confirmed_ratio < _MAJORITY_RATIO))


def _is_image_confirmed(
    network_fit: Reconstruction, estimate: EngineEstimate, options: InitializationOptions
) -> BoolArray:
    """(images,) Whether validation inliers connect an image, with its pose and depth still near the prediction."""
    observations = network_fit.observations
    observation_counts = np.bincount(observations.image_id, minlength=observations.image_count)
    min_inlier_counts = np.maximum(
        options.min_validation_inlier_count, options.min_validation_inlier_ratio * observation_counts
    )
    is_confirmed = (network_fit.count_inliers_per_image() >= min_inlier_counts) & _is_connected(network_fit, options)
    triangulated_rows = network_fit.get_well_triangulated_rows()
    network_depths = sample_network_depths(estimate, observations)
    median_depth = compute_median_depth(estimate)
    image_count = len(estimate.image_ids)
    segment_count = image_count // options.drift_segment_keyframe_count + 1 if estimate.has_drift else 1
    for indices in np.array_split(np.arange(image_count), segment_count):
        image_ids = estimate.image_ids[indices]
        rows = triangulated_rows[np.isin(observations.image_id[triangulated_rows], image_ids)]
        log_depth_ratios = np.log(np.maximum(network_depths[rows], 1e-9) / network_fit.compute_depths(rows))
        is_near = _is_near_prediction(
            network_fit.cameras[image_ids], estimate.cameras[indices], log_depth_ratios, median_depth, options
        )
        logger.debug(
            "Of %d images from %d on, %d have enough validation inliers and %d are near the prediction",
            len(image_ids),
            image_ids[0],
            is_confirmed[image_ids].sum(),
            is_near.sum(),
        )
        is_confirmed[image_ids] &= is_near
    return is_confirmed


def _is_connected(network_fit: Reconstruction, options: InitializationOptions) -> BoolArray:
    """(images,) Whether an image is in the largest inlier component among the images that tracks connect it to."""
    observations = network_fit.observations
    track_graph = observations.compute_covisibility() >= options.min_validation_link_track_count
    inliers = observations.select(network_fit.is_inlier)
    inlier_graph = inliers.compute_covisibility() >= options.min_validation_inlier_count
    _, track_labels = connected_components(track_graph, directed=False)
    _, inlier_labels = connected_components(inlier_graph, directed=False)
    is_connected = np.ones(observations.image_count, bool)
    for track_label in np.flatnonzero(np.bincount(track_labels) > 1):
        labels = inlier_labels[track_labels == track_label]
        is_connected[track_labels == track_label] = labels == np.bincount(labels).argmax()
    return is_connected


def _is_near_prediction(
    fitted: Cameras,
    predicted: Cameras,
    log_depth_ratios: FloatArray,
    median_depth: float,
    options: InitializationOptions,
) -> BoolArray:
    """(cameras,) Compares after a Sim(3) alignment. `log_depth_ratios` holds log(predicted / triangulated depth)."""
    predicted_from_fitted = estimate_sim3_from_cameras(fitted, predicted).rotation
    angles_deg = rotations.compute_angle_deg(predicted_from_fitted @ fitted.rotation, predicted.rotation)
    is_near = angles_deg < options.max_rotation_change_sigmas * options.rotation_sigma_deg
    if len(log_depth_ratios) >= options.min_validation_inlier_count * len(fitted):
        # The scale comes from depth: a scale fitted to the centres could shrink any path to within the tolerance.
        log_scale = np.median(log_depth_ratios)
        offsets = np.exp(log_scale) * fitted.center @ predicted_from_fitted.T - predicted.center
        scene_extent = median_depth + norm(np.ptp(predicted.center, axis=0)) / 2
        is_near &= norm(offsets - np.median(offsets, axis=0)) < options.max_translation_change_ratio * scene_extent
        is_near &= np.median(np.abs(log_depth_ratios - log_scale)) < options.max_log_depth_error
    return is_near
