"""Sim(3) alignment and its residual models, on seeded random geometry."""

import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian

from setsolve.inference.slam import sim3
from setsolve.inference.slam.alignment import Correspondences, Sim3Aligner, compute_augmented_jacobian
from setsolve.inference.slam.options import SlamOptions
from setsolve.inference.slam.residual_models import PixelResidualModel, RayResidualModel
from support.slam_geometry import compute_sim3_exponential, sample_points

RESIDUAL_MODEL_FACTORIES = {
    "rays": RayResidualModel,
    "pixels": lambda device: PixelResidualModel(
        focal_px=100.0, height=400, width=400, device=device, options=SlamOptions()
    ),
}


@pytest.mark.parametrize("model_name", RESIDUAL_MODEL_FACTORIES)
@pytest.mark.parametrize("seed", range(3))
def test_residual_jacobian_matches_autograd(model_name, seed):
    rng = np.random.default_rng(seed)
    residual_model = RESIDUAL_MODEL_FACTORIES[model_name](torch.device("cpu"))
    pose = torch.from_numpy(sim3.from_tangent(rng.normal(0, 0.1, 7)))
    source_points = torch.from_numpy(sample_points(rng, 5).T[None])
    target_points = torch.from_numpy(sample_points(rng, 5).T[None])

    def compute_residuals(perturbation):
        perturbed_pose = compute_sim3_exponential(perturbation) @ pose
        augmented, _ = compute_augmented_jacobian(residual_model, perturbed_pose[None], source_points, target_points)
        return augmented[0, -1]

    augmented, is_valid = compute_augmented_jacobian(residual_model, pose[None], source_points, target_points)
    assert is_valid.all()
    expected = jacobian(compute_residuals, torch.zeros(7, dtype=torch.float64))
    torch.testing.assert_close(augmented[0, :-1].permute(1, 2, 0), expected)


@pytest.mark.parametrize("model_name", RESIDUAL_MODEL_FACTORIES)
def test_alignment_recovers_poses_despite_outliers_and_flags_unconstrained_poses(model_name, fp32_backend):
    device = fp32_backend.device
    rng = np.random.default_rng(0)
    expected_poses = sim3.from_tangent(rng.normal(0, 0.1, (3, 7)))
    source_points = sample_points(rng, 400)
    target_points = np.array([sim3.transform_points(pose, source_points) for pose in expected_poses])
    target_points[:, :40] = target_points[:, 40:80]
    weights = np.array([4.0, 4, 0])[:, None, None] * np.ones(400)
    arrays = np.tile(source_points.T, (3, 1, 1)), target_points.mT, weights
    correspondences = Correspondences(*(torch.tensor(array, dtype=torch.float32, device=device) for array in arrays))
    aligner = Sim3Aligner(RESIDUAL_MODEL_FACTORIES[model_name](device), SlamOptions())
    poses, is_valid = aligner.align_points(np.tile(np.eye(4), (3, 1, 1)), correspondences)
    assert is_valid.tolist() == [True, True, False]
    np.testing.assert_allclose(poses[:2], expected_poses[:2], atol=0.02)
