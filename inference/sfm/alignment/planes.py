"""The dominant planes of an oriented point cloud, by sequential RANSAC with least-squares local optimisation."""

from dataclasses import dataclass

import numpy as np

from ...common.arrays import BoolArray, FloatArray, dot, sample_evenly
from ...geometry.point_cloud import PointCloud
from .options import AlignmentOptions

_MAX_POINT_COUNT = 4000
_HYPOTHESIS_COUNT = 150
_INDEPENDENT_PATCH_COUNT = 12
"""The effective sample size of the whole cloud, which is small since depth errors are spatially correlated."""
_THICKNESS_FACTORS = (2, 2, 1, 1, 1, 0.5, 0.5)
"""The inlier distance of each least-squares iteration, over the thickness of a plane."""


@dataclass(frozen=True)
class Plane:
    normal: FloatArray
    """(3,) Towards the side from which the plane was observed."""
    covariance: FloatArray
    """(3, 3) Of `normal`, in square radians."""
    point_ratio: float
    """The inliers over all points."""


def find_planes(cloud: PointCloud, plane_thickness: float, options: AlignmentOptions) -> list[Plane]:
    cloud = cloud[sample_evenly(np.arange(len(cloud)), _MAX_POINT_COUNT)]
    points, normals = cloud.positions.astype(float), cloud.normals.astype(float)
    min_cosine = np.cos(np.radians(options.max_plane_normal_deviation_deg))
    min_count = max(options.min_floor_point_ratio * len(cloud), options.min_floor_point_count)

    def find_inliers(origins: FloatArray, plane_normals: FloatArray, max_distance: float) -> BoolArray:
        distances = plane_normals @ points.T - dot(origins, plane_normals)[..., None]
        return (np.abs(distances) < max_distance) & (plane_normals @ normals.T > min_cosine)

    planes = []
    for _ in range(options.max_plane_count):
        if len(points) < min_count:
            break
        seeds = sample_evenly(np.arange(len(points)), _HYPOTHESIS_COUNT)
        best_seed = seeds[np.argmax(find_inliers(points[seeds], normals[seeds], plane_thickness).sum(axis=1))]
        origin, normal = points[best_seed], normals[best_seed]
        for factor in _THICKNESS_FACTORS:
            inliers = points[find_inliers(origin, normal, factor * plane_thickness)]
            if len(inliers) < min_count:
                break
            variances, axes = np.linalg.eigh(np.cov(inliers.T))
            origin, normal = inliers.mean(axis=0), axes[:, 0] * np.sign(axes[:, 0] @ normal)
        is_remaining = ~find_inliers(origin, normal, 2 * plane_thickness)
        if len(inliers) >= min_count and variances[1] > 0:
            # A curved surface fills the wider slab, so its tangent plane gets a large variance.
            distance_sigma = 1.4826 * np.median(np.abs((points[~is_remaining] - origin) @ normal))
            point_ratio = float((~is_remaining).sum() / len(cloud))
            patch_count = max(_INDEPENDENT_PATCH_COUNT * point_ratio, 1)
            covariance = (axes[:, 1:] * distance_sigma**2 / patch_count / variances[1:]) @ axes[:, 1:].T
            planes.append(Plane(normal, covariance, point_ratio))
        is_remaining[best_seed] = False
        points, normals = points[is_remaining], normals[is_remaining]
    return planes
