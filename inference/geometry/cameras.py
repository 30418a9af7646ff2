"""Posed cameras, with OpenCV's axes: x right, y down, z forward."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.arrays import FloatArray, IntArray, gather_rows
from .intrinsics import Intrinsics


@dataclass(frozen=True)
class Cameras:
    """One camera, or a batch with one row per image or observation."""

    rotation: FloatArray  # (..., 3, 3) world from camera
    center: FloatArray  # (..., 3) in the world
    intrinsics: Intrinsics

    @classmethod
    def create_at_origin(cls, intrinsics: Intrinsics) -> "Cameras":
        count = len(intrinsics.size)
        return cls(np.tile(np.eye(3), (count, 1, 1)), np.zeros((count, 3)), intrinsics[np.arange(count)])

    def __len__(self) -> int:
        return len(self.center)

    def __getitem__(self, index: Any) -> "Cameras":
        """A copy of the rows at an integer or an integer array."""
        return Cameras(gather_rows(self.rotation, index), gather_rows(self.center, index), self.intrinsics[index])

    def __setitem__(self, index: Any, other: "Cameras") -> None:
        self.rotation[index] = other.rotation
        self.center[index] = other.center
        self.intrinsics[index] = other.intrinsics

    def copy(self) -> "Cameras":
        return self[np.arange(len(self))]

    def resize(self, size: IntArray) -> "Cameras":
        """The same cameras for images scaled to `size`."""
        return Cameras(self.rotation, self.center, self.intrinsics.resize(size))

    def transform_to_camera(self, world_points: FloatArray) -> FloatArray:
        """Takes Euclidean (..., 3) or homogeneous (..., 4) points. The latter come out scaled by their w."""
        center = self.center.astype(world_points.dtype, copy=False)
        if world_points.shape[-1] == 4:
            center = center * world_points[..., 3:]
        return _rotate_vectors(self.rotation.swapaxes(-1, -2), world_points[..., :3] - center)

    def transform_to_world(self, camera_points: FloatArray) -> FloatArray:
        return _rotate_vectors(self.rotation, camera_points) + self.center.astype(camera_points.dtype)

    def project(self, world_points: FloatArray) -> FloatArray:
        return self.intrinsics.project(self.transform_to_camera(world_points))

    def compute_world_rays(self, pixels: FloatArray) -> FloatArray:
        """The world-space directions through `pixels`, scaled to a depth of 1."""
        return _rotate_vectors(self.rotation, self.intrinsics.unproject(pixels))

    def to_matrices(self) -> FloatArray:
        """World from camera, (..., 4, 4)."""
        matrices = np.tile(np.eye(4), (*self.center.shape[:-1], 1, 1))
        matrices[..., :3, :3], matrices[..., :3, 3] = self.rotation, self.center
        return matrices


def _rotate_vectors(rotation: FloatArray, vectors: FloatArray) -> FloatArray:
    if rotation.ndim == vectors.ndim == 2:
        # The result is column-major, in which per-component arithmetic is fastest.
        return (rotation.astype(vectors.dtype) @ vectors.T).T
    if rotation.ndim == 2:
        return (vectors.reshape(-1, 3) @ rotation.T.astype(vectors.dtype)).reshape(vectors.shape)
    return np.einsum("...ij,...j->...i", rotation, vectors)
