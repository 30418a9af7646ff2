"""Aligns network depth to the triangulated tracks, so that the cloud is consistent with the cameras.

A network's depth error varies smoothly over the image. The correction is a bilinear grid of log scale factors, fitted
by iteratively reweighted least squares (IRLS) with a Cauchy loss and a smoothness regulariser.
"""

import cv2
import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..geometry.sampling import get_image_size
from ..reconstruction.estimate import DepthMap
from .options import DepthOptions


def align_depth_to_tracks(
    depth_map: DepthMap,
    plate_size: IntArray,
    track_pixels: FloatArray,
    track_depths: FloatArray,
    global_scale: float,
    options: DepthOptions,
) -> DepthMap:
    """`track_pixels` (N, 2) are at `plate_size`. Without tracks, the correction is `global_scale`."""
    node_count = options.alignment_node_count
    network_depths = depth_map.sample_depth(track_pixels, plate_size)
    is_valid = network_depths > 0
    log_ratios = np.log(track_depths[is_valid] / network_depths[is_valid] / global_scale)
    basis_x = _compute_linear_basis(track_pixels[is_valid, 0] / plate_size[0], node_count)
    basis_y = _compute_linear_basis(track_pixels[is_valid, 1] / plate_size[1], node_count)
    basis = (basis_y[:, :, None] * basis_x[:, None]).reshape(len(log_ratios), node_count**2)
    regularizer = _build_regularizer(options)
    nodes = np.full(node_count**2, np.median(log_ratios) if len(log_ratios) else 0.0)
    for _ in range(options.alignment_iteration_count):
        weighted_basis = basis.T / (1 + ((basis @ nodes - log_ratios) / options.alignment_log_depth_sigma) ** 2)
        nodes = np.linalg.solve(weighted_basis @ basis + regularizer, weighted_basis @ log_ratios)

    width, height = get_image_size(depth_map.depth)
    row_basis = _compute_linear_basis((np.arange(height) + 0.5) / height, node_count)
    column_basis = _compute_linear_basis((np.arange(width) + 0.5) / width, node_count)
    log_correction = row_basis @ nodes.reshape(node_count, node_count) @ column_basis.T
    correction = (global_scale * np.exp(log_correction)).astype(np.float32)
    return DepthMap(cv2.medianBlur(depth_map.depth.astype(np.float32), 3) * correction, depth_map.confidence)


def _compute_linear_basis(coordinates: FloatArray, node_count: int) -> FloatArray:
    """Linear interpolation weights (N, node_count) for `coordinates` in [0, 1]."""
    return np.maximum(1 - np.abs(coordinates[:, None] * (node_count - 1) - np.arange(node_count)), 0)


def _build_regularizer(options: DepthOptions) -> FloatArray:
    """Penalises curvature, and weakly slope and offset, which bounds the correction where there are no tracks."""
    identity = np.eye(options.alignment_node_count)
    slope = np.diff(identity, axis=0)
    curvature = np.diff(identity, 2, axis=0)
    per_axis = (
        options.alignment_curvature_weight * curvature.T @ curvature + options.alignment_slope_weight * slope.T @ slope
    )
    smoothness = np.kron(per_axis, identity) + np.kron(identity, per_axis)
    return smoothness + options.alignment_offset_weight * np.eye(len(smoothness))
