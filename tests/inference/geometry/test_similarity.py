"""Seeded properties of Sim(3) estimation."""

import numpy as np
import pytest

from setsolve.inference.geometry.cameras import Cameras
from setsolve.inference.geometry.intrinsics import Intrinsics
from setsolve.inference.geometry.rotations import from_rotation_vector
from setsolve.inference.geometry.similarity import Sim3, compare_cameras, estimate_sim3_from_cameras


@pytest.mark.parametrize("seed", range(5))
def test_sim3_is_recovered_from_collinear_camera_centers(seed):
    rng = np.random.default_rng(seed)
    intrinsics = Intrinsics.create_centered(np.tile([640, 480], (9, 1)), np.full((9, 2), 500.0))
    rotations = from_rotation_vector(rng.normal(size=(9, 3)))
    cameras = Cameras(rotations, np.outer(np.arange(9), rng.normal(size=3)), intrinsics)
    expected = Sim3(from_rotation_vector(rng.normal(size=3)), rng.normal(size=3), rng.uniform(0.1, 10))
    estimated = estimate_sim3_from_cameras(cameras, expected.transform_cameras(cameras))
    points = rng.normal(size=(5, 3))
    np.testing.assert_allclose(estimated.transform_points(points), expected.transform_points(points), atol=1e-9)
    errors = compare_cameras(cameras, expected.transform_cameras(cameras))
    assert max(errors.rotation_deg, errors.path_pct, errors.focal_pct) < 1e-6
