"""Finds the frames at which the image changes abruptly: a cut, a switch of lenses, or a jump that KLT cannot follow.

A candidate is a pair of consecutive frames, between two well-tracked pairs, that few KLT tracks cross. It is a cut if
neither those tracks nor SIFT matches satisfy an epipolar geometry, and a lens switch if they do and the scale jumps.
"""

import logging
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist

from ..common.arrays import FloatArray, IntArray, sample_evenly
from ..common.progress import ignore_progress
from ..geometry.ransac import find_epipolar_inliers
from ..media.shot import Shot
from ..reconstruction.observations import Observations
from .keyframes import count_consecutive_shared_tracks
from .matching import match_images
from .options import TrackingOptions

logger = logging.getLogger(__name__)

_REFERENCE_SIZE_PX = 1280
_SCALE_SAMPLE_COUNT = 100


@dataclass(frozen=True)
class Discontinuities:
    """An index is that of the first frame after the change, in `shot.frames`."""

    cut_indices: list[int]
    lost_indices: list[int]
    """The scene continues, but the KLT tracks that cross are false."""
    focal_factors: FloatArray
    """For each frame: its approximate focal length over the first frame's, by the lens switches alone."""


def detect_discontinuities(observations: Observations, shot: Shot, options: TrackingOptions) -> Discontinuities:
    """A gap in the frame numbers is none."""
    found = Discontinuities([], [], np.ones(len(shot)))
    for image_id in _find_candidates(observations, options).tolist():
        before, after = shot.frames[image_id], shot.frames[image_id + 1]
        if after.frame_index != before.frame_index + 1:
            continue
        matches = observations
        if not _is_same_scene(matches, image_id, options):
            matches = match_images(shot, np.array([image_id, image_id + 1]), "sequence", ignore_progress, options)
            if not _is_same_scene(matches, image_id, options):
                logger.info("Cut before frame %d: no correspondences pass epipolar verification", after.frame_number)
                found.cut_indices.append(image_id + 1)
                continue
            logger.info("KLT is lost before frame %d, but SIFT finds the same scene", after.frame_number)
            found.lost_indices.append(image_id + 1)
        log_scale = _measure_log_scale_change(matches, image_id)
        # A crash zoom changes the scale of the adjacent pairs too.
        adjacent_ids = np.clip([image_id - 1, image_id + 1], 0, len(shot) - 2).tolist()
        adjacent_changes = [
            abs(_measure_log_scale_change(observations, each)) for each in adjacent_ids if each != image_id
        ]
        if abs(log_scale) > options.min_lens_switch_log_scale + sum(adjacent_changes):
            logger.info("Lens switch before frame %d, by a factor of %.2f", after.frame_number, np.exp(log_scale))
            found.focal_factors[image_id + 1 :] *= np.exp(log_scale)
    return found


def split_tracks(observations: Observations, image_ids: list[int]) -> Observations:
    """Ends every automatic track before each of the ascending `image_ids`, and continues it as a new one."""
    if not image_ids:
        return observations
    segment_indices = np.searchsorted(image_ids, observations.image_id, side="right")
    track_ids = observations.track_id + observations.track_count * segment_indices
    colors = np.tile(observations.tracks.color, (len(image_ids) + 1, 1))
    return Observations.from_rows(
        observations.image_id, track_ids, observations.pixel, observations.image_count, colors
    )


def _find_candidates(observations: Observations, options: TrackingOptions) -> IntArray:
    """The first image ID of each pair."""
    shared_counts = count_consecutive_shared_tracks(observations)
    if len(shared_counts) < 2:
        return np.zeros(0, int)
    padded_counts = np.pad(shared_counts, 1, "reflect")
    adjacent_counts = np.minimum(padded_counts[:-2], padded_counts[2:])
    return np.flatnonzero(
        (adjacent_counts >= options.cut_min_adjacent_track_count)
        & (shared_counts < options.cut_max_track_ratio * adjacent_counts)
    )


def _measure_log_scale_change(observations: Observations, image_id: int) -> float:
    """From `image_id` to the next image: the median over the distances between corresponding points."""
    before, after = (
        pdist(observations.pixel[sample_evenly(rows, _SCALE_SAMPLE_COUNT)]) + 1e-3
        for rows in observations.find_correspondences(image_id, image_id + 1)
    )
    return float(np.median(np.log(after / before)))


def _is_same_scene(observations: Observations, image_id: int, options: TrackingOptions) -> bool:
    """Verifies the correspondences of `image_id` and the next image geometrically.

    Their count is not enough: KLT finds false matches in any image, and burnt-in text continues across a cut.
    """
    source, target = (observations.pixel[rows] for rows in observations.find_correspondences(image_id, image_id + 1))
    is_moving = np.abs(target - source).max(axis=1, initial=0) > options.cut_stationary_threshold_px
    stationary_count = (~is_moving).sum()
    logger.debug(
        "Cut candidate after image %d: %d stationary tracks (same scene above %d), %d moving",
        image_id,
        stationary_count,
        options.cut_max_burn_in_track_count,
        len(is_moving) - stationary_count,
    )
    if stationary_count > options.cut_max_burn_in_track_count:
        return True
    if is_moving.sum() < options.same_scene_min_inlier_count:
        return False
    threshold_px = options.cut_epipolar_threshold_px * max(1, float(target.max()) / _REFERENCE_SIZE_PX)
    is_inlier = find_epipolar_inliers(source[is_moving], target[is_moving], threshold_px)
    inlier_count = int(is_inlier.sum())
    inlier_ratio = float(is_inlier.mean())
    logger.debug(
        "Cut candidate after image %d: %d epipolar inliers, ratio %.2f (same scene from %d and %.2f)",
        image_id,
        inlier_count,
        inlier_ratio,
        options.same_scene_min_inlier_count,
        options.same_scene_min_inlier_ratio,
    )
    return inlier_count >= options.same_scene_min_inlier_count and inlier_ratio >= options.same_scene_min_inlier_ratio
