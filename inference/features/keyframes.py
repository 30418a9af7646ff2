"""Selects the keyframes on which the engines and the bundle adjustment operate."""

import logging

import numpy as np

from ..common.arrays import IntArray, norm, sample_evenly
from ..reconstruction.observations import Observations
from .options import TrackingOptions

logger = logging.getLogger(__name__)


def select_keyframes(observations: Observations, long_side_px: int, options: TrackingOptions) -> IntArray:
    """Image IDs: where the view has changed, at regular intervals, and on both sides of each weak link."""
    last_image_id = observations.image_count - 1
    max_interval = int(
        np.clip(observations.image_count // options.min_keyframe_count, 1, options.max_keyframe_interval_frames)
    )
    weak_links = find_weak_links(observations, options)
    required_ids = {
        *weak_links.tolist(),
        *(weak_links + 1).tolist(),
        *_find_short_manual_track_ends(observations, options),
    }
    keyframe_ids = [0]
    for image_id in range(1, last_image_id):
        if (
            image_id - keyframe_ids[-1] >= max_interval
            or image_id in required_ids
            # Testing the next image inserts the keyframe before a threshold is exceeded, not after.
            or _has_view_changed(observations, keyframe_ids[-1], image_id + 1, long_side_px, options)
        ):
            keyframe_ids.append(image_id)
    keyframe_ids.append(last_image_id)
    logger.info(
        "Selected %d keyframes from %d frames (maximum interval %d; %d required by weak links or manual tracks)",
        len(keyframe_ids),
        observations.image_count,
        max_interval,
        len(required_ids),
    )
    return np.array(keyframe_ids)


def find_weak_links(observations: Observations, options: TrackingOptions) -> IntArray:
    """The IDs of the images that have too few tracks in common with the next image."""
    return np.flatnonzero(count_consecutive_shared_tracks(observations) < options.min_link_track_count)


def count_consecutive_shared_tracks(observations: Observations) -> IntArray:
    """(image_count - 1,) the number of tracks that each image has in common with the next."""
    return np.array(
        [
            len(observations.find_weighted_correspondences(image_id, image_id + 1)[0])
            for image_id in range(observations.image_count - 1)
        ]
    )


def _has_view_changed(
    observations: Observations, keyframe_id: int, image_id: int, long_side_px: int, options: TrackingOptions
) -> bool:
    keyframe_rows, image_rows = observations.find_correspondences(keyframe_id, image_id)
    initial_track_count = len(observations.find_correspondences(keyframe_id, keyframe_id + 1)[0])
    if len(keyframe_rows) <= options.keyframe_min_shared_track_ratio * initial_track_count:
        return True
    displacements_px = norm(observations.pixel[image_rows] - observations.pixel[keyframe_rows])
    displacement_px = np.quantile(displacements_px, options.keyframe_displacement_quantile)
    return bool(displacement_px > options.keyframe_max_displacement_ratio * long_side_px)


def _find_short_manual_track_ends(observations: Observations, options: TrackingOptions) -> set[int]:
    """The first and last image ID of each manual track segment that is short enough to lie between two keyframes."""
    rows = observations.get_track_rows(observations.tracks.manual_track_ids)
    image_ids = observations.image_id[rows]
    segment_starts = np.flatnonzero((np.diff(image_ids) != 1) | (np.diff(observations.track_id[rows]) != 0)) + 1
    return {
        image_id
        for segment in np.split(image_ids, segment_starts)
        if len(segment) < options.max_keyframe_interval_frames
        for image_id in sample_evenly(segment, 2).tolist()
    }
