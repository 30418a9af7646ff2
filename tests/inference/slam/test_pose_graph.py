"""Pose-graph optimisation, on seeded random geometry."""

import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian

from setsolve.inference.slam import sim3
from setsolve.inference.slam.alignment import Sim3Aligner
from setsolve.inference.slam.keyframes import Keyframe
from setsolve.inference.slam.options import SlamOptions
from setsolve.inference.slam.pose_graph import Edge, PoseGraph, compute_edge_jacobians
from setsolve.inference.slam.residual_models import RayResidualModel
from support.slam_geometry import compute_sim3_exponential, sample_points

CPU = torch.device("cpu")


@pytest.mark.parametrize("seed", range(3))
def test_edge_jacobian_matches_autograd(seed):
    tangents = np.random.default_rng(seed).normal(0, 0.7, (2, 7))
    world_from_source, world_from_target = torch.from_numpy(sim3.from_tangent(tangents))
    target_from_source = world_from_target.inverse() @ world_from_source

    def compute_left_perturbation(right_perturbations):
        perturbed_source = world_from_source @ compute_sim3_exponential(right_perturbations[:7])
        perturbed_target = world_from_target @ compute_sim3_exponential(right_perturbations[7:])
        delta = perturbed_target.inverse() @ perturbed_source @ target_from_source.inverse()
        return torch.stack([*delta[:3, 3], delta[2, 1], delta[0, 2], delta[1, 0], delta[0, 0]])

    expected = jacobian(compute_left_perturbation, torch.zeros(14, dtype=torch.float64))
    np.testing.assert_allclose(compute_edge_jacobians(target_from_source.numpy()[None])[0], expected, atol=1e-9)


def test_optimization_removes_the_drift_of_a_closed_loop():
    rng = np.random.default_rng(0)
    keyframe_count = 8
    world_points = sample_points(rng, 256)
    true_poses = sim3.from_tangent(rng.normal(0, 0.1, (keyframe_count, 7)))
    drifted_poses = sim3.from_tangent(np.arange(keyframe_count)[:, None] * rng.normal(0, 0.04, 7)) @ true_poses
    keyframes = []
    for true_pose, drifted_pose in zip(true_poses, drifted_poses, strict=True):
        points = sim3.transform_points(np.linalg.inv(true_pose), world_points).reshape(16, 16, 3)
        keyframes.append(Keyframe(0, None, None, world_from_camera=drifted_pose, points=points, confidence=None))
    pixel_indices = np.arange(256)
    edges = []
    for source_index in range(keyframe_count):
        for target_index in ((source_index + 1) % keyframe_count, (source_index - 1) % keyframe_count):
            target_from_source = np.linalg.inv(drifted_poses[target_index]) @ drifted_poses[source_index]
            edges.append(Edge(source_index, target_index, pixel_indices, np.full(256, 3.0), target_from_source))

    options = SlamOptions()
    graph = PoseGraph(keyframes, pixel_indices, Sim3Aligner(RayResidualModel(CPU, options), options), CPU, options)
    assert graph.align_edges_in_place(edges).all()
    graph.add_edges(edges)
    graph.optimize_poses_in_place(first_free_index=1)
    np.testing.assert_allclose([keyframe.world_from_camera for keyframe in keyframes], true_poses, atol=1e-3)
