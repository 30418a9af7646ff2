"""Coarse depth by a fronto-parallel plane sweep with a ZNCC cost and semi-global matching (SGM, Hirschmüller 2008).

In weakly textured regions, the costs that SGM aggregates from neighbouring pixels determine the depth.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..common.arrays import BoolArray, FloatArray
from .options import DepthOptions
from .stereo_image import StereoImage


@dataclass(frozen=True)
class PlaneSweepResult:
    inverse_depth: FloatArray
    is_matched: BoolArray
    """Where the matching cost alone, without aggregation or prior, supports `inverse_depth`."""
    inverse_depth_step: float
    """The spacing of the planes."""


def sweep_planes(
    reference: StereoImage,
    sources: Sequence[StereoImage],
    prior_inverse_depth: FloatArray,
    max_inverse_depth: float,
    options: DepthOptions,
) -> PlaneSweepResult:
    """The images are already downscaled. `prior_inverse_depth` (height, width) breaks ties."""
    step = max_inverse_depth / (options.sweep_plane_count - 1)
    gray = reference.gray.astype(np.float32)
    source_costs = [_compute_cost_volume(reference, source.undistort(), step, options) for source in sources]
    # Consecutive sources lie on opposite sides. The lower cost weighs more, because the other source may be occluded.
    pair_costs = [
        (np.minimum(first, second) * 1.5 + np.maximum(first, second) * 0.5) / 2
        for first, second in zip(source_costs[::2], source_costs[1::2] + source_costs[-1:], strict=False)
    ]
    matching_cost = sum(pair_costs[1:], pair_costs[0]) / np.float32(len(pair_costs))

    plane_indices = np.arange(options.sweep_plane_count, dtype=np.float32)[:, None, None]
    prior_plane = prior_inverse_depth / np.float32(step)
    prior_slope = np.float32(options.sweep_prior_cost / options.sweep_prior_plane_count)
    cost = (
        matching_cost + np.minimum(np.abs(plane_indices - prior_plane), options.sweep_prior_plane_count) * prior_slope
    )
    aggregated_cost = _aggregate_costs(cost.transpose(1, 0, 2), gray, options).transpose(1, 0, 2)
    aggregated_cost += _aggregate_costs(cost.transpose(2, 0, 1), gray.T, options).transpose(1, 2, 0)

    # A parabola through the minimum and its neighbours interpolates between planes.
    best_plane = np.clip(aggregated_cost.argmin(axis=0), 1, options.sweep_plane_count - 2)[None]
    before, minimum, after = (np.take_along_axis(aggregated_cost, best_plane + offset, 0)[0] for offset in (-1, 0, 1))
    plane = best_plane[0] + np.clip((before - after) / np.maximum(2 * (before - 2 * minimum + after), 1e-6), -1, 1)
    best_cost = np.take_along_axis(matching_cost, best_plane, 0)[0]
    cost_margin = matching_cost.mean(axis=0) - best_cost
    is_matched = (best_cost < options.sweep_max_match_cost) & (cost_margin > options.sweep_min_cost_margin)
    return PlaneSweepResult(cv2.medianBlur((plane * step).astype(np.float32), 3), is_matched, step)


def _compute_cost_volume(
    reference: StereoImage, source: StereoImage, inverse_depth_step: float, options: DepthOptions
) -> FloatArray:
    """1 - ZNCC, at most 1, as (planes, height, width). `source` has no distortion."""
    intrinsics = source.camera.intrinsics
    width, height = intrinsics.size
    fx, fy = intrinsics.focal_px
    cx, cy = intrinsics.principal_point_px - 0.5
    camera_matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], np.float32)
    rays, center = source.transform_rays_from(reference)
    # Homogeneous source pixels on the plane at infinity, and their increment per plane.
    x, y, z = cv2.split(cv2.transform(rays, camera_matrix))
    dx, dy, dz = (camera_matrix @ center * inverse_depth_step).tolist()

    window = (options.sweep_window_px, options.sweep_window_px)
    source_gray = source.gray.astype(np.float32) - 128
    gray = reference.gray.astype(np.float32) - 128
    mean = cv2.blur(gray, window)
    variance = cv2.blur(gray * gray, window) - mean * mean + options.sweep_noise_variance
    costs = np.empty((options.sweep_plane_count, *gray.shape), np.float32)
    for plane_index, cost in enumerate(costs):
        w = np.maximum(z + plane_index * dz, 1e-6)
        u = (x + plane_index * dx) / w
        v = (y + plane_index * dy) / w
        warped = cv2.remap(source_gray, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        warped_mean = cv2.blur(warped, window)
        warped_variance = cv2.blur(warped * warped, window) - warped_mean * warped_mean + options.sweep_noise_variance
        covariance = cv2.blur(gray * warped, window) - mean * warped_mean
        np.minimum(1 - covariance / np.sqrt(variance * warped_variance), 1, out=cost)
        cost[(u < 0) | (v < 0) | (u > width - 1) | (v > height - 1)] = options.sweep_out_of_view_cost
    return costs


def _aggregate_costs(costs: FloatArray, gray: FloatArray, options: DepthOptions) -> FloatArray:
    """Sums the SGM path costs in both directions along the first axis of `costs` (rows, planes, columns)."""
    costs = np.ascontiguousarray(costs)
    aggregated = np.zeros(costs.shape, np.float32)
    step_penalty = np.float32(options.sgm_step_penalty)
    jump_penalties = options.sgm_jump_penalty / (1 + np.abs(np.diff(gray, axis=0)) / options.sgm_edge_gray_levels)
    for direction in (np.s_[:], np.s_[::-1]):
        path_cost = costs[direction][0].copy()
        aggregated[direction][0] += path_cost
        rows = zip(costs[direction][1:], aggregated[direction][1:], jump_penalties[direction], strict=True)
        for row_cost, row_total, jump_penalty in rows:
            path_cost -= path_cost.min(axis=0)
            cost_after_step = path_cost + step_penalty
            np.minimum(path_cost, jump_penalty, out=path_cost)
            np.minimum(path_cost[1:], cost_after_step[:-1], out=path_cost[1:])
            np.minimum(path_cost[:-1], cost_after_step[1:], out=path_cost[:-1])
            path_cost += row_cost
            row_total += path_cost
    return aggregated
