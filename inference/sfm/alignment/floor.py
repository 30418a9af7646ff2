"""Floor detection: a histogram of the heights of upward-facing points, then an iterated plane fit."""

import logging

import numpy as np

from ...common.arrays import FloatArray
from .options import AlignmentOptions

logger = logging.getLogger(__name__)


def find_floor_points(
    points: FloatArray,
    normals: FloatArray,
    up: FloatArray,
    camera_center: FloatArray,
    plane_thickness: float,
    options: AlignmentOptions,
) -> FloatArray | None:
    """(N, 3) The points of the lowest large upward-facing plane below `camera_center`, or None."""
    heights = (points - camera_center) @ up
    is_facing_up = normals @ up > np.cos(np.radians(options.max_surface_slope_deg))
    candidate_indices = np.flatnonzero(is_facing_up & (heights < -options.min_floor_distance_ratio * plane_thickness))
    sorted_heights = np.sort(heights[candidate_indices])
    window_starts = np.searchsorted(sorted_heights, sorted_heights - plane_thickness)
    point_counts = np.searchsorted(sorted_heights, sorted_heights + plane_thickness) - window_starts
    largest_count = point_counts.max(initial=0)
    min_count = max(options.min_floor_point_ratio * len(points), options.min_floor_point_count)
    if largest_count < min_count:
        logger.info("No floor: the largest upward-facing plane has %d points (min %.0f)", largest_count, min_count)
        return None
    lowest_height = sorted_heights[point_counts >= options.min_floor_to_largest_plane_ratio * largest_count][0]
    peak_height = sorted_heights[np.argmax(point_counts * (sorted_heights < lowest_height + 4 * plane_thickness))]
    floor_points = points[candidate_indices[np.abs(heights[candidate_indices] - peak_height) < 2 * plane_thickness]]
    for threshold in (plane_thickness, plane_thickness / 2, plane_thickness / 2):
        distances = (points[candidate_indices] - floor_points.mean(axis=0)) @ fit_floor_normal(
            floor_points, up, options
        )
        inlier_indices = candidate_indices[np.abs(distances) < threshold]
        if len(inlier_indices) >= options.min_floor_point_count:
            floor_points = points[inlier_indices]
    logger.info(
        "Floor: %d of %d points, %.3g solver units below the cameras; the largest plane has %d (min %.0f)",
        len(floor_points),
        len(points),
        -peak_height,
        largest_count,
        min_count,
    )
    return floor_points


def fit_floor_normal(floor_points: FloatArray, up: FloatArray, options: AlignmentOptions) -> FloatArray:
    """The upward normal of the least-squares plane, or `up` if the two disagree."""
    normal = np.linalg.eigh(np.cov(floor_points.T)).eigenvectors[:, 0]
    is_consistent = abs(normal @ up) > np.cos(np.radians(options.max_floor_normal_deviation_deg))
    return normal * np.sign(normal @ up) if is_consistent else up
