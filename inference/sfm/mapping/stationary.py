"""Reconstruction of a stationary camera, whatever moves in front of it.

A rigid object that moves before a stationary camera resembles parallax, so this hypothesis is tested first.
"""

import logging
from dataclasses import replace

import numpy as np

from ...common.arrays import IntArray
from ...optim.bundle_adjustment import bundle_adjust_in_place
from ...optim.parameters import FreeParameters
from ...optim.priors import Priors
from ...optim.robust_refinement import estimate_noise_px
from ...optim.triangulation import triangulate_all_in_place
from ...reconstruction.reconstruction import Reconstruction
from .options import MappingOptions
from .static_tracks import is_surrounding

logger = logging.getLogger(__name__)


def reconstruct_stationary(
    unregistered: Reconstruction, keyframe_ids: IntArray, priors: Priors, options: MappingOptions
) -> Reconstruction | None:
    """Returns a tripod reconstruction if the static set does not move in the image, and None otherwise.

    If the constraints say that the camera is locked, any tracks that are stationary throughout are the static set.
    """
    observations = unregistered.observations
    observation_counts = observations.count_votes_per_image(np.arange(len(observations)))
    # An image without tracks, such as a black frame, is evidence for no hypothesis.
    keyframe_ids = keyframe_ids[observation_counts[keyframe_ids] >= options.min_registration_inlier_count]
    if len(keyframe_ids) < 2:
        return None
    stationary = unregistered.copy()
    stationary.motion = "tripod"
    stationary.is_registered[keyframe_ids] = True
    triangulate_all_in_place(stationary, options.stationary_threshold_px * stationary.pixel_scale)
    inlier_ratio = stationary.compute_inlier_ratio()
    # Over a short track, a slowly moving camera also appears stationary.
    is_long_track = observations.track_lengths[observations.track_id] > observations.track_lengths.max() / 2
    has_long_tracks = 2 * (stationary.is_inlier & is_long_track).sum() >= stationary.is_inlier.sum()
    is_locked = priors.constraints.motion == "locked"
    min_inlier_counts = options.min_stationary_inlier_ratio_per_image * observation_counts
    if is_locked:
        min_inlier_counts = np.minimum(min_inlier_counts, options.min_registration_inlier_count)
    is_supported = (stationary.count_inliers_per_image() > min_inlier_counts)[keyframe_ids]
    logger.info(
        "Stationary hypothesis: inlier ratio %.3f (minimum %.2f, conclusive from %.2f), inliers in %d of %d keyframes "
        "(all required), mostly on long tracks: %s",
        inlier_ratio,
        options.min_stationary_inlier_ratio,
        options.conclusive_stationary_inlier_ratio,
        is_supported.sum(),
        len(keyframe_ids),
        has_long_tracks,
    )
    if not (has_long_tracks and is_supported.all()):
        return None
    if not is_locked and inlier_ratio < options.conclusive_stationary_inlier_ratio:
        moving = replace(stationary, is_inlier=~stationary.is_inlier)
        if inlier_ratio < options.min_stationary_inlier_ratio or not is_surrounding(stationary, moving, options):
            return None
    noise_px = estimate_noise_px(stationary, priors.noise)
    bundle_adjust_in_place(stationary, FreeParameters(keyframe_ids), priors, noise_px, max_iterations=3)
    return stationary
