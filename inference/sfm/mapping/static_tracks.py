"""Motion segmentation: separates the static set from moving objects.

The tracks of a rigid object fit a camera path as well as the set's do, so reprojection error alone cannot decide.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from ...common.arrays import BoolArray, IntArray, sample_evenly
from ...optim.bundle_adjustment import predict_cost_reductions
from ...optim.parameters import BASIC_LENS_PARAMETERS, FreeParameters
from ...optim.priors import Priors
from ...optim.robust_refinement import estimate_inlier_threshold_px, estimate_noise_px
from ...optim.scoring import compute_score_ratio
from ...optim.triangulation import triangulate_observations
from ...reconstruction.observations import Observations
from ...reconstruction.reconstruction import Reconstruction
from ..selection.motion_models import is_stationary
from .options import MappingOptions

logger = logging.getLogger(__name__)

Reconstructor = Callable[[Observations], Reconstruction | None]

_MAJORITY_RATIO = 0.5


@dataclass(frozen=True)
class StaticSelection:
    reconstruction: Reconstruction
    """The hypothesis whose cameras follow the static set."""
    dynamic_track_ids: IntArray
    has_competing_motion: bool
    """Whether a region that moves relative to these cameras is large enough to be the static set."""
    is_surrounding: bool = False
    """Whether the selected set clearly surrounds that region, which is then an object in front of it."""


def select_static_tracks(
    initial: Reconstruction,
    observations: Observations,
    cluster_ids: IntArray,
    priors: Priors,
    reconstruct: Reconstructor,
    options: MappingOptions,
) -> StaticSelection:
    """Compares `initial` with reconstructions from the unclustered tracks and from the outlier tracks.

    `cluster_ids` (tracks,) holds each track's compact motion cluster, or -1. A slow object biases `initial` until it
    fits; a large one replaces the static set in it.
    """
    is_dynamic = np.zeros(observations.track_count, bool)
    is_clustered = cluster_ids >= 0
    min_region_ratio = options.min_competing_motion_ratio
    is_initial_stationary = initial.motion != "free" and is_stationary(initial, options.selection)
    if is_initial_stationary and priors.constraints.motion == "locked":
        logger.info("Static set: the stationary tracks, since the camera is specified as locked")
        fit = triangulate_observations(initial, observations, estimate_inlier_threshold_px(initial, priors.noise))
        is_dynamic = ~fit.has_point(np.arange(observations.track_count)) & ~observations.tracks.is_manual
        return StaticSelection(initial, np.flatnonzero(is_dynamic & (observations.track_lengths >= 2)), False)
    is_initial_partial = has_outlier_region(initial, min_region_ratio, options)
    if not (is_initial_partial or _is_biased_by(is_clustered, initial, priors, options)):
        logger.info("Static set: all tracks, since there is no outlier region and no bias from motion clusters")
        return StaticSelection(initial, np.flatnonzero(is_dynamic), _has_rigid_border(initial, reconstruct, options))

    best = initial
    # No moving object can have biased a stationary camera.
    if is_clustered.any() and not is_initial_stationary:
        unclustered = observations.select(~is_clustered[observations.track_id])
        min_score_ratio = 1.0 if is_initial_partial else options.min_unclustered_score_ratio
        best = _select_unclustered_hypothesis(initial, unclustered, min_score_ratio, priors, reconstruct, options)
    # A fit has the cameras of a hypothesis, with points for all of `observations`.
    best_fit = triangulate_observations(best, observations, estimate_inlier_threshold_px(best, priors.noise))
    if has_outlier_region(best_fit, min_region_ratio, options) and (
        competing := _reconstruct_outliers(best_fit, initial, reconstruct, options)
    ):
        # A wide threshold can merge two slow motions, so both hypotheses are evaluated at the tighter one.
        threshold_px = min(
            estimate_inlier_threshold_px(best, priors.noise), estimate_inlier_threshold_px(competing, priors.noise)
        )
        best_fit = triangulate_observations(best, observations, threshold_px)
        competing_fit = triangulate_observations(competing, observations, threshold_px)
        is_competing_static = _is_static_set(competing_fit, best_fit, options)
        logger.info("Static set: the %s tracks", "former outlier" if is_competing_static else "inlier")
        if is_competing_static:
            best = competing
            best_fit, competing_fit = competing_fit, best_fit
        is_dynamic = _count_inliers_per_track(competing_fit) > _count_inliers_per_track(best_fit)
    is_dynamic |= _is_in_dynamic_cluster(best_fit, cluster_ids, options)
    is_dynamic &= ~observations.tracks.is_manual
    static_fit = replace(best_fit, is_inlier=best_fit.is_inlier & ~is_dynamic[observations.track_id])
    if not is_initial_partial and _is_dynamic_part_the_background(best_fit, static_fit, options):
        logger.info("Static set: all tracks, since one camera explains them and the motion clusters are parallax")
        return StaticSelection(initial, np.zeros(0, int), False)
    is_moving_row = ~static_fit.has_point(np.arange(observations.track_count))[observations.track_id]
    is_moving_row &= observations.track_lengths[observations.track_id] >= options.min_region_track_length
    return StaticSelection(
        best,
        np.flatnonzero(is_dynamic),
        has_outlier_region(static_fit, min_region_ratio, options),
        is_surrounding(static_fit, replace(static_fit, is_inlier=is_moving_row), options),
    )


def has_outlier_region(reconstruction: Reconstruction, min_region_ratio: float, options: MappingOptions) -> bool:
    """Whether over `min_region_ratio` of the observations lie among outliers, or most manual tracks are outliers.

    The outliers on a moving object are contiguous in the image, while mismatches are scattered.
    """
    observations = reconstruction.observations
    is_registered_row = reconstruction.is_registered[observations.image_id]
    view_counts = np.bincount(observations.track_id[is_registered_row], minlength=observations.track_count)
    is_long_track = view_counts >= options.min_region_track_length
    is_outlier_track = is_long_track & ~reconstruction.has_point(np.arange(observations.track_count))
    region_ratios = []
    for image_id in sample_evenly(reconstruction.registered_image_ids, options.region_image_count):
        rows = observations.get_image_rows(image_id)
        rows = rows[is_long_track[observations.track_id[rows]]]
        if len(rows) > options.region_neighbor_count:
            pixels = observations.pixel[rows]
            _, neighbor_indices = KDTree(pixels).query(pixels, options.region_neighbor_count)
            local_outlier_ratios = is_outlier_track[observations.track_id[rows[neighbor_indices]]].mean(axis=1)
            region_ratios.append((local_outlier_ratios > options.min_region_outlier_ratio).mean())
    region_ratio = np.median(region_ratios) if region_ratios else 0.0
    manual_count = is_long_track[observations.tracks.is_manual].sum()
    manual_outlier_count = is_outlier_track[observations.tracks.is_manual].sum()
    logger.info(
        "Outlier regions hold %.3f of the observations (threshold %.3f); %d of %d manual tracks are outliers",
        region_ratio,
        min_region_ratio,
        manual_outlier_count,
        manual_count,
    )
    return bool(manual_outlier_count > _MAJORITY_RATIO * manual_count or region_ratio > min_region_ratio)


def is_surrounding(outer: Reconstruction, inner: Reconstruction, options: MappingOptions) -> bool:
    """Whether `outer`'s inliers are clearly more widely spread in the image, as the set's are around an object."""
    outer_spread_px = _compute_inlier_spread_px(outer, options)
    inner_spread_px = _compute_inlier_spread_px(inner, options)
    logger.info(
        "Inlier spread: %.1f px against %.1f px (surrounding above a ratio of %.2f)",
        outer_spread_px,
        inner_spread_px,
        options.min_surrounding_spread_ratio,
    )
    return outer_spread_px > options.min_surrounding_spread_ratio * inner_spread_px


def is_confirmed_by_manual_tracks(reconstruction: Reconstruction) -> bool:
    return _compute_manual_inlier_ratio(reconstruction) > _MAJORITY_RATIO


def _is_dynamic_part_the_background(fit: Reconstruction, static_fit: Reconstruction, options: MappingOptions) -> bool:
    """Whether `static_fit` leaves most of the image unexplained, and does not surround what it drops from `fit`."""
    dropped = replace(fit, is_inlier=fit.is_inlier & ~static_fit.is_inlier)
    return (
        bool(dropped.is_inlier.any())
        and has_outlier_region(static_fit, _MAJORITY_RATIO, options)
        and not is_surrounding(static_fit, dropped, options)
    )


def _select_unclustered_hypothesis(
    initial: Reconstruction,
    unclustered: Observations,
    min_score_ratio: float,
    priors: Priors,
    reconstruct: Reconstructor,
    options: MappingOptions,
) -> Reconstruction:
    """Returns a reconstruction from `unclustered` alone if it fits them better than `initial` does, or `initial`."""
    candidate = reconstruct(unclustered)
    if candidate is None or not has_enough_images(candidate, initial, options):
        return initial
    score_ratio = compute_score_ratio(
        triangulate_observations(candidate, unclustered, estimate_inlier_threshold_px(candidate, priors.noise)),
        triangulate_observations(initial, unclustered, estimate_inlier_threshold_px(initial, priors.noise)),
    )
    keeps_manual_inliers = _compute_manual_inlier_ratio(candidate) >= _compute_manual_inlier_ratio(initial)
    is_better = score_ratio > min_score_ratio and keeps_manual_inliers
    logger.info(
        "Reconstruction without the motion clusters %s: score ratio %.3f (minimum %.2f, and no loss on manual tracks)",
        "accepted" if is_better else "rejected",
        score_ratio,
        min_score_ratio,
    )
    return candidate if is_better else initial


def _reconstruct_outliers(
    fit: Reconstruction, initial: Reconstruction, reconstruct: Reconstructor, options: MappingOptions
) -> Reconstruction | None:
    """Returns a reconstruction from the outlier tracks of `fit`, if they are rigid and span the shot."""
    candidate = reconstruct(_select_outlier_tracks(fit))
    if candidate is None or not has_enough_images(candidate, initial, options):
        return None
    inlier_ratio = candidate.compute_inlier_ratio()
    logger.info(
        "Reconstruction from the outlier tracks: inlier ratio %.3f (minimum %.2f)",
        inlier_ratio,
        options.min_competing_inlier_ratio,
    )
    return candidate if inlier_ratio > options.min_competing_inlier_ratio else None


def has_enough_images(candidate: Reconstruction, initial: Reconstruction, options: MappingOptions) -> bool:
    """A candidate must register nearly as many images as `initial`, unless the manual tracks clearly favour it."""
    candidate_manual_ratio = _compute_manual_inlier_ratio(candidate)
    initial_manual_ratio = _compute_manual_inlier_ratio(initial)
    image_count = len(candidate.registered_image_ids)
    min_image_count = options.min_competing_registered_ratio * len(initial.registered_image_ids)
    logger.info(
        "Competing hypothesis: %d images (minimum %.1f), manual inlier ratio %.2f against %.2f",
        image_count,
        min_image_count,
        candidate_manual_ratio,
        initial_manual_ratio,
    )
    return candidate_manual_ratio > initial_manual_ratio + _MAJORITY_RATIO or image_count >= min_image_count


def _has_rigid_border(reconstruction: Reconstruction, reconstruct: Reconstructor, options: MappingOptions) -> bool:
    """An object that fills nearly the whole image leaves the static set only a border. Unlike a person, it is rigid."""
    if reconstruction.motion != "free" or not has_outlier_region(
        reconstruction, options.min_border_region_ratio, options
    ):
        return False
    border = reconstruct(_select_outlier_tracks(reconstruction))
    if border is None:
        return False
    image_count = len(border.registered_image_ids)
    min_image_count = _MAJORITY_RATIO * len(reconstruction.registered_image_ids)
    inlier_ratio = border.compute_inlier_ratio()
    logger.info(
        "Reconstruction from the outlier border: %d images (minimum %.1f), inlier ratio %.3f (rigid above %.2f)",
        image_count,
        min_image_count,
        inlier_ratio,
        options.min_border_inlier_ratio,
    )
    return image_count >= min_image_count and inlier_ratio > options.min_border_inlier_ratio


def _is_biased_by(
    is_suspect_track: BoolArray, reconstruction: Reconstruction, priors: Priors, options: MappingOptions
) -> bool:
    """Whether the other tracks would fit far better without the suspect ones."""
    is_suspect_row = is_suspect_track[reconstruction.observations.track_id]
    if reconstruction.motion != "free" or not (reconstruction.is_inlier & is_suspect_row).any():
        return False
    without_suspects = replace(reconstruction, is_inlier=reconstruction.is_inlier & ~is_suspect_row)
    noise_px = estimate_noise_px(reconstruction, priors.noise)
    image_ids = reconstruction.registered_image_ids
    points_only = FreeParameters(image_ids[:0])
    all_parameters = FreeParameters(image_ids, BASIC_LENS_PARAMETERS, zoom=reconstruction.has_zoom)
    reduction_without = predict_cost_reductions(without_suspects, points_only, [all_parameters], priors, noise_px)[0]
    reduction_with = predict_cost_reductions(reconstruction, points_only, [all_parameters], priors, noise_px)[0]
    logger.info(
        "Predicted cost reduction: %.3f without the motion clusters, %.3f with them (biased above a gap of %.2f)",
        reduction_without,
        reduction_with,
        options.min_bias_cost_reduction_ratio,
    )
    return bool(reduction_without - reduction_with > options.min_bias_cost_reduction_ratio)


def _is_static_set(competing: Reconstruction, current: Reconstruction, options: MappingOptions) -> bool:
    """Whether the inliers of `competing`, not those of `current`, are the static set. Manual tracks decide first."""
    competing_manual_count = _count_manual_inliers(competing)
    current_manual_count = _count_manual_inliers(current)
    inlier_count_ratio = competing.is_inlier.sum() / max(current.is_inlier.sum(), 1)
    logger.info(
        "Competing against current hypothesis: %d against %d manual inliers, inlier count ratio %.3f (minimum %.2f)",
        competing_manual_count,
        current_manual_count,
        inlier_count_ratio,
        options.min_competing_motion_ratio,
    )
    if competing_manual_count != current_manual_count:
        return competing_manual_count > current_manual_count
    # Tracks that are stationary in the image of a moving camera are attached to it, such as burnt-in text.
    if competing.motion != "free" and is_stationary(competing, options.selection):
        return False
    if inlier_count_ratio > 1:
        return not is_surrounding(current, competing, options)
    return bool(inlier_count_ratio > options.min_competing_motion_ratio) and is_surrounding(competing, current, options)


def _is_in_dynamic_cluster(fit: Reconstruction, cluster_ids: IntArray, options: MappingOptions) -> BoolArray:
    """(tracks,) Each cluster is classified as a whole, since some tracks of any moving object fit by chance."""
    observations = fit.observations
    row_cluster_ids = cluster_ids[observations.track_id]
    clustered_rows = np.flatnonzero((row_cluster_ids >= 0) & fit.is_registered[observations.image_id])
    static_errors_px = fit.compute_reprojection_errors(np.flatnonzero(fit.is_inlier & (row_cluster_ids < 0)))
    if not (len(clustered_rows) and len(static_errors_px)):
        return np.zeros(len(cluster_ids), bool)
    threshold_px = np.quantile(static_errors_px, options.static_error_quantile)
    is_consistent = fit.is_inlier[clustered_rows] & (fit.compute_reprojection_errors(clustered_rows) < threshold_px)
    consistent_counts = np.bincount(row_cluster_ids[clustered_rows], is_consistent)
    row_counts = np.bincount(row_cluster_ids[clustered_rows])
    dynamic_cluster_ids = np.flatnonzero(consistent_counts < options.min_static_cluster_ratio * row_counts)
    logger.info(
        "%d of %d motion clusters are dynamic: under %.2f of their errors are below %.3f px",
        len(dynamic_cluster_ids),
        len(row_counts),
        options.min_static_cluster_ratio,
        threshold_px,
    )
    return np.isin(cluster_ids, dynamic_cluster_ids)


def _select_outlier_tracks(reconstruction: Reconstruction) -> Observations:
    observations = reconstruction.observations
    has_point = reconstruction.has_point(np.arange(observations.track_count))
    return observations.select(~has_point[observations.track_id])


def _count_inliers_per_track(reconstruction: Reconstruction) -> IntArray:
    observations = reconstruction.observations
    return np.bincount(observations.track_id[reconstruction.is_inlier], minlength=observations.track_count)


def _count_manual_inliers(reconstruction: Reconstruction) -> int:
    observations = reconstruction.observations
    return int((reconstruction.is_inlier & observations.tracks.is_manual[observations.track_id]).sum())


def _compute_manual_inlier_ratio(reconstruction: Reconstruction) -> float:
    """Of the manual tracks' observations in registered images; 0 if there are none."""
    rows = reconstruction.get_registered_rows(reconstruction.tracks.manual_track_ids)
    return float(reconstruction.is_inlier[rows].sum() / max(len(rows), 1))


def _compute_inlier_spread_px(reconstruction: Reconstruction, options: MappingOptions) -> float:
    """The inliers' RMS distance from their centroid, averaged over a sample of images."""
    spreads_px = []
    for image_id in sample_evenly(reconstruction.registered_image_ids, options.region_image_count):
        pixels = reconstruction.observations.pixel[reconstruction.get_inlier_rows(image_id)]
        spreads_px.append(np.sqrt(pixels.var(axis=0).sum()) if len(pixels) else 0)
    return float(np.mean(spreads_px))
