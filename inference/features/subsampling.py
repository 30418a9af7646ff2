"""Selects a spatially uniform subset of long tracks, which constrains the cameras nearly as well as all tracks."""

import logging

import numpy as np

from ..common.arrays import BoolArray, IntArray
from ..reconstruction.observations import Observations
from .options import ObservationBudget

logger = logging.getLogger(__name__)

_GRID_SIZE = 4  # cells along each image axis


def subsample_tracks(observations: Observations, image_sizes: IntArray, budget: ObservationBudget) -> Observations:
    selected = observations.select(select_long_tracks(observations, image_sizes, budget)[observations.track_id])
    logger.debug("Subsampled %d observations to %d (%s)", len(observations), len(selected), budget)
    return selected


def select_long_tracks(observations: Observations, image_sizes: IntArray, budget: ObservationBudget) -> BoolArray:
    """(tracks,) In each grid cell of each image, those with the most earlier or later observations.

    Ranking in both directions keeps the few tracks that cross a weak link, however short they are.
    Manual tracks are always kept. `image_sizes` is (image_count, 2).
    """
    image_ids, track_ids = observations.image_id, observations.track_id
    count_per_image = max(budget.total_count / max(len(np.unique(image_ids)), 1), budget.min_count_per_image)
    count_per_cell_and_direction = count_per_image / 2 / _GRID_SIZE**2
    column, row = np.clip((observations.pixel / image_sizes[image_ids] * _GRID_SIZE).astype(int), 0, _GRID_SIZE - 1).T
    cell_ids = (image_ids * _GRID_SIZE + row) * _GRID_SIZE + column
    earlier_counts = _rank_within_groups(track_ids, image_ids)
    later_counts = observations.track_lengths[track_ids] - 1 - earlier_counts
    is_track_selected = observations.tracks.is_manual.copy()
    for counts in (earlier_counts, later_counts):
        is_top_ranked = _rank_within_groups(cell_ids, -counts) < count_per_cell_and_direction
        is_track_selected[track_ids[is_top_ranked & (counts > 0)]] = True
    return is_track_selected


def _rank_within_groups(groups: IntArray, keys: IntArray) -> IntArray:
    """The rank of each element in its group, from 0, by ascending key."""
    order = np.lexsort((keys, groups))
    ranks = np.empty(len(groups), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
