"""Bundle adjustment on scenes with known cameras."""

from dataclasses import replace

import numpy as np
import pytest

from setsolve.inference.common.arrays import norm
from setsolve.inference.geometry.camera_models.mixed import MixedCameraModel
from setsolve.inference.geometry.camera_models.radial import RadialCameraModel
from setsolve.inference.geometry.cameras import Cameras
from setsolve.inference.geometry.intrinsics import Intrinsics
from setsolve.inference.geometry.rotations import from_rotation_vector
from setsolve.inference.geometry.similarity import Sim3, compare_cameras
from setsolve.inference.optim.bundle_adjustment import bundle_adjust_in_place
from setsolve.inference.optim.parameters import BASIC_LENS_PARAMETERS, FreeParameters, LensParameter
from setsolve.inference.optim.priors import Priors, SmoothnessPrior
from setsolve.inference.reconstruction.tracks import SurveyPoint, TrackRole
from support.bundles import (
    IMAGE_COUNT,
    DivisionCameraModel,
    create_cameras,
    create_exact_reconstruction,
    perturb_cameras,
    replace_track_fields,
)

pytestmark = pytest.mark.parametrize("seed", range(3))


def adjust_to_convergence_in_place(reconstruction, lens_parameters=(), priors=None):
    free = FreeParameters(reconstruction.registered_image_ids, lens_parameters)
    priors = priors or Priors.from_intrinsics(reconstruction.cameras.copy(), 1.0)
    for loss_scale_px in (10, 1, 0.1):
        bundle_adjust_in_place(reconstruction, free, priors, loss_scale_px, max_iterations=20, function_tolerance=1e-6)


def test_cameras_and_lens_are_recovered_despite_outliers(seed):
    reconstruction, rng = create_exact_reconstruction(seed), np.random.default_rng(seed)
    expected = reconstruction.cameras.copy()
    pixels = reconstruction.observations.pixel
    pixels[::20] += rng.normal(0, 30, pixels[::20].shape)
    reconstruction.cameras = perturb_cameras(expected, rng, 0.01, focal=0.1, k1=0.1, k2=-0.02)
    adjust_to_convergence_in_place(reconstruction, BASIC_LENS_PARAMETERS, Priors.from_intrinsics(expected, 1.0))
    errors = compare_cameras(reconstruction.cameras, expected)
    assert errors.focal_pct < 0.01 and errors.path_pct < 0.01 and errors.rotation_deg < 0.001
    np.testing.assert_allclose(reconstruction.cameras.intrinsics.distortion, expected.intrinsics.distortion, atol=1e-3)


def test_two_shots_with_different_motions_models_and_readouts_are_adjusted_together(seed):
    rng, dolly = np.random.default_rng(seed), create_cameras(seed)
    shot_ids = np.repeat([0, 1], [IMAGE_COUNT, 4])
    model = MixedCameraModel((RadialCameraModel(), DivisionCameraModel()), shot_ids)
    focal_px = np.where(shot_ids[:, None] == 0, dolly.intrinsics.focal_px[0], 700.0)
    intrinsics = Intrinsics.create_centered(np.tile([1280, 720], (len(shot_ids), 1)), focal_px, model)
    intrinsics.distortion[:] = np.array([[-0.1, 0.02, 0, 0], [0, 0, 0, 0.08]])[shot_ids]
    pan = dolly.rotation[2] @ from_rotation_vector(np.outer(np.arange(4), [0, 0.05, 0]))
    centers = np.vstack([dolly.center, np.tile(dolly.center[2], (4, 1))])
    expected = Cameras(np.concatenate([dolly.rotation, pan]), centers, intrinsics)
    reconstruction = create_exact_reconstruction(seed, cameras=expected, shot_ids=shot_ids)
    reconstruction.shot_motions = ("free", "tripod")
    observations, expected_readouts = reconstruction.observations, np.array([0.3, 0.7])[shot_ids]
    reconstruction.shutter_displacement_px = rng.normal(size=observations.pixel.shape)
    observations.pixel[:] += expected_readouts[observations.image_id, None] * reconstruction.shutter_displacement_px
    reconstruction.cameras = perturb_cameras(expected, rng, 0.005, focal=0.05, k1=0.03, division=-0.05)
    reconstruction.cameras.center[shot_ids == 1] = dolly.center[2]

    adjust_to_convergence_in_place(reconstruction, (*BASIC_LENS_PARAMETERS, "division", LensParameter.READOUT))
    errors = compare_cameras(reconstruction.cameras, expected)
    assert errors.focal_pct < 0.01 and errors.path_pct < 0.01 and errors.rotation_deg < 0.001
    np.testing.assert_allclose(reconstruction.cameras.intrinsics.distortion, intrinsics.distortion, atol=1e-3)
    np.testing.assert_allclose(reconstruction.image_readouts, expected_readouts, atol=1e-3)
    assert (reconstruction.cameras.center[shot_ids == 1] == dolly.center[2]).all()


