"""Each residual block's Jacobian against finite differences."""

from dataclasses import replace

import numpy as np
import pytest

from setsolve.inference.optim.parameters import (
    IMAGE_BLOCK_SIZE,
    LENS_READOUT,
    FreeParameters,
    apply_camera_step,
    apply_point_step,
    compute_point_bases,
    get_lens_parameter_names,
)
from setsolve.inference.optim.priors import Priors, SmoothnessPrior
from setsolve.inference.optim.problem import BundleProblem
from setsolve.inference.optim.residuals.reprojection import compute_reprojection_jacobians
from setsolve.inference.optim.schur import Step
from setsolve.inference.reconstruction.tracks import SurveyPoint
from support.bundles import IMAGE_COUNT, create_exact_reconstruction, perturb_cameras, replace_track_fields

pytestmark = pytest.mark.parametrize("seed", range(3))


def test_reprojection_jacobians_match_finite_differences(seed):
    reconstruction, step_size = create_exact_reconstruction(seed, point_count=20), 1e-7
    observations = reconstruction.observations
    cameras, track_ids = reconstruction.cameras[observations.image_id], observations.track_id
    bases = compute_point_bases(reconstruction.points, np.tile(reconstruction.cameras.center[2], (20, 1)))
    displacements_px = np.random.default_rng(seed).normal(size=(len(track_ids), 2))
    parameter_count = IMAGE_BLOCK_SIZE + len(get_lens_parameter_names(cameras.intrinsics.model))
    jacobians = compute_reprojection_jacobians(
        cameras,
        reconstruction.points[track_ids],
        bases[track_ids, :, :3],
        displacements_px,
        np.ones(len(track_ids)),
        np.arange(parameter_count),
    )
    for analytic, step in zip(np.concatenate(jacobians), np.eye(parameter_count + 3) * step_size, strict=True):
        image_steps, lens_steps, point_steps = np.split(np.tile(step, (len(track_ids), 1)), [IMAGE_BLOCK_SIZE, -3], 1)
        points = apply_point_step(reconstruction.points, bases, point_steps[:20])
        pixels = apply_camera_step(cameras, image_steps, lens_steps).project(points[track_ids])
        pixels += displacements_px * lens_steps[:, LENS_READOUT, None]
        np.testing.assert_allclose(analytic.T, (pixels - observations.pixel) / step_size, atol=0.01, rtol=1e-4)


class GradientRecorder:
    """Takes the place of NormalEquations, and evaluates the cost's directional derivative along `step`."""

    def __init__(self, camera_step, point_steps):
        self._camera_step, self._point_steps = camera_step, point_steps
        self.derivative = 0.0

    def add_parameter_priors(self, columns, offsets, information):
        self.derivative += 2 * (offsets * information) @ self._camera_step[columns]

    def add_camera_residuals(self, columns, jacobians, residuals):
        self.derivative += 2 * np.einsum("br,brc,bc->", residuals, jacobians, self._camera_step[columns])

    def add_point_residuals(self, point_indices, jacobians, residuals):
        self.derivative += 2 * np.einsum("br,brk,bk->", residuals, jacobians, self._point_steps[point_indices])


def test_prior_gradients_match_finite_differences(seed):
    rng = np.random.default_rng(seed)
    reconstruction = create_exact_reconstruction(seed, point_count=20, far_stride=0)
    replace_track_fields(reconstruction, survey_points={i: SurveyPoint(rng.normal(size=3), 0.5) for i in (2, 11)})
    # The Jacobians of the pose priors are exact to first order in the offset.
    prior_cameras = perturb_cameras(reconstruction.cameras, rng, 1e-4, focal=0.05)
    reconstruction.cameras.intrinsics.principal_point_px[:] += 5
    priors = Priors(
        prior_cameras, np.linspace(0.1, 0.4, IMAGE_COUNT), np.arange(IMAGE_COUNT) != 2, 0.03, 0.2, is_relative=True
    )
    priors = replace(priors, smoothness=SmoothnessPrior(2.0, 3.0))
    names = get_lens_parameter_names(reconstruction.cameras.intrinsics.model)
    free = FreeParameters(np.arange(1, IMAGE_COUNT), names, principal_point_drift=True)
    problem = BundleProblem(reconstruction, free, priors, 1.0)
    layout, initial = problem.parameters.layout, problem.initial_iterate
    assert len(initial.evaluations) == 7

    camera_step = np.append(rng.normal(0, 1e-7, layout.column_count), 0)
    point_steps = rng.normal(0, 1e-7, (layout.point_count, 3))

    def evaluate_after_step(image_sign, lens_sign):
        image_steps, lens_steps = camera_step[layout.image_columns], camera_step[layout.lens_columns]
        step = Step(image_sign * image_steps, lens_sign * lens_steps, image_sign * point_steps, 0.0)
        return problem.evaluate(problem.parameters.apply_step(initial.values, step)).evaluations

    for index, evaluation in enumerate(initial.evaluations[1:], 1):
        recorder = GradientRecorder(camera_step, point_steps)
        evaluation.add_linearization(recorder)
        # The lens and the drift both move the principal point, and each one's prior treats the other as constant.
        image_sign, lens_sign = (0, 1) if index == 1 else (1, 0)
        forward, backward = evaluate_after_step(image_sign, lens_sign), evaluate_after_step(-image_sign, -lens_sign)
        assert recorder.derivative != 0
        assert recorder.derivative == pytest.approx((forward[index].cost - backward[index].cost) / 2, rel=1e-2, abs=0)
