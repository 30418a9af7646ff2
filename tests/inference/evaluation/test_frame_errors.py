"""The hold-out error of each frame."""

from dataclasses import replace

import numpy as np

from setsolve.inference.common.progress import ProgressTracker
from setsolve.inference.evaluation.frame_errors import compute_frame_errors
from setsolve.inference.evaluation.options import EvaluationOptions
from setsolve.inference.pipeline.matchmove import INITIALIZATION_STAGE, REFINEMENT_STAGE, TRACKING_STAGE, solve_cameras
from support.solving import build_job


def test_error_includes_validation_tracks_that_do_not_fit(render_movie):
    progress = ProgressTracker()
    progress.plan_stages(dict.fromkeys((TRACKING_STAGE, INITIALIZATION_STAGE, REFINEMENT_STAGE), 1))
    solve = solve_cameras(build_job(render_movie("small")), progress)
    assert solve.frame_errors.rms_error_px < 0.3

    observations = solve.refinement.validation_observations
    noisy_pixels = observations.pixel + np.random.default_rng(0).normal(0, 20, observations.pixel.shape)
    refinement = replace(solve.refinement, validation_observations=replace(observations, pixel=noisy_pixels))
    frame_errors = compute_frame_errors(refinement, EvaluationOptions())
    assert frame_errors.rms_error_px > 15
    assert not len(frame_errors.reliable_image_ids)
