"""Coloured points with normals."""

from dataclasses import dataclass

import numpy as np

from ..common.arrays import ByteArray, FloatArray, IntArray

DEFAULT_MAX_POINT_COUNT = 3_000_000


@dataclass(frozen=True)
class PointCloud:
    positions: FloatArray  # (N, 3)
    colors: ByteArray  # (N, 3) sRGB
    confidences: FloatArray  # (N,) from 0 to 1
    normals: FloatArray  # (N, 3) zero if unknown

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: IntArray) -> "PointCloud":
        return PointCloud(self.positions[rows], self.colors[rows], self.confidences[rows], self.normals[rows])

    @classmethod
    def concatenate(cls, clouds: list["PointCloud"]) -> "PointCloud":
        return cls(
            np.concatenate([np.zeros((0, 3), np.float32), *(cloud.positions for cloud in clouds)]),
            np.concatenate([np.zeros((0, 3), np.uint8), *(cloud.colors for cloud in clouds)]),
            np.concatenate([np.zeros(0, np.float32), *(cloud.confidences for cloud in clouds)]),
            np.concatenate([np.zeros((0, 3), np.float32), *(cloud.normals for cloud in clouds)]),
        )


def subsample_cloud(cloud: PointCloud, max_point_count: int) -> PointCloud:
    """A seeded uniform sample that keeps the order of the points."""
    if len(cloud) <= max_point_count:
        return cloud
    return cloud[np.sort(np.random.default_rng(0).choice(len(cloud), max_point_count, replace=False, shuffle=False))]
