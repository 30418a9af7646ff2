"""The observations that the COLMAP export derives from a cloud."""

import numpy as np

from setsolve.inference.export.visibility import observe_cloud
from setsolve.inference.geometry.cameras import Cameras
from setsolve.inference.geometry.intrinsics import Intrinsics
from setsolve.inference.geometry.point_cloud import PointCloud


def test_only_visible_points_are_observed_and_by_a_sample_of_all_images():
    image_count = 40
    intrinsics = Intrinsics.create_centered(np.full((image_count, 2), 100), np.full((image_count, 2), 100))
    visible = [[x, 0.31, 2] for x in np.linspace(-0.8, 0.8, 30)]
    occluder, occluded, back_facing, behind, outside = [0, 0, 1], [0, 0, 3], [0, -0.5, 2], [0, 0, -1], [5, 0, 1]
    positions = np.array([*visible, occluder, occluded, back_facing, behind, outside])
    normals = np.zeros_like(positions)
    normals[:30], normals[32] = [0, 0, -1], [0, 0, 1]
    cloud = PointCloud(positions, np.zeros(positions.shape, np.uint8), np.ones(len(positions)), normals)
    observations = observe_cloud(cloud, Cameras.create_at_origin(intrinsics))
    assert np.bincount(observations.point_index).tolist() == [8] * 31
    assert len(set(zip(observations.point_index, observations.image_index, strict=True))) == 8 * 31
    assert len(set(observations.image_index)) == image_count
