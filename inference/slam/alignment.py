"""Batched Sim(3) alignment of 3D-3D correspondences, by Gauss-Newton with a Huber loss (IRLS)."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..common.arrays import BoolArray, FloatArray, norm
from ..networks.cuda_graph import CudaGraphFunction
from . import sim3
from .options import SlamOptions
from .residual_models import ResidualModel

_MAX_REDUCTION_CHUNK_SIZE = 256


class Correspondences(NamedTuple):
    source_points: Tensor  # (batch, 3, samples)
    target_points: Tensor  # (batch, 3, samples)
    weights: Tensor  # (batch, 1, samples)


class Sim3Aligner:
    """All poses are (batch, 4, 4), target_from_source."""

    def __init__(self, residual_model: ResidualModel, options: SlamOptions) -> None:
        self._options = options
        self._compute_eagerly = partial(_compute_normal_equations, residual_model, options.huber_threshold_sigmas)
        self._compute_with_cuda_graph = CudaGraphFunction(self._compute_eagerly)

    def linearize(self, poses: FloatArray, correspondences: Correspondences) -> FloatArray:
        """(batch, 8, 8): the weighted normal equations [[J'J, J'r], [r'J, r'r]]. The last element is the cost."""
        compute = self._compute_with_cuda_graph if len(poses) == 1 else self._compute_eagerly
        return compute(correspondences.source_points.new_tensor(poses), *correspondences).cpu().numpy().astype(float)

    def align_points(self, initial_poses: FloatArray, correspondences: Correspondences) -> tuple[FloatArray, BoolArray]:
        """Returns the optimised poses, and which of them are fully constrained and have a plausible scale."""
        poses = initial_poses
        cost = np.full(len(poses), np.inf)
        is_valid = np.ones(len(poses), bool)
        for _ in range(self._options.max_alignment_iterations):
            equations = self.linearize(poses, correspondences)
            hessians, gradients = equations[:, :-1, :-1], equations[:, :-1, -1:]
            is_valid &= np.isfinite(equations).all(axis=(1, 2))
            is_valid[is_valid] = _is_positive_definite(hessians[is_valid])
            steps = np.zeros((len(poses), sim3.TANGENT_SIZE))
            steps[is_valid] = -np.linalg.solve(hessians[is_valid], gradients[is_valid])[..., 0]
            steps = np.array([sim3.limit_step(step, self._options.max_step_rad) for step in steps])
            poses = sim3.from_tangent(steps) @ poses
            previous_cost, cost = cost, np.where(is_valid, equations[:, -1, -1], 0)
            has_small_step = norm(steps) < self._options.alignment_tolerance
            has_stable_cost = np.abs(previous_cost - cost) < self._options.alignment_tolerance * cost
            if (has_small_step | has_stable_cost).all():
                break
        has_plausible_scale = np.abs(np.log(sim3.get_scale(poses))) < np.log(self._options.max_scale_ratio)
        return poses, is_valid & has_plausible_scale


def compute_augmented_jacobian(
    residual_model: ResidualModel, poses: Tensor, source_points: Tensor, target_points: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns [J | r], (batch, 8, residuals, samples), and its validity mask, (batch, 1, samples).

    J is the Jacobian of the residuals r with respect to a left perturbation of `poses`.
    """
    points = torch.baddbmm(poses[:, :3, 3:], poses[:, :3, :3], source_points)
    generators = _get_generators(points.device, points.dtype)
    point_jacobian = (generators[:, :3] @ points + generators[:, 3:]).unflatten(1, (sim3.TANGENT_SIZE, 1, 3))
    projection_jacobian = residual_model.compute_jacobian(points)
    residuals = residual_model.project(points) - residual_model.project(target_points)
    jacobian = (projection_jacobian.wrt_point[:, None] * point_jacobian).sum(dim=3)
    return torch.cat([jacobian, residuals[:, None]], dim=1), projection_jacobian.is_valid


def _compute_normal_equations(
    residual_model: ResidualModel,
    huber_threshold: float,
    poses: Tensor,
    source_points: Tensor,
    target_points: Tensor,
    weights: Tensor,
) -> Tensor:
    """Runs under CUDA graph capture: it must not read tensor values on the host."""
    augmented, is_valid = compute_augmented_jacobian(residual_model, poses, source_points, target_points)
    sqrt_weights = (weights * is_valid).sqrt()
    weighted_errors = augmented[:, -1].abs() * sqrt_weights
    huber_weights = huber_threshold / weighted_errors.clamp(min=huber_threshold)
    augmented = augmented * (sqrt_weights * huber_weights.sqrt())[:, None]
    # Split-K reduction: a single 8 x samples x 8 product would occupy only one multiprocessor of a GPU.
    chunk_size = np.gcd(augmented.shape[3], _MAX_REDUCTION_CHUNK_SIZE)
    chunks = augmented.transpose(1, 2).unflatten(3, (-1, chunk_size)).transpose(2, 3)
    return (chunks @ chunks.mT).sum(dim=(1, 2))


def _is_positive_definite(matrices: FloatArray) -> BoolArray:
    return (torch.linalg.cholesky_ex(torch.from_numpy(matrices)).info == 0).numpy()


@cache
def _get_generators(device: torch.device, dtype: torch.dtype) -> Tensor:
    """(7 * 3, 4): the stacked generators of sim(3). Applied to a homogeneous point p, they give [I, -[p]x, p]."""
    axes = np.eye(3)
    generators = np.zeros((sim3.TANGENT_SIZE, 3, 4))
    generators[:3, :, 3] = axes
    generators[3:6, :, :3] = np.cross(axes[:, None], axes[None]).swapaxes(1, 2)
    generators[6, :, :3] = axes
    return torch.tensor(generators.reshape(-1, 4), device=device, dtype=dtype)