def test_survey_points_fix_the_position_orientation_and_scale(seed):
    reconstruction = create_exact_reconstruction(seed, far_stride=0)
    positions = reconstruction.points[:, :3] / reconstruction.points[:, 3:]
    survey_from_world = Sim3(from_rotation_vector(np.array([0.01, -0.02, 0.02])), np.array([0.1, 0.05, -0.1]), 1.05)
    expected_centers = survey_from_world.transform_points(reconstruction.cameras.center)
    survey_points = {i: SurveyPoint(survey_from_world.transform_points(positions[i]), 0.01) for i in range(5)}
    replace_track_fields(reconstruction, survey_points=survey_points)
    adjust_to_convergence_in_place(reconstruction)
    np.testing.assert_allclose(reconstruction.cameras.center, expected_centers, atol=1e-4)


def test_smoothness_interpolates_an_image_without_observations(seed):
    dolly = create_cameras(seed)
    times = np.arange(IMAGE_COUNT)[:, None]
    rotations = dolly.rotation[0] @ from_rotation_vector(times * np.array([0, 0.02, 0.005]))
    expected = Cameras(rotations, dolly.center[0] + times * np.array([0.1, 0.05, 0]), dolly.intrinsics)
    reconstruction = create_exact_reconstruction(seed, cameras=expected)
    reconstruction.is_inlier[reconstruction.observations.get_image_rows(3)] = False
    reconstruction.cameras[3] = perturb_cameras(expected, np.random.default_rng(seed), 0.05)[3]
    priors = replace(Priors.from_intrinsics(expected, 1.0), smoothness=SmoothnessPrior(1.0, 1.0))
    adjust_to_convergence_in_place(reconstruction, priors=priors)
    errors = compare_cameras(reconstruction.cameras, expected)
    assert errors.path_pct < 0.01 and errors.rotation_deg < 0.001


@pytest.mark.parametrize("field, value", [("role", TrackRole.VALIDATION), ("role", TrackRole.REJECTED), ("body_id", 1)])
def test_only_fitted_tracks_of_the_static_set_constrain_the_cameras(seed, field, value):
    reconstruction = create_exact_reconstruction(seed)
    expected, observations = reconstruction.cameras.copy(), reconstruction.observations
    is_excluded = np.arange(observations.track_count) % 3 > 0
    observations.pixel[is_excluded[observations.track_id] & (observations.image_id == 3)] += 2
    replace_track_fields(reconstruction, **{field: np.where(is_excluded, value, 0)})
    adjust_to_convergence_in_place(reconstruction)
    assert compare_cameras(reconstruction.cameras, expected).rotation_deg < 1e-6


def test_a_track_with_a_large_sigma_moves_the_cameras_less(seed):
    shifts = []
    for sigma_px in (0.0, 1.0):
        reconstruction = create_exact_reconstruction(seed, point_count=30)
        expected_center = reconstruction.cameras.center[3].copy()
        replace_track_fields(reconstruction, sigma_px=sigma_px * (np.arange(30) == 1))
        reconstruction.observations.pixel[reconstruction.observations.get_image_rows(3)[1]] += 0.05
        priors = Priors.from_intrinsics(reconstruction.cameras, 1.0)
        bundle_adjust_in_place(reconstruction, FreeParameters(np.array([3]), points=False), priors, 0.1, 10)
        shifts.append(norm(reconstruction.cameras.center[3] - expected_center))
    assert 0 < shifts[1] < shifts[0] / 30
