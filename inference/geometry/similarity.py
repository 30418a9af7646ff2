"""Sim(3): similarity transforms, their estimation, and the comparison of camera paths up to one."""

from dataclasses import dataclass, replace

import numpy as np

from ..common.arrays import FloatArray, norm
from . import rotations
from .cameras import Cameras
from .point_cloud import PointCloud


@dataclass(frozen=True)
class Sim3:
    rotation: FloatArray
    translation: FloatArray
    scale: float

    def transform_points(self, points: FloatArray) -> FloatArray:
        return self.scale * points @ self.rotation.T + self.translation

    def transform_cloud(self, cloud: PointCloud) -> PointCloud:
        rotation_t = self.rotation.T.astype(np.float32)
        positions = cloud.positions @ (rotation_t * np.float32(self.scale)) + self.translation.astype(np.float32)
        return replace(cloud, positions=positions, normals=cloud.normals @ rotation_t)

    def transform_cameras(self, cameras: Cameras) -> Cameras:
        return Cameras(self.rotation @ cameras.rotation, self.transform_points(cameras.center), cameras.intrinsics)


def estimate_sim3_from_points(source: FloatArray, target: FloatArray) -> Sim3:
    """Umeyama's least-squares solution."""
    covariance = (target - target.mean(axis=0)).T @ (source - source.mean(axis=0))
    return _estimate_scale_and_translation(rotations.project_to_rotation(covariance), source, target)


def estimate_sim3_from_cameras(source: Cameras, target: Cameras) -> Sim3:
    """The rotation comes from the orientations, since collinear centres do not determine it."""
    rotation = rotations.project_to_rotation((target.rotation @ source.rotation.swapaxes(1, 2)).sum(axis=0))
    return _estimate_scale_and_translation(rotation, source.center, target.center)


def _estimate_scale_and_translation(rotation: FloatArray, source: FloatArray, target: FloatArray) -> Sim3:
    rotated = (source - source.mean(axis=0)) @ rotation.T
    scale = max(float((rotated * target).sum() / max((rotated * rotated).sum(), 1e-30)), 0.0)
    return Sim3(rotation, target.mean(axis=0) - scale * rotation @ source.mean(axis=0), scale)


@dataclass(frozen=True)
class CameraErrors:
    rotation_deg: float
    """Mean."""
    path_pct: float
    """Absolute trajectory error (RMS) over the extent of the reference path; 0 if that has no extent."""
    focal_pct: float
    """Mean."""


def compare_cameras(estimated: Cameras, reference: Cameras) -> CameraErrors:
    aligned_rotations = estimate_sim3_from_cameras(estimated, reference).rotation @ estimated.rotation
    aligned_centers = estimate_sim3_from_points(estimated.center, reference.center).transform_points(estimated.center)
    position_errors = norm(aligned_centers - reference.center)
    extent = float(norm(np.ptp(reference.center, axis=0)))
    focal_ratios = estimated.intrinsics.focal_px[:, 0] / reference.intrinsics.focal_px[:, 0]
    return CameraErrors(
        rotation_deg=float(rotations.compute_angle_deg(aligned_rotations, reference.rotation).mean()),
        path_pct=100 * float(np.sqrt(np.mean(position_errors**2))) / extent if extent else 0.0,
        focal_pct=100 * float(np.abs(focal_ratios - 1).mean()),
    )
