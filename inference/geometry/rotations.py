"""Batched operations on rotation matrices."""

import numpy as np
from scipy.spatial.transform import Rotation

from ..common.arrays import FloatArray, norm, normalize


def from_rotation_vector(vectors: FloatArray) -> FloatArray:
    """The exponential map of SO(3): axis times angle in radians, to matrices."""
    return Rotation.from_rotvec(vectors).as_matrix()


def to_rotation_vector(matrices: FloatArray) -> FloatArray:
    """The logarithm of SO(3)."""
    return Rotation.from_matrix(matrices).as_rotvec()


def compute_angle_deg(a: FloatArray, b: FloatArray) -> FloatArray:
    """The geodesic distance between rotations."""
    return np.degrees(norm(to_rotation_vector(a.swapaxes(-1, -2) @ b)))


def project_to_rotation(matrices: FloatArray) -> FloatArray:
    """Orthogonal Procrustes: the rotation closest to each 3x3 matrix in the Frobenius norm."""
    u, _, vt = np.linalg.svd(matrices)
    u[..., 2] *= np.linalg.det(u @ vt)[..., None]
    return u @ vt


def compute_tangent_basis(directions: FloatArray) -> FloatArray:
    """An orthonormal basis (N, 2, 3) of the plane perpendicular to each direction, without branches."""
    x, y, z = normalize(directions).T
    sign = np.copysign(1.0, z)
    scale = -1 / (sign + z)
    cross_term = x * y * scale
    first = [1 + sign * x * x * scale, sign * cross_term, -sign * x]
    second = [cross_term, sign + y * y * scale, -y]
    return np.array([first, second]).transpose(2, 0, 1)


def to_skew_symmetric(vectors: FloatArray) -> FloatArray:
    """(N, 3, 3) The cross-product matrices: to_skew_symmetric(a) @ b = cross(a, b)."""
    return np.cross(np.eye(3), vectors[:, None])
