"""RANSAC estimators over PoseLib's minimal solvers.

Rays (N, 3) are in camera space with z = 1, so a threshold on them is in radians near the optical axis.
"""

from dataclasses import dataclass

import numpy as np
import poselib

from ..common.arrays import BoolArray, FloatArray, norm, normalize
from . import rotations

_NORMALIZED_CAMERA = {"model": "SIMPLE_PINHOLE", "width": 0, "height": 0, "params": [1.0, 0.0, 0.0]}
_RANSAC_OPTIONS = {"min_iterations": 30, "max_iterations": 1000, "success_prob": 0.999}
_MIN_RELATIVE_POSE_INLIER_COUNT = 8
_MIN_ABSOLUTE_POSE_INLIER_COUNT = 6
_ROTATION_SAMPLE_COUNT = 64


@dataclass(frozen=True)
class PoseEstimate:
    rotation: FloatArray  # (3, 3) reference from camera
    center: FloatArray  # (3,)
    inlier_mask: BoolArray


def estimate_relative_pose(rays1: FloatArray, rays2: FloatArray, threshold_rad: float) -> PoseEstimate | None:
    """Five-point algorithm: the second camera in the first one's frame, with a baseline of 1."""
    if len(rays1) < _MIN_RELATIVE_POSE_INLIER_COUNT:
        return None
    pose, info = poselib.estimate_relative_pose(
        rays1[:, :2],
        rays2[:, :2],
        _NORMALIZED_CAMERA,
        _NORMALIZED_CAMERA,
        _RANSAC_OPTIONS | {"max_epipolar_error": threshold_rad},
        {"loss_scale": threshold_rad / 2, "max_iterations": 10},
    )
    if info["num_inliers"] < _MIN_RELATIVE_POSE_INLIER_COUNT:
        return None
    return PoseEstimate(pose.R.T, normalize(pose.center()), np.array(info["inliers"]))


def estimate_absolute_pose(world_points: FloatArray, rays: FloatArray, threshold_rad: float) -> PoseEstimate | None:
    """P3P: the camera that observes `world_points` along `rays`."""
    if len(world_points) < _MIN_ABSOLUTE_POSE_INLIER_COUNT:
        return None
    pose, info = poselib.estimate_absolute_pose(
        rays[:, :2],
        world_points,
        _NORMALIZED_CAMERA,
        _RANSAC_OPTIONS | {"max_reproj_error": threshold_rad},
        {"loss_scale": threshold_rad / 2, "max_iterations": 10},
    )
    if info["num_inliers"] < _MIN_ABSOLUTE_POSE_INLIER_COUNT:
        return None
    return PoseEstimate(pose.R.T, pose.center(), np.array(info["inliers"]))


def find_epipolar_inliers(pixels1: FloatArray, pixels2: FloatArray, threshold_px: float) -> BoolArray:
    """The inliers of a fundamental matrix, which needs no intrinsics."""
    _, info = poselib.estimate_fundamental(pixels1, pixels2, _RANSAC_OPTIONS | {"max_epipolar_error": threshold_px})
    return np.array(info["inliers"], bool)


def estimate_pure_rotation(rays1: FloatArray, rays2: FloatArray, threshold_rad: float) -> PoseEstimate:
    """Two-point MSAC: the second camera in the first one's frame, assuming a zero baseline."""
    bearings1, bearings2 = normalize(rays1), normalize(rays2)
    samples = np.random.default_rng(0).integers(len(bearings1), size=(_ROTATION_SAMPLE_COUNT, 2))
    candidates = rotations.project_to_rotation(bearings1[samples].swapaxes(1, 2) @ bearings2[samples])
    errors = norm(bearings2 @ candidates.swapaxes(1, 2) - bearings1)
    is_inlier = errors[np.minimum(errors, threshold_rad).sum(axis=1).argmin()] < threshold_rad
    rotation = candidates[0]
    if is_inlier.sum() >= 2:
        rotation = rotations.project_to_rotation(bearings1[is_inlier].T @ bearings2[is_inlier])
    return PoseEstimate(rotation, np.zeros(3), norm(bearings2 @ rotation.T - bearings1) < threshold_rad)


def compute_homography_inlier_ratio(rays1: FloatArray, rays2: FloatArray, threshold_rad: float) -> float:
    """The fraction of the correspondences that one plane, or a pure rotation, explains."""
    ransac_options = _RANSAC_OPTIONS | {"max_reproj_error": threshold_rad, "max_iterations": 100}
    _, info = poselib.estimate_homography(rays1[:, :2], rays2[:, :2], ransac_options, {"max_iterations": 0})
    return info["num_inliers"] / len(rays1)
