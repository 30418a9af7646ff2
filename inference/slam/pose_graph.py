"""Sim(3) pose-graph optimisation of the keyframes by Gauss-Newton, over each edge's point matches in both directions.

An edge's cost depends only on the relative pose of its keyframes. Its normal equations are therefore cached, and its
points are uploaded to the device again only when the relative pose or one of the two pointmaps has changed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve

from ..common.arrays import BoolArray, FloatArray, IntArray, dot
from . import sim3
from .alignment import Correspondences, Sim3Aligner
from .keyframes import Keyframe
from .options import SlamOptions

_EDGE_BATCH_SIZE = 16


@dataclass
class Edge:
    """Matches of the target keyframe's sample pixels in the source keyframe."""

    source_index: int
    target_index: int
    source_pixel_indices: IntArray  # (samples,)
    weights: FloatArray  # (samples,)
    target_from_source: FloatArray
    """The linearisation point of `normal_equations`."""
    normal_equations: FloatArray = field(default_factory=lambda: np.zeros((sim3.TANGENT_SIZE + 1,) * 2))


class PoseGraph:
    def __init__(
        self,
        keyframes: Sequence[Keyframe],
        sample_indices: IntArray,
        aligner: Sim3Aligner,
        device: torch.device,
        options: SlamOptions,
    ) -> None:
        self._keyframes = keyframes
        self._sample_indices = sample_indices
        self._aligner = aligner
        self._device = device
        self._options = options
        self._edges: list[Edge] = []

    def align_edges_in_place(self, edges: Sequence[Edge]) -> BoolArray:
        """Optimises each edge's relative pose on its matches alone, independent of drift. Returns which are valid."""
        poses, is_valid = self._aligner.align_points(_stack_poses(edges), self._upload_correspondences(edges))
        for edge, pose in zip(edges, poses, strict=True):
            edge.target_from_source = pose
        return is_valid

    def add_edges(self, edges: Sequence[Edge]) -> None:
        self._update_normal_equations(edges)
        self._edges += edges

    def relinearize_keyframe(self, keyframe_index: int) -> None:
        """Must be called after the keyframe's pointmap has changed."""
        edges = [edge for edge in self._edges if keyframe_index in (edge.source_index, edge.target_index)]
        self._update_normal_equations(edges)

    def optimize_poses_in_place(self, first_free_index: int) -> None:
        """Updates the keyframes' poses. Those before `first_free_index` are held constant."""
        edges = [edge for edge in self._edges if max(edge.source_index, edge.target_index) >= first_free_index]
        if not edges:
            return
        endpoints = np.array([(edge.source_index, edge.target_index) for edge in edges])
        poses = np.array([keyframe.world_from_camera for keyframe in self._keyframes])
        free_count = len(poses) - first_free_index
        has_converged = False
        for _ in range(self._options.max_pose_graph_iterations):
            relative_poses = np.linalg.inv(poses[endpoints[:, 1]]) @ poses[endpoints[:, 0]]
            # Relinearise only after convergence: robust weights computed across an open loop would suppress its edge.
            if has_converged and not self._relinearize_stale_edges(edges, relative_poses):
                break
            steps = _solve_step(edges, relative_poses, endpoints - first_free_index, free_count)
            steps = sim3.limit_step(steps, self._options.max_step_rad)
            poses[first_free_index:] = poses[first_free_index:] @ sim3.from_tangent(steps)
            has_converged = np.abs(steps[:, 3:]).max() < self._options.pose_graph_tolerance
        for keyframe, pose in zip(self._keyframes[first_free_index:], poses[first_free_index:], strict=True):
            keyframe.world_from_camera = pose

    def _relinearize_stale_edges(self, edges: Sequence[Edge], relative_poses: FloatArray) -> bool:
        """Returns whether any edge was too far from its linearisation point."""
        offsets = _compute_linearization_offsets(edges, relative_poses)
        hessians = _stack_normal_equations(edges)[:, :-1, :-1]
        mean_squared_change = dot(offsets, (hessians @ offsets[..., None])[..., 0]) / len(self._sample_indices)
        stale_indices = np.flatnonzero(mean_squared_change > self._options.relinearization_threshold).tolist()
        for index in stale_indices:
            edges[index].target_from_source = relative_poses[index]
        self._update_normal_equations([edges[index] for index in stale_indices])
        return len(stale_indices) > 0

    def _update_normal_equations(self, edges: Sequence[Edge]) -> None:
        for start in range(0, len(edges), _EDGE_BATCH_SIZE):
            batch = edges[start : start + _EDGE_BATCH_SIZE]
            batch_equations = self._aligner.linearize(_stack_poses(batch), self._upload_correspondences(batch))
            for edge, equations in zip(batch, batch_equations, strict=True):
                edge.normal_equations = equations

    def _upload_correspondences(self, edges: Sequence[Edge]) -> Correspondences:
        # One transfer for the source points (3 rows), the target points (3 rows) and the weights (1 row).
        packed = np.empty((len(edges), 7, len(self._sample_indices)), np.float32)
        for rows, edge in zip(packed, edges, strict=True):
            rows[:3] = self._keyframes[edge.source_index].get_points(edge.source_pixel_indices).T
            rows[3:6] = self._keyframes[edge.target_index].get_points(self._sample_indices).T
            rows[6] = edge.weights
        return Correspondences(*torch.from_numpy(packed).to(self._device).split(3, dim=1))


