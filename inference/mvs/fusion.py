"""Visibility-based depth map fusion.

A point is kept if more neighbouring views are consistent with it than conflict with it. Each surface is taken from the
view that samples it at the highest resolution.
"""

import logging
from collections.abc import Sequence

import cv2
import numpy as np

from ..common.arrays import BoolArray, FloatArray, IntArray, norm
from ..common.parallel import map_in_threads
from ..common.progress import ProgressCallback, iterate_with_progress
from ..geometry.point_cloud import DEFAULT_MAX_POINT_COUNT, PointCloud, subsample_cloud
from ..geometry.sampling import sample_image
from .normal_maps import compute_normal_map
from .options import FusionOptions
from .views import DepthView

logger = logging.getLogger(__name__)


def fuse_depth_maps(
    views: Sequence[DepthView],
    report_progress: ProgressCallback,
    max_point_count: int = DEFAULT_MAX_POINT_COUNT,
    options: FusionOptions = FusionOptions(),
) -> PointCloud:
    def fuse_and_subsample_view(view_index: int) -> PointCloud:
        return subsample_cloud(_fuse_view(views, view_index, options), 2 * max_point_count // len(views) + 1)

    clouds = map_in_threads(fuse_and_subsample_view, range(len(views)))
    view_clouds = list(iterate_with_progress(clouds, len(views), report_progress))
    # Proportional quotas, rounded so that they sum to the point count exactly.
    offsets = np.cumsum([0, *map(len, view_clouds)])
    point_count = min(max_point_count, offsets[-1])
    quotas = np.diff(offsets * point_count // max(offsets[-1], 1))
    logger.info(
        "Fused %d views into %d points; keeping %d (limit %d)", len(views), offsets[-1], point_count, max_point_count
    )
    for view_index, quota in enumerate(quotas.tolist()):
        view_clouds[view_index] = subsample_cloud(view_clouds[view_index], quota)
    return PointCloud.concatenate(view_clouds)


def _fuse_view(views: Sequence[DepthView], view_index: int, options: FusionOptions) -> PointCloud:
    """The points of one view that pass the consistency check, at the mean depth of the consistent views."""
    view = views[view_index]
    is_valid = _compute_valid_mask(view.depth_map.depth, options)
    points = view.unproject_pixels(is_valid)
    footprints = view.depth_map.depth[is_valid] / np.float32(view.camera.intrinsics.focal_px[0])
    relative_error_sum, consistent_count, conflict_count = np.zeros((3, len(points)), np.float32)
    is_redundant = np.zeros(len(points), bool)
    neighbor_indices = _select_neighbors(views, view_index, points, options)
    for neighbor_index in neighbor_indices:
        neighbor = views[neighbor_index]
        depths, depth_ratios, pixels = _project_into_view(neighbor, points)
        is_consistent = np.abs(depth_ratios - 1) < options.max_depth_error_ratio
        relative_error_sum += is_consistent * (depth_ratios - 1)
        consistent_count += is_consistent

        # A silhouette can be off by a pixel, which must not count as a free-space violation.
        min_depth_map = _compute_local_min_depth(neighbor.depth_map.depth, window_px=5)
        min_depths = sample_image(min_depth_map, pixels, nearest=True)
        violates_free_space = (depth_ratios > 1) & (min_depths > (1 + options.max_depth_error_ratio) * depths)
        is_behind = depth_ratios < 1 - options.max_depth_error_ratio
        is_duplicate = is_behind & (depth_ratios > 1 - options.duplicate_depth_ratio)
        conflict_count += violates_free_space | is_duplicate

        # The view with the smaller pixel footprint contributes the point; the lower index wins a tie.
        neighbor_footprints = depths / np.float32(neighbor.camera.intrinsics.focal_px[0])
        is_smaller = np.less_equal if neighbor_index < view_index else np.less
        is_redundant |= is_consistent & is_smaller(neighbor_footprints, footprints)

    confidences = view.depth_map.confidence[is_valid].astype(np.float32)
    is_reliable_alone = np.zeros(len(points), bool)
    if view.filled_depth_confidence is not None:
        # Two views that filled a region from the same boundary are consistent even if both are wrong.
        conflict_count += (confidences <= view.filled_depth_confidence) & (len(neighbor_indices) > 1)
        is_reliable_alone = (confidences > options.min_single_view_confidence) & (conflict_count == 0)
    is_accepted = (consistent_count > conflict_count) | is_reliable_alone
    kept = np.flatnonzero(is_accepted & ~is_redundant)
    logger.debug(
        "View %d against views %s: %d valid pixels, %d pass the consistency check, %d of those are not redundant",
        view_index,
        neighbor_indices.tolist(),
        len(points),
        np.count_nonzero(is_accepted),
        len(kept),
    )

    offsets_from_camera = points[kept] - view.camera.center.astype(np.float32)
    mean_relative_error = relative_error_sum[kept] / (consistent_count[kept] + 1)
    pixel_indices = np.flatnonzero(is_valid)[kept]
    return PointCloud(
        positions=points[kept] + offsets_from_camera * mean_relative_error[:, None],
        colors=view.color.reshape(-1, 3)[pixel_indices],
        confidences=confidences[kept] * (0.5 + 0.5 * consistent_count[kept] / max(len(neighbor_indices), 1)),
        normals=compute_normal_map(view).reshape(-1, 3)[pixel_indices],
    )


def _compute_valid_mask(depth: FloatArray, options: FusionOptions) -> BoolArray:
    """The pixels that have a depth and are clear of depth discontinuities."""
    max_depth = cv2.dilate(depth, np.ones((3, 3), np.uint8))
    is_continuous = max_depth / (1 + options.flying_pixel_depth_ratio) < _compute_local_min_depth(depth, window_px=3)
    # Window matching fattens the foreground, so a wider band is removed on the near side of a discontinuity.
    background_depth = cv2.dilate(depth, np.ones((options.fattening_window_px, options.fattening_window_px), np.uint8))
    return (depth > 0) & is_continuous & (background_depth < (1 + options.fattening_depth_ratio) * depth)


def _compute_local_min_depth(depth: FloatArray, window_px: int) -> FloatArray:
    """A minimum filter that treats unknown depth (0) as infinite."""
    return cv2.erode(np.where(depth > 0, depth, np.float32(np.inf)), np.ones((window_px, window_px), np.uint8))


def _project_into_view(view: DepthView, points: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The depths of world `points` in `view`, its depth map over those depths (0 where unknown), and their pixels."""
    camera_points = view.camera.transform_to_camera(points)
    pixels = view.camera.intrinsics.project(camera_points)
    depths = np.maximum(camera_points[:, 2], np.float32(1e-9))
    is_visible = view.camera.intrinsics.is_visible(camera_points, pixels)
    return depths, sample_image(view.depth_map.depth, pixels, nearest=True) / depths * is_visible, pixels


def _select_neighbors(
    views: Sequence[DepthView], view_index: int, points: FloatArray, options: FusionOptions
) -> IntArray:
    """Indices of the nearby views in which most of a sample of `points` is unoccluded and has a depth to compare."""
    sample_points = points[:: len(points) // options.overlap_sample_count + 1]
    distances = norm(np.array([view.camera.center for view in views]) - views[view_index].camera.center)
    by_distance = np.argsort(distances)
    candidates = by_distance[by_distance != view_index][: options.neighbor_candidate_count]
    overlaps = np.zeros(len(candidates), int)
    for index, candidate in enumerate(candidates):
        _, depth_ratios, _ = _project_into_view(views[candidate], sample_points)
        overlaps[index] = (depth_ratios > 1 - options.duplicate_depth_ratio).sum()
    return candidates[np.argsort(-overlaps, kind="stable")[: options.neighbor_count]]
