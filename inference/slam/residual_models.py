"""Residual models for 3D-3D correspondences. Points are (..., 3, samples), in a keyframe's camera coordinates.

`project` and `compute_jacobian` run under CUDA graph capture: they must not read tensor values on the host.
"""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from .options import SlamOptions

_MIN_DEPTH = 1e-6


class ProjectionJacobian(NamedTuple):
    wrt_point: Tensor  # (..., residuals, 3, samples)
    is_valid: Tensor  # (..., 1, samples)


class ResidualModel(Protocol):
    """The residual of a correspondence is the difference between its two points' projections."""

    def project(self, points: Tensor) -> Tensor:
        """(..., residuals, samples), whitened: in standard deviations."""

    def compute_jacobian(self, points: Tensor) -> ProjectionJacobian: ...

    def constrain_pointmap(self, pointmap: Tensor) -> Tensor:
        """Imposes the known intrinsics, if any, on a (height, width, 3) pointmap in its view's camera coordinates."""


class RayResidualModel:
    """For unknown intrinsics: the unit ray, which the network predicts well, and the log distance at a low weight."""

    def __init__(self, device: torch.device, options: SlamOptions = SlamOptions()) -> None:
        self._options = options
        self._identity = torch.eye(3, device=device)[..., None]

    def project(self, points: Tensor) -> Tensor:
        distances = _compute_distances(points)
        whitened_rays = points / (distances * self._options.ray_sigma_rad)
        return torch.cat([whitened_rays, distances.log() / self._options.log_depth_sigma], dim=-2)

    def compute_jacobian(self, points: Tensor) -> ProjectionJacobian:
        distances = _compute_distances(points)
        rays = (points / distances).unsqueeze(-3)
        tangent_projector = self._identity - rays * rays.transpose(-2, -3)
        ray_jacobian = tangent_projector / (distances * self._options.ray_sigma_rad).unsqueeze(-3)
        distance_jacobian = rays / (distances * self._options.log_depth_sigma).unsqueeze(-3)
        return ProjectionJacobian(torch.cat([ray_jacobian, distance_jacobian], dim=-3), distances > _MIN_DEPTH)

    def constrain_pointmap(self, pointmap: Tensor) -> Tensor:
        return pointmap


class PixelResidualModel:
    """For a known focal length and a centred principal point: the pixel, and the log depth at a low weight."""

    def __init__(self, focal_px: float, height: int, width: int, device: torch.device, options: SlamOptions) -> None:
        self._options = options
        self._whitened_focal = focal_px / options.pixel_sigma_px
        self._identity = torch.eye(3, device=device)[..., None]
        half_size_px = torch.tensor([[width], [height]], device=device) / 2
        self._max_normalized_xy = (half_size_px + options.image_margin_px) / focal_px
        x, y = ((torch.arange(side, device=device) + (1 - side) / 2) / focal_px for side in (width, height))
        self._pixel_rays = torch.stack(torch.broadcast_tensors(x, y[:, None], x.new_ones(())), dim=-1)

    def project(self, points: Tensor) -> Tensor:
        depth = points[..., 2:, :].clamp(min=_MIN_DEPTH)
        whitened_pixels = self._whitened_focal * points[..., :2, :] / depth
        return torch.cat([whitened_pixels, depth.log() / self._options.log_depth_sigma], dim=-2)

    def compute_jacobian(self, points: Tensor) -> ProjectionJacobian:
        depth = points[..., 2:, :].clamp(min=_MIN_DEPTH)
        normalized_xy = points[..., :2, :] / depth
        inverse_depth = 1 / depth.unsqueeze(-3)
        xy_axes, z_axis = self._identity[:2], self._identity[2:]
        pixel_jacobian = (xy_axes - normalized_xy.unsqueeze(-2) * z_axis) * (self._whitened_focal * inverse_depth)
        depth_jacobian = z_axis * inverse_depth / self._options.log_depth_sigma
        is_in_image = (normalized_xy.abs() < self._max_normalized_xy).all(dim=-2, keepdim=True)
        is_valid = (depth > _MIN_DEPTH) & is_in_image
        return ProjectionJacobian(torch.cat([pixel_jacobian, depth_jacobian], dim=-3), is_valid)

    def constrain_pointmap(self, pointmap: Tensor) -> Tensor:
        return self._pixel_rays * pointmap[..., 2:]


def _compute_distances(points: Tensor) -> Tensor:
    return torch.linalg.vector_norm(points, dim=-2, keepdim=True).clamp(min=_MIN_DEPTH)
