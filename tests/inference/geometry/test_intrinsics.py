"""Seeded properties of the intrinsics and of every camera model."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from setsolve.inference.geometry.camera_models.brown import BrownCameraModel
from setsolve.inference.geometry.camera_models.fisheye import FisheyeCameraModel
from setsolve.inference.geometry.camera_models.mixed import MixedCameraModel
from setsolve.inference.geometry.camera_models.radial import RadialCameraModel
from setsolve.inference.geometry.intrinsics import Intrinsics
from setsolve.inference.geometry.model_conversion import convert_camera_model
from support.bundles import DivisionCameraModel

pytestmark = pytest.mark.parametrize("seed", range(5))

ROW_COUNT = 20
MODELS = {
    "radial": RadialCameraModel(),
    "brown": BrownCameraModel(),
    "fisheye": FisheyeCameraModel(),
    "division": DivisionCameraModel(),
    "mixed": MixedCameraModel((RadialCameraModel(), DivisionCameraModel()), np.arange(ROW_COUNT) % 2),
}


def create_random_intrinsics(rng):
    size = rng.integers(600, 2000, 2)
    focal_px = size.max() * rng.uniform(0.7, 2) * np.array([1, rng.uniform(0.9, 1.1)])
    return Intrinsics(size, focal_px, size / 2 + rng.normal(0, 10, 2), rng.uniform([-0.15, 0, 0], [0.15, 0.05, 0.01]))


def test_projection_matches_opencv(seed):
    rng = np.random.default_rng(seed)
    intrinsics = create_random_intrinsics(rng)
    points = rng.uniform([-1, -1, 2], [1, 1, 9], (50, 3))
    matrix = np.vstack([np.column_stack([np.diag(intrinsics.focal_px), intrinsics.principal_point_px]), [0, 0, 1]])
    coefficients = np.insert(intrinsics.distortion, 2, [0, 0])
    expected = cv2.projectPoints(points, np.zeros(3), np.zeros(3), matrix, coefficients)[0][:, 0]
    np.testing.assert_allclose(intrinsics.project(points), expected, atol=1e-8)


def test_tangential_and_fisheye_projections_match_opencv(seed):
    rng = np.random.default_rng(seed)
    radial = create_random_intrinsics(rng)
    points = rng.uniform([-1, -1, 1], [1, 1, 9], (50, 3))
    matrix = np.vstack([np.column_stack([np.diag(radial.focal_px), radial.principal_point_px]), [0, 0, 1]])
    arguments = points[:, None], np.zeros(3), np.zeros(3), matrix
    tangential = rng.normal(0, 0.003, 2)
    brown = replace(radial, distortion=np.append(radial.distortion, tangential), model=MODELS["brown"])
    expected = cv2.projectPoints(*arguments, np.insert(radial.distortion, 2, tangential))[0][:, 0]
    np.testing.assert_allclose(brown.project(points), expected, atol=1e-8)
    expected = cv2.fisheye.projectPoints(*arguments, np.append(radial.distortion, 0))[0][:, 0]
    np.testing.assert_allclose(replace(radial, model=MODELS["fisheye"]).project(points), expected, atol=1e-8)


def test_a_converted_camera_model_projects_to_the_same_pixels(seed):
    size, focal_px = np.array([[640, 360]]), np.full((1, 2), 450.0 + 20 * seed)
    fisheye = Intrinsics.create_centered(size, focal_px, MODELS["fisheye"])
    pixels = np.random.default_rng(seed).uniform(0, size, (50, 2))
    radial = convert_camera_model(fisheye, MODELS["radial"])
    assert np.sqrt(np.mean((radial[0].project(fisheye[0].unproject(pixels)) - pixels) ** 2)) < 0.15
    np.testing.assert_allclose(convert_camera_model(radial, MODELS["fisheye"]).distortion, 0, atol=0.02)


def test_unproject_inverts_project_up_to_the_corners(seed):
    rng = np.random.default_rng(seed)
    intrinsics = create_random_intrinsics(rng)
    pixels = np.vstack([[0, 0], intrinsics.size, rng.uniform(0, intrinsics.size, (50, 2))])
    np.testing.assert_allclose(intrinsics.project(intrinsics.unproject(pixels)), pixels, atol=1e-6)


def test_a_point_that_distortion_folds_into_the_image_is_not_visible(seed):
    k1 = -0.1 - seed / 100
    intrinsics = Intrinsics(np.array([1280, 720]), np.array([900.0, 900]), np.array([640.0, 360]), np.array([k1, 0, 0]))
    point = np.array([[np.sqrt(-1 / k1), 0, 1]])
    pixels = intrinsics.project(point)
    np.testing.assert_allclose(pixels, [[640, 360]], atol=1e-6)
    assert not intrinsics.is_visible(point, pixels).any()


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_camera_model_jacobians_match_finite_differences(seed, model):
    rng, step = np.random.default_rng(seed), 1e-6
    limits = np.minimum(5 * np.array(list(model.parameter_sigmas.values())), 0.1)
    parameters = rng.uniform(-limits, limits, (ROW_COUNT, len(limits)))
    coordinates = rng.uniform(-0.5, 0.5, (2, ROW_COUNT))
    projected = np.array(model.project(parameters, *coordinates))
    np.testing.assert_allclose(model.unproject(parameters, *projected), coordinates, atol=1e-9)
    for function, compute_jacobian in (
        (model.project, model.compute_projection_jacobian),
        (model.unproject, model.compute_unprojection_jacobian),
    ):
        values = np.array(function(parameters, *coordinates))
        expected = [(function(parameters, *(coordinates + step * axis[:, None])) - values) / step for axis in np.eye(2)]
        np.testing.assert_allclose(compute_jacobian(parameters, *coordinates), expected, atol=1e-5)
    for name, direction in zip(model.parameter_names, np.eye(parameters.shape[1]), strict=True):
        expected = (model.project(parameters + step * direction, *coordinates) - projected) / step
        np.testing.assert_allclose(
            model.compute_parameter_jacobian(parameters, *coordinates, name), expected, atol=1e-5
        )


def test_each_row_of_a_mixed_batch_uses_its_own_model(seed):
    rng = np.random.default_rng(seed)
    size, focal_px = np.tile([640, 480], (ROW_COUNT, 1)), np.full((ROW_COUNT, 2), 500.0)
    batch = Intrinsics.create_centered(size, focal_px, MODELS["mixed"])
    batch.distortion[:] = rng.uniform(-0.1, 0.1, batch.distortion.shape)
    points = rng.uniform([-1, -1, 2], [1, 1, 9], (ROW_COUNT, 3))
    for row, name, columns in ((2, "radial", slice(0, 3)), (3, "division", slice(3, 4))):
        single = Intrinsics(size[row], focal_px[row], size[row] / 2, batch.distortion[row, columns], MODELS[name])
        np.testing.assert_allclose(batch.project(points)[row], single.project(points)[row])
        np.testing.assert_allclose(batch[row].project(points), single.project(points))
        assert batch[row].max_valid_radius_squared == pytest.approx(single.max_valid_radius_squared)
