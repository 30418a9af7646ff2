"""The choice between a stationary camera, a tripod and a translation."""

import numpy as np
import pytest

from setsolve.inference.common.diagnostics import DiagnosticCode
from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
from setsolve.inference.evaluation.synthetic.writer import write_synthetic_shot
from setsolve.inference.formats.frame_cameras import build_cameras
from support.scoring import GroundTruth
from support.shots import SHOTS
from support.solving import solve_footage
from support.stills import read_all_images, write_image_sequence


@pytest.mark.parametrize(("shot_name", "motion"), [("rolling_pan", "tripod"), ("locked", "locked")])
def test_black_frame_does_not_change_the_motion_type(render_movie, tmp_path, shot_name, motion):
    images = read_all_images(render_movie(shot_name))
    images[9] = np.zeros_like(images[9])
    result = solve_footage(write_image_sequence(tmp_path, images), cameras_only=True)
    assert result.report.motion == motion
    solved_indices = {frame.frame_index for frame in result.cameras.frames}
    assert solved_indices >= set(range(SHOTS[shot_name].frame_count)) - {9}


def test_long_lens_pan_with_a_rolling_shutter_is_a_good_tripod(tmp_path):
    spec = ShotSpec("pan", 20, (480, 270), focal_ratio=2.5, path_scale=0.25, shake_deg=0.3, readout_ms=25, seed=43)
    write_synthetic_shot(SyntheticShot(spec), tmp_path / "shot")
    result = solve_footage(tmp_path / "shot" / "clip.mp4", cameras_only=True)
    assert (result.report.motion, result.report.grade) == ("tripod", "good")
    assert result.report.readout_ms == pytest.approx(25, rel=0.2)
    assert any("rolling shutter" in warning for warning in result.report.warnings)


def test_short_translation_is_a_free_camera_with_a_plain_lens(tmp_path):
    spec = ShotSpec("truck", 16, (480, 270), path_scale=0.05, shake_deg=0.3, seed=44)
    write_synthetic_shot(SyntheticShot(spec), tmp_path / "shot")
    result = solve_footage(tmp_path / "shot" / "clip.mp4", cameras_only=True)
    frame = result.cameras.frames[0]
    assert result.report.motion == "free"
    assert GroundTruth(tmp_path / "shot").compute_slide_px(result.cameras.frames) < 0.1
    assert (frame.cx, frame.cy, frame.k2, result.cameras.pixel_aspect) == (240, 135, 0, 1)
    assert abs(frame.k1) < 0.05


def test_nearly_still_camera_has_tracks_at_distances_that_stick(tmp_path):
    spec = ShotSpec("truck", 12, (480, 270), path_scale=0.004, seed=51)
    result = solve_footage(write_synthetic_shot(SyntheticShot(spec), tmp_path), cameras_only=True)
    assert result.report.motion == "free"
    assert DiagnosticCode.NO_TRIANGULATED_DEPTH in [diagnostic.code for diagnostic in result.report.diagnostics]
    cameras = build_cameras(result.cameras.frames)
    for track in result.cameras.tracks:
        projected = cameras[np.array(track.frame_indices)].project(np.array(track.position))
        assert np.abs(projected - track.pixels).mean() < 0.3
    assert len(result.cameras.tracks) > 10
