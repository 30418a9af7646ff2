"""Motion segmentation in the image plane: connected components of neighbouring tracks that move coherently.

The strain of two neighbouring tracks is the difference of their displacements divided by their distance.
No camera poses are needed.
"""

import logging

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ..common.arrays import BoolArray, FloatArray, IntArray, norm, sum_rows_by_group
from ..reconstruction.observations import Observations
from .options import TrackingOptions

logger = logging.getLogger(__name__)


def cluster_tracks_by_motion(observations: Observations, keyframe_ids: IntArray, options: TrackingOptions) -> IntArray:
    """(track_count,) the label of each track's compact cluster, or -1.

    A cluster may be a moving object, or static foreground with strong parallax. Labels are not consecutive.
    """
    track_count = observations.track_count
    labels = np.full(track_count, -1)
    edge_keys, strains = _compute_neighbor_strains(observations, keyframe_ids, options)
    for level, max_strain in enumerate(options.cluster_strain_ratios):
        components = _label_components(np.setdiff1d(edge_keys, edge_keys[strains > max_strain]), track_count)
        is_compact = _find_compact_components(components, observations, options)
        logger.debug("Strain ratio %.1f: %d compact clusters", max_strain, is_compact.sum())
        labels = np.where(is_compact[components], level * track_count + components, labels)
    labels[observations.tracks.is_manual] = -1
    logger.info("Motion clustering: %d of %d tracks are in compact clusters", (labels >= 0).sum(), track_count)
    return labels


def _find_compact_components(components: IntArray, observations: Observations, options: TrackingOptions) -> BoolArray:
    """(component_count,) whether each component has enough tracks and a small extent in the image."""
    component_count = int(components.max(initial=0)) + 1
    image_count = observations.image_count
    # A group is the observations of one component in one image.
    group_keys, groups = np.unique(
        components[observations.track_id] * image_count + observations.image_id, return_inverse=True
    )
    group_components, group_image_ids = np.divmod(group_keys, image_count)
    group_sizes, group_variances = _compute_pixel_variances(groups, observations.pixel, len(group_keys))
    image_totals, image_variances = _compute_pixel_variances(observations.image_id, observations.pixel, image_count)

    def sum_by_component(values: FloatArray | IntArray) -> FloatArray:
        return sum_rows_by_group(group_components, values.astype(float), component_count)

    min_observation_counts = options.min_cluster_track_ratio * sum_by_component(image_totals[group_image_ids])
    is_large = sum_by_component(group_sizes) > min_observation_counts
    component_scatter = sum_by_component(group_sizes * group_variances)
    image_scatter = sum_by_component(group_sizes * image_variances[group_image_ids])
    return is_large & (component_scatter < options.max_cluster_extent_ratio**2 * image_scatter)


def _compute_neighbor_strains(
    observations: Observations, keyframe_ids: IntArray, options: TrackingOptions
) -> tuple[IntArray, FloatArray]:
    """The edges of the nearest-neighbour graphs, each as `low_id * track_count + high_id`, and their strains."""
    span = options.cluster_keyframe_span
    neighbor_count = options.cluster_neighbor_count
    edges = [np.zeros((0, 2), int)]
    strains = [np.zeros(0)]
    for first_id, second_id in zip(keyframe_ids[:-span], keyframe_ids[span:], strict=True):
        first_rows, second_rows = observations.find_correspondences(first_id, second_id)
        if len(first_rows) > 2 * neighbor_count:
            pixels = observations.pixel[first_rows]
            track_ids = observations.track_id[first_rows]
            # Column 0 is the query point itself.
            distances_px, neighbors = (result[:, 1:] for result in KDTree(pixels).query(pixels, neighbor_count + 1))
            displacements = observations.pixel[second_rows] - pixels
            differences_px = norm(displacements[:, None] - displacements[neighbors])
            strain = (differences_px / (distances_px + options.cluster_distance_offset_px)).ravel()
            edges.append(np.column_stack([np.repeat(track_ids, neighbor_count), track_ids[neighbors].ravel()]))
            strains.append(strain / max(np.median(strain), 1e-6))
    return np.sort(np.concatenate(edges)) @ [observations.track_count, 1], np.concatenate(strains)


def _label_components(edge_keys: IntArray, track_count: int) -> IntArray:
    shape = (track_count, track_count)
    adjacency = sparse.csr_array((np.ones(len(edge_keys)), np.divmod(edge_keys, track_count)), shape)
    adjacency += adjacency.T
    # A single edge can connect two objects by chance, so an edge counts only if it is part of two triangles.
    return connected_components((adjacency @ adjacency).multiply(adjacency) >= 2)[1].astype(np.int64)


def _compute_pixel_variances(groups: IntArray, pixels: FloatArray, group_count: int) -> tuple[IntArray, FloatArray]:
    """The size of each group, and the sum of its variances in x and y."""
    sizes = np.bincount(groups, minlength=group_count)
    divisors = np.maximum(sizes, 1)[:, None]
    means = sum_rows_by_group(groups, pixels, group_count) / divisors
    mean_squares = sum_rows_by_group(groups, pixels**2, group_count) / divisors
    return sizes, (mean_squares - means**2).sum(axis=1)
