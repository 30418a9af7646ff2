"""Iterative projective matching of two pointmaps with descriptor refinement, as in MASt3R-SLAM.

A regular grid of the second view's pixels is matched in the first view. Pixel indices are flat and row-major.
`match_pointmaps` runs under CUDA graph capture: it must not read tensor values on the host.
"""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .options import SlamOptions


class Matches(NamedTuple):
    pixel_indices: Tensor  # (samples,) in the first view
    weights: Tensor  # (samples,) the match confidence, or 0 for a rejected match
    ratios: Tensor
    """(2,): the ratio of accepted samples, and the matched ratio of the first view. NaN if an input is not finite."""


class _SampleGrid(NamedTuple):
    indices: Tensor  # (samples,)
    stride_px: int
    max_xy: Tensor  # (2, 1) the last pixel of the image
    window_offsets: Tensor  # (2, 1, offsets)


def get_sample_indices(height: int, width: int, device: torch.device, options: SlamOptions) -> Tensor:
    return _get_sample_grid(height, width, device, options).indices


def match_pointmaps(
    points: Tensor, descriptors: Tensor, descriptor_confidence: Tensor, initial_indices: Tensor, options: SlamOptions
) -> Matches:
    """The first three are fields of a PairPrediction. `initial_indices` has a first-view pixel for each sample."""
    _, height, width, _ = points.shape
    grid = _get_sample_grid(height, width, points.device, options)
    query_points = points[1].flatten(0, 1)[grid.indices]
    initial_xy = torch.stack([initial_indices % width, initial_indices // width]).float()
    xy, squared_ray_errors = _match_rays(points[0], query_points, initial_xy, grid, options)
    xy = xy.nan_to_num(0).round().long()
    matched_points = points[0].flatten(0, 1)[xy[1] * width + xy[0]]
    distances = torch.linalg.vector_norm(matched_points - query_points, dim=1)
    query_ranges = torch.linalg.vector_norm(query_points, dim=1)
    max_distances = (options.max_match_distance_ratio * query_ranges).clamp(min=options.max_match_distance_m)
    is_valid = (squared_ray_errors < options.max_squared_ray_error) & (distances < max_distances)

    query_descriptors = descriptors[1].flatten(0, 1)[grid.indices]
    x, y = _refine_with_descriptors(descriptors[0], query_descriptors, xy, grid, options)
    pixel_indices = y * width + x
    pixel_confidence = descriptor_confidence.flatten(1)
    match_confidence = (pixel_confidence[0, pixel_indices] * pixel_confidence[1, grid.indices]).sqrt()
    is_accepted = is_valid & (match_confidence > options.min_match_confidence)

    cell_indices = y // grid.stride_px * (width // grid.stride_px) + x // grid.stride_px
    cell_indices = cell_indices.clamp(max=len(pixel_indices) - 1)
    is_cell_matched = torch.zeros_like(match_confidence).scatter_add_(0, cell_indices, is_valid.float()) > 0
    # Propagates non-finite network output to the caller without an additional host synchronisation.
    zero_or_nan = 0 * (points.sum() + match_confidence.sum())
    ratios = torch.stack([is_accepted, is_cell_matched]).float().mean(dim=1) + zero_or_nan
    return Matches(pixel_indices, match_confidence * is_accepted, ratios)


def _match_rays(
    pointmap: Tensor, query_points: Tensor, xy: Tensor, grid: _SampleGrid, options: SlamOptions
) -> tuple[Tensor, Tensor]:
    """Per-sample Levenberg-Marquardt from `xy` (2, samples) to the pixel whose ray passes through the query point.

    Returns the pixels and their squared ray errors.
    """
    rays = functional.normalize(pointmap, dim=-1).permute(2, 0, 1)
    padded_rays = functional.pad(rays, (1, 1, 1, 1), mode="reflect")
    x_gradient = _compute_scharr_gradient(padded_rays)
    y_gradient = _compute_scharr_gradient(padded_rays.mT).mT
    rays_and_gradients = torch.stack([rays, x_gradient, y_gradient], dim=1).flatten(0, 1)[None]
    query_rays = functional.normalize(query_points, dim=1).T
    grid_sample_scale = 2 / grid.max_xy
    max_interior_xy = grid.max_xy - 1

    def compute_gram_matrix(pixels: Tensor) -> Tensor:
        """(9, samples): the flattened 3x3 Gram matrix of the ray residual and its derivatives by x and y."""
        coordinates = (pixels * grid_sample_scale - 1).T[None, None]
        values = functional.grid_sample(rays_and_gradients, coordinates, align_corners=True).view(3, 3, -1)
        values[:, 0].div_(torch.linalg.vector_norm(values[:, 0], dim=0)).sub_(query_rays)
        return (values[:, :, None] * values[:, None]).sum(dim=0).flatten(0, 1)

    gram = compute_gram_matrix(xy)
    damping = torch.full_like(xy[0], options.ray_search_initial_damping)
    for _ in range(options.ray_search_iteration_count):
        # Cramer's rule for the damped 2x2 normal equations.
        gradient = gram[1:3]
        diagonal = gram[4::4] + damping
        off_diagonal = gram[5]
        numerator = (diagonal.flip(0) * gradient).addcmul_(off_diagonal, gradient.flip(0), value=-1)
        negative_determinant = (off_diagonal * off_diagonal).addcmul_(diagonal[0], diagonal[1], value=-1)
        candidate_xy = xy.addcdiv(numerator, negative_determinant)
        candidate_xy = candidate_xy.nan_to_num_(1).clamp_(min=1).clamp_(max=max_interior_xy)
        candidate_gram = compute_gram_matrix(candidate_xy)
        has_lower_cost = candidate_gram[0] < gram[0]
        xy = candidate_xy.where(has_lower_cost, xy)
        gram = candidate_gram.where(has_lower_cost, gram)
        damping = (0.1 * damping).where(has_lower_cost, 10 * damping)
    return xy, gram[0]


def _compute_scharr_gradient(padded: Tensor) -> Tensor:
    """Along the last axis. Not a convolution, which a GPU would round to TF32, an error of 0.2 px."""
    differences = padded[..., 2:] - padded[..., :-2]
    return (differences[:, 2:] + differences[:, :-2]).lerp_(differences[:, 1:-1], 10 / 13).mul_(13 / 32)


def _refine_with_descriptors(
    descriptor_map: Tensor, query_descriptors: Tensor, xy: Tensor, grid: _SampleGrid, options: SlamOptions
) -> Tensor:
    """Coarse-to-fine nearest-neighbour search in dilated windows around `xy` (2, samples)."""
    height, width, _ = descriptor_map.shape
    descriptors = descriptor_map.flatten(0, 1)
    max_dilation = max(round(max(height, width) / options.long_side_per_dilation_px), 1)
    for dilation in range(max_dilation, 0, -1):
        candidates = xy[..., None].add(grid.window_offsets, alpha=dilation)
        candidates = candidates.clamp_(min=0).clamp_(max=grid.max_xy[..., None])
        candidate_indices = candidates[0].add(candidates[1], alpha=width)
        # L2 distance rather than the dot product: half precision cannot resolve dot products near 1.
        differences = functional.embedding(candidate_indices, descriptors).sub_(query_descriptors[:, None])
        nearest = torch.linalg.vector_norm(differences, dim=2, dtype=torch.float32).argmin(dim=1)
        xy = candidates.gather(2, nearest[None, :, None].expand(2, -1, -1))[..., 0]
    return xy


@cache
def _get_sample_grid(height: int, width: int, device: torch.device, options: SlamOptions) -> _SampleGrid:
    """Cached, because the upload to the device is not permitted during CUDA graph capture."""
    stride_px = max(max(height, width) // options.long_side_sample_count, options.min_sample_stride_px)
    rows, columns = (torch.arange(side // stride_px) * stride_px + stride_px // 2 for side in (height, width))
    offsets = torch.arange(-options.descriptor_window_radius_px, options.descriptor_window_radius_px + 1)
    return _SampleGrid(
        indices=(rows[:, None] * width + columns).flatten().to(device),
        stride_px=stride_px,
        max_xy=torch.tensor([[width - 1], [height - 1]], device=device),
        window_offsets=torch.cartesian_prod(offsets, offsets).T[:, None].to(device),
    )
