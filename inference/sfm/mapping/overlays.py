"""Finds the tracks on what is attached to the camera or burnt into the image: a logo, a watermark, a car's bonnet.

They fit points at infinity before a camera that does not rotate, so they turn a pan into a translation.
"""

import logging
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from ...common.arrays import BoolArray, FloatArray, norm, sum_rows_by_group
from ...optim.priors import Priors
from ...optim.robust_refinement import estimate_inlier_threshold_px
from ...optim.triangulation import triangulate_observations
from ...reconstruction.observations import Observations
from ...reconstruction.reconstruction import Reconstruction
from ..selection.motion_models import is_stationary
from .options import MappingOptions
from .static_tracks import is_surrounding

logger = logging.getLogger(__name__)

_FLOW_QUANTILE = 0.75


def find_overlay_candidates(initial: Reconstruction, observations: Observations, options: MappingOptions) -> BoolArray:
    """(tracks,) Those that stand still while the image moves, and those that stay beside them.

    A track on a translucent overlay follows partly the overlay and partly the scene.
    """
    track_ids, track_count = observations.track_id, observations.track_count
    is_candidate = np.zeros(track_count, bool)
    if initial.motion != "free" and is_stationary(initial, options.selection):
        return is_candidate
    lengths = np.maximum(observations.track_lengths, 1)
    mean_pixels = sum_rows_by_group(track_ids, observations.pixel, track_count) / lengths[:, None]
    mean_distances_px = np.bincount(track_ids, norm(observations.pixel - mean_pixels[track_ids]), track_count) / lengths
    is_fixed = mean_distances_px < options.stationary_threshold_px * initial.pixel_scale
    is_fixed &= _compute_image_travel_px(observations) > options.min_overlay_image_travel_px * initial.pixel_scale
    fixed_ratio = is_fixed[track_ids].mean()
    logger.info("Fixed tracks hold %.3f of the observations (min %.2f)", fixed_ratio, options.min_overlay_ratio)
    if fixed_ratio < options.min_overlay_ratio:
        return is_candidate
    radius_px = options.overlay_radius_ratio * initial.cameras.intrinsics.size.max()
    is_near = KDTree(mean_pixels[is_fixed]).query(observations.pixel, distance_upper_bound=radius_px)[0] < radius_px
    return (np.bincount(track_ids, is_near, track_count) > lengths / 2) & ~observations.tracks.is_manual


def is_overlay(candidates: Observations, scene: Reconstruction, priors: Priors, options: MappingOptions) -> bool:
    """`scene` is solved without `candidates`. They are no overlay if they fit it, or surround it as a set would."""
    fit = triangulate_observations(scene, candidates, estimate_inlier_threshold_px(scene, priors.noise))
    inlier_ratio = fit.compute_inlier_ratio()
    logger.info("Overlay candidates: inlier ratio %.2f (max %.2f)", inlier_ratio, options.min_competing_inlier_ratio)
    if inlier_ratio > options.min_competing_inlier_ratio:
        return False
    return not is_surrounding(replace(fit, is_inlier=np.ones(len(candidates), bool)), scene, options)


def _compute_image_travel_px(observations: Observations) -> FloatArray:
    """(tracks,) How far the faster tracks of the image move while each track is observed."""
    image_ids = np.unique(observations.image_id)
    travel_px = np.zeros(observations.image_count)
    for previous_id, image_id in pairwise(image_ids.tolist()):
        before, after = (observations.pixel[rows] for rows in observations.find_correspondences(previous_id, image_id))
        step_px = np.quantile(norm(after - before), _FLOW_QUANTILE) if len(before) else 0
        travel_px[image_id] = travel_px[previous_id] + step_px
    start_px, end_px = np.full(observations.track_count, np.inf), np.zeros(observations.track_count)
    np.minimum.at(start_px, observations.track_id, travel_px[observations.image_id])
    np.maximum.at(end_px, observations.track_id, travel_px[observations.image_id])
    return end_px - start_px