def compute_edge_jacobians(relative_poses: FloatArray) -> FloatArray:
    """(edges, 7, 14): the left perturbation of each relative pose by the right perturbations of source and target."""
    wrt_target = np.tile(-np.eye(sim3.TANGENT_SIZE), (len(relative_poses), 1, 1))
    return np.concatenate([sim3.compute_adjoint(relative_poses), wrt_target], axis=2)


def _stack_poses(edges: Sequence[Edge]) -> FloatArray:
    return np.array([edge.target_from_source for edge in edges])


def _stack_normal_equations(edges: Sequence[Edge]) -> FloatArray:
    return np.array([edge.normal_equations for edge in edges])


def _compute_linearization_offsets(edges: Sequence[Edge], relative_poses: FloatArray) -> FloatArray:
    """(edges, 7): the left perturbation from each edge's linearisation point to its current relative pose."""
    return sim3.to_tangent(relative_poses @ np.linalg.inv(_stack_poses(edges)))


def _solve_step(edges: Sequence[Edge], relative_poses: FloatArray, endpoints: IntArray, free_count: int) -> FloatArray:
    """(free_count, 7): the Gauss-Newton step. `endpoints` counts from the first free keyframe; negative is constant."""
    offsets = _compute_linearization_offsets(edges, relative_poses)
    equations = _stack_normal_equations(edges)
    jacobians = compute_edge_jacobians(relative_poses)
    edge_hessians = equations[:, :-1, :-1]
    gradient_blocks = (jacobians.mT @ (equations[:, :-1, -1:] + edge_hessians @ offsets[..., None]))[..., 0]
    hessian_blocks = jacobians.mT @ edge_hessians @ jacobians

    parameter_count = free_count * sim3.TANGENT_SIZE
    block_starts = endpoints[..., None] * sim3.TANGENT_SIZE
    parameter_indices = (block_starts + np.arange(sim3.TANGENT_SIZE)).reshape(len(edges), -1)
    rows, columns = np.broadcast_arrays(parameter_indices[:, :, None], parameter_indices[:, None])
    is_free_entry = (rows >= 0) & (columns >= 0)
    hessian = sparse.csc_array(
        (hessian_blocks[is_free_entry], (rows[is_free_entry], columns[is_free_entry])),
        shape=(parameter_count, parameter_count),
    )
    is_free = parameter_indices >= 0
    gradient = np.bincount(parameter_indices[is_free], weights=gradient_blocks[is_free], minlength=parameter_count)
    return -spsolve(hessian, gradient, permc_spec="MMD_AT_PLUS_A").reshape(free_count, sim3.TANGENT_SIZE)
