"""Normal estimation for clouds without normals: sparse clouds, and results of releases before 0.3."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..common.arrays import FloatArray, dot
from .point_cloud import PointCloud

_NEIGHBOR_COUNT = 12


def estimate_missing_normals(cloud: PointCloud, viewpoints: FloatArray) -> PointCloud:
    """PCA over each point's nearest neighbours, oriented towards the nearest of `viewpoints`."""
    if cloud.normals.any() or len(cloud) < _NEIGHBOR_COUNT:
        return cloud
    neighbors = cloud.positions[KDTree(cloud.positions).query(cloud.positions, _NEIGHBOR_COUNT)[1]]
    offsets = neighbors - neighbors.mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(offsets.mT @ offsets)[1][:, :, 0]
    view_directions = viewpoints[KDTree(viewpoints).query(cloud.positions)[1]] - cloud.positions
    return replace(cloud, normals=normals * np.where(dot(normals, view_directions) < 0, -1, 1)[:, None])
