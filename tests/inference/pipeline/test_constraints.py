"""Solves with user-supplied camera constraints, a focal length prior, or a previous solve to align to."""

import json
from dataclasses import replace

import numpy as np
import pytest

from setsolve.inference.common.diagnostics import DiagnosticCode
from setsolve.inference.common.progress import ProgressTracker
from setsolve.inference.formats.result_directory import read_result
from setsolve.inference.pipeline.solve import solve_shot
from setsolve.inference.reconstruction.constraints import CameraConstraints
from support.scoring import GroundTruth
from support.solving import build_job, solve_footage


def count_distinct_focal_lengths(result):
    return len({frame.fl_x for frame in result.cameras.frames})


@pytest.mark.parametrize(
    ("shot_name", "constraints", "is_satisfied"),
    [
        ("pan", CameraConstraints(motion="free"), lambda result: result.report.motion == "free"),
        ("locked", CameraConstraints(motion="tripod"), lambda result: result.report.motion == "tripod"),
        ("small", CameraConstraints(has_zoom=True), lambda result: count_distinct_focal_lengths(result) > 1),
        ("dolly_zoom", CameraConstraints(has_zoom=False), lambda result: count_distinct_focal_lengths(result) == 1),
        ("rolling_pan", CameraConstraints(has_rolling_shutter=False), lambda result: result.report.readout_ms == 0),
    ],
    ids=["free_motion", "tripod", "zoom", "fixed_lens", "global_shutter"],
)
def test_constraints_override_model_selection(shot_name, constraints, is_satisfied, render_movie):
    movie_path = render_movie(shot_name)
    result = solve_footage(movie_path, cameras_only=True, constraints=constraints)
    assert is_satisfied(result)
    if result.report.grade == "good":
        assert GroundTruth(movie_path.parent).compute_slide_px(result.cameras.frames) < 1


def test_inconsistent_focal_prior_is_overridden_and_reported(render_movie):
    movie_path = render_movie("small")
    job = build_job(movie_path, cameras_only=True)
    result = solve_shot(replace(job, shot=job.shot.override_lens(18, 36)), ProgressTracker())
    assert GroundTruth(movie_path.parent).compute_camera_errors(result.cameras.frames).focal_pct < 1
    assert DiagnosticCode.FOCAL_PRIOR_MISMATCH in [diagnostic.code for diagnostic in result.report.diagnostics]
    assert "Check the sensor width" in result.report.warnings[0]


def test_second_solve_keeps_locked_focal_length_and_aligns_to_previous_solve(run_cli, render_movie, tmp_path):
    solve_arguments = ("solve", render_movie("small"), "--cameras-only")
    assert run_cli(*solve_arguments, "-o", tmp_path / "first").returncode == 0

    # Apply a similarity transform: a rotation, a translation and a scale of 3.
    previous_cameras = json.loads((tmp_path / "first" / "cameras.json").read_text())
    rigid_transform = np.array([[0, -1, 0, 5], [1, 0, 0, 2], [0, 0, 1, 1], [0, 0, 0, 1]])
    for frame in previous_cameras["frames"]:
        world_from_camera = rigid_transform @ frame["transform_matrix"]
        world_from_camera[:3, 3] *= 3
        frame["transform_matrix"] = world_from_camera.tolist()
    previous_path = tmp_path / "previous.json"
    previous_path.write_text(json.dumps(previous_cameras))

    lens_arguments = ("--focal-length", 20, "--sensor-width", 24.9, "--lock-focal")
    process = run_cli(*solve_arguments, "-o", tmp_path / "second", *lens_arguments, "--align-to", previous_path)
    assert process.returncode == 0
    cameras = read_result(tmp_path / "second").cameras
    assert [frame.fl_x for frame in cameras.frames] == [20 / 24.9 * 480] * 16
    assert cameras.sensor_width_mm == pytest.approx(24.9)
    for frame, previous_frame in zip(cameras.frames, previous_cameras["frames"], strict=True):
        np.testing.assert_allclose(frame.transform_matrix, previous_frame["transform_matrix"], atol=0.02)

    # Both solves wrote to the stage cache.
    assert "MB in" in run_cli("cache").stdout
    assert run_cli("cache", "--clear").stdout.startswith("The cache holds 0 MB")
