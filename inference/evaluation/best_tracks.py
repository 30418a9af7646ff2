"""Selects a few long, accurate, evenly distributed tracks, which the artist uses to check the solve and to snap to."""

import numpy as np

from ..common.arrays import IntArray, sample_evenly
from ..reconstruction.reconstruction import Reconstruction
from .options import EvaluationOptions


def select_best_tracks(reconstruction: Reconstruction, has_depth: bool, options: EvaluationOptions) -> IntArray:
    """The IDs of automatic tracks without outliers, by descending score."""
    observations = reconstruction.observations
    image_ids = reconstruction.registered_image_ids
    inlier_counts = np.bincount(observations.track_id[reconstruction.is_inlier], minlength=observations.track_count)
    is_eligible = ~observations.tracks.is_manual & (inlier_counts == observations.track_lengths)
    if has_depth:
        is_eligible &= reconstruction.is_well_triangulated(options.min_best_track_triangulation_angle_deg)
    if reconstruction.motion == "locked":
        # A shorter track may lie on a moving object that rests briefly, such as a foot.
        is_eligible &= inlier_counts > len(image_ids) / 2
    scores = inlier_counts * reconstruction.track_weights * is_eligible

    grid_size = options.best_track_grid_size
    sample_count = np.clip(
        len(image_ids) // options.best_track_image_stride,
        options.min_best_track_image_count,
        options.max_best_track_image_count,
    )
    is_selected = np.zeros(observations.track_count, bool)
    for image_id in sample_evenly(image_ids, sample_count):
        rows = reconstruction.get_inlier_rows(image_id)
        rows = rows[scores[observations.track_id[rows]] > 0]
        # Tracks that are already selected come first, then the others by descending score.
        rows = rows[np.lexsort((-scores[observations.track_id[rows]], ~is_selected[observations.track_id[rows]]))]
        cells = (observations.pixel[rows] / reconstruction.cameras.intrinsics.size[image_id] * grid_size).astype(int)
        _, first_in_cell = np.unique(cells @ [1, grid_size], return_index=True)
        is_selected[observations.track_id[rows[first_in_cell]]] = True
    track_ids = np.flatnonzero(is_selected)
    return track_ids[np.argsort(-scores[track_ids], kind="stable")]
