"""Quality metrics for the faults that a low reprojection error does not reveal."""

import logging

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree

from ..common.arrays import IntArray, dot, sample_evenly
from ..reconstruction.reconstruction import Reconstruction
from .options import EvaluationOptions

logger = logging.getLogger(__name__)


def compute_coverage_ratio(reconstruction: Reconstruction, options: EvaluationOptions) -> float:
    """The fraction of grid cells that contain an inlier, as the median over the images."""
    grid_size = options.coverage_grid_size
    ratios = []
    for image_id in sample_evenly(reconstruction.registered_image_ids, options.metric_sample_image_count):
        pixels = reconstruction.observations.pixel[reconstruction.get_inlier_rows(image_id)]
        cells = (pixels / reconstruction.cameras.intrinsics.size[image_id] * grid_size).astype(int)
        occupied_cells = np.unique(np.clip(cells, 0, grid_size - 1), axis=0)
        ratios.append(len(occupied_cells) / grid_size**2)
    return float(np.median(ratios))


def compute_correlated_error_px(reconstruction: Reconstruction, options: EvaluationOptions) -> float:
    """The spatially correlated part of the reprojection error. Noise has none; a wrong pose or lens model does."""
    observations = reconstruction.observations
    neighbor_count = options.correlation_neighbor_count
    covariances = []
    for image_id in sample_evenly(reconstruction.registered_image_ids, options.metric_sample_image_count):
        rows = reconstruction.get_inlier_rows(image_id)
        if len(rows) <= 2 * neighbor_count:
            continue
        pixels = observations.pixel[rows]
        residuals = (
            reconstruction.cameras[image_id].project(reconstruction.points[observations.track_id[rows]]) - pixels
        )
        _, neighbors = KDTree(pixels).query(pixels, neighbor_count + 1)  # Column 0 is the observation itself.
        covariances.append(dot(residuals, residuals[neighbors[:, 1:]].mean(axis=1)))
    return float(np.sqrt(max(np.concatenate(covariances).mean(), 0))) if covariances else 0.0


def find_weak_links(keyframes: Reconstruction, options: EvaluationOptions) -> IntArray:
    """(N, 2) The image IDs of the edges with few shared tracks in the covisibility graph's maximum spanning tree."""
    inliers = keyframes.observations.select(keyframes.is_inlier)
    # Only a track with three views propagates the scale from one image pair to the next.
    min_track_length = 3 if keyframes.motion == "free" and len(keyframes.registered_image_ids) > 2 else 2
    shared_counts = inliers.select(inliers.track_lengths[inliers.track_id] >= min_track_length).compute_covisibility()
    # Adding 0.5 keeps the pairs that share only shorter tracks in the graph.
    # Weaker edges between consecutive images with inliers link the components of a disconnected graph.
    image_ids = np.unique(inliers.image_id)
    chain = sparse.csr_array((np.full(len(image_ids[1:]), 0.25), (image_ids[:-1], image_ids[1:])), shared_counts.shape)
    graph = (shared_counts + 0.5 * (inliers.compute_covisibility() > 0) + chain).tocsr()
    graph.data = 1 / graph.data
    tree = minimum_spanning_tree(graph).tocoo()
    is_weak = 1 / tree.data < options.min_link_track_count
    return np.unique(np.sort(np.column_stack([tree.row, tree.col])[is_weak]), axis=0)


def has_low_parallax(keyframes: Reconstruction, options: EvaluationOptions) -> bool:
    if keyframes.motion != "free":
        return False
    triangulated_count = len(keyframes.get_well_triangulated_rows())
    min_triangulated_count = options.min_triangulated_ratio * keyframes.is_inlier.sum()
    logger.info("Well-triangulated inliers: %d (min %.0f)", triangulated_count, min_triangulated_count)
    return bool(triangulated_count < min_triangulated_count)
