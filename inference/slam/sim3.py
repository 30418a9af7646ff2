"""Sim(3) transforms as (..., 4, 4) matrices. A tangent vector (..., 7) is (translation, rotation vector, log scale)."""

import numpy as np

from ..common.arrays import FloatArray
from ..geometry import rotations

TANGENT_SIZE = 7


def get_scale(poses: FloatArray) -> FloatArray:
    return np.linalg.norm(poses[..., :3, 0], axis=-1)


def get_rotation(poses: FloatArray) -> FloatArray:
    return poses[..., :3, :3] / get_scale(poses)[..., None, None]


def from_tangent(tangents: FloatArray) -> FloatArray:
    """A retraction: equal to the exponential map to first order, which is sufficient for Gauss-Newton."""
    poses = np.zeros((*tangents.shape[:-1], 4, 4))
    poses[..., :3, :3] = rotations.from_rotation_vector(tangents[..., 3:6]) * np.exp(tangents[..., 6, None, None])
    poses[..., :3, 3] = tangents[..., :3]
    poses[..., 3, 3] = 1
    return poses


def to_tangent(poses: FloatArray) -> FloatArray:
    """The inverse of `from_tangent`."""
    rotation_vectors = rotations.to_rotation_vector(get_rotation(poses))
    return np.concatenate([poses[..., :3, 3], rotation_vectors, np.log(get_scale(poses))[..., None]], axis=-1)


def limit_step(steps: FloatArray, max_step: float) -> FloatArray:
    """Scales all `steps` by one factor, so that no component of rotation (radians) or log scale exceeds `max_step`."""
    return steps / max(float(np.abs(steps[..., 3:]).max()) / max_step, 1)


def compute_adjoint(poses: FloatArray) -> FloatArray:
    """(..., 7, 7): maps a right perturbation of each pose to the equivalent left perturbation."""
    rotation = get_rotation(poses)
    translation = poses[..., :3, 3]
    adjoint = np.zeros((*poses.shape[:-2], TANGENT_SIZE, TANGENT_SIZE))
    adjoint[..., :3, :3] = poses[..., :3, :3]
    adjoint[..., :3, 3:6] = np.cross(translation[..., None], rotation, axis=-2)
    adjoint[..., :3, 6] = -translation
    adjoint[..., 3:6, 3:6] = rotation
    adjoint[..., 6, 6] = 1
    return adjoint


def transform_points(pose: FloatArray, points: FloatArray) -> FloatArray:
    return points @ pose[:3, :3].T + pose[:3, 3]
