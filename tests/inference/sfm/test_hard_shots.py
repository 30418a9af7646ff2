"""End-to-end solves of shots that break the assumptions of basic SfM, without any constraints from the user."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
from setsolve.inference.formats.frame_cameras import build_cameras
from setsolve.inference.geometry.similarity import compare_cameras
from setsolve.inference.media.loader import open_shot
from support.fake_vggt import FakeVggt
from support.scoring import GroundTruth
from support.shots import SHOTS
from support.solving import solve_accurately, solve_footage
from support.stills import read_all_images, write_image_sequence


def solve_and_score(render_movie, name):
    """Returns the result, its camera errors and its slide in pixels."""
    result = solve_footage(render_movie(name), cameras_only=True)
    truth = GroundTruth(render_movie(name).parent)
    frames = result.cameras.frames
    assert len(frames) == SHOTS[name].frame_count
    low_px, high_px = result.report.focal_interval_px
    assert low_px < truth.cameras.intrinsics.focal_px[0, 0] < high_px < 1.3 * low_px
    return result, truth.compute_camera_errors(frames), truth.compute_slide_px(frames)


def test_rolling_shutter_readout_is_estimated(render_movie):
    result, errors, _ = solve_and_score(render_movie, "rolling")
    assert result.report.readout_ms == pytest.approx(20, rel=0.2)
    assert errors.path_pct <= 0.2 and errors.focal_pct < 0.5
    assert result.report.grade == "good" and "rolling shutter" in result.report.warnings[0]
    truth, record = GroundTruth(render_movie("rolling").parent), result.cameras
    assert truth.compute_slide_px(record.frames, record.readout_frames) < 0.3


def test_portrait_pan_solves_as_a_tripod_with_horizontal_readout(render_movie, tmp_path):
    images = map(np.rot90, read_all_images(render_movie("rolling_pan")))
    result = solve_footage(write_image_sequence(tmp_path, images), cameras_only=True)
    assert (result.report.motion, result.cameras.readout_axis) == ("tripod", "x")
    assert result.report.readout_ms == pytest.approx(25, rel=0.2)


def test_image_stabilization_is_not_classified_as_a_zoom(render_movie):
    result, errors, slide_px = solve_and_score(render_movie, "stabilised")
    assert len({frame.fl_x for frame in result.cameras.frames}) == 1
    assert errors.focal_pct < 1 and slide_px <= 0.15
    assert "stabiliser" in result.report.warnings[0]


def test_dolly_zoom_has_a_smooth_focal_length_curve(render_movie):
    result, errors, slide_px = solve_and_score(render_movie, "dolly_zoom")
    assert errors.focal_pct < 1 and slide_px <= 0.3
    assert np.abs(np.diff(np.log([frame.fl_x for frame in result.cameras.frames]), 2)).max() < 1e-3


def test_dolly_that_zooms_out_is_not_solved_as_a_wide_fixed_lens(tmp_path):
    solve_accurately(ShotSpec("dolly", 20, (480, 270), zoom_ratio=0.65), tmp_path)


def test_bonnet_neither_holds_the_camera_nor_lowers_the_grade(tmp_path):
    solve_accurately(ShotSpec("dolly", 14, (480, 270), overlay="bonnet", visibility_m=600, seed=50), tmp_path)


def test_anamorphic_squeeze_is_estimated_without_metadata(render_movie):
    result, errors, slide_px = solve_and_score(render_movie, "anamorphic")
    assert result.cameras.pixel_aspect == pytest.approx(2, rel=0.01)
    assert errors.focal_pct < 1 and slide_px <= 0.15


def test_k2_is_estimated_only_for_a_wide_angle_lens(render_movie):
    result, errors, slide_px = solve_and_score(render_movie, "wide")
    assert errors.focal_pct < 0.5 and slide_px <= 0.15
    assert result.cameras.frames[0].k2 == pytest.approx(0.04, abs=0.01)
    assert solve_footage(render_movie("small"), cameras_only=True).cameras.frames[0].k2 == 0


def test_pan_followed_by_translation_solves_as_a_free_camera(render_movie):
    result, errors, slide_px = solve_and_score(render_movie, "pan_then_truck")
    assert (result.report.motion, result.report.grade, result.report.readout_ms) == ("free", "good", 0)
    assert errors.path_pct < 0.1 and slide_px <= 0.15


def test_crowd_is_excluded_from_the_cameras_and_the_cloud(render_movie):
    shot = SyntheticShot(SHOTS["crowd"])
    truth = GroundTruth(render_movie("crowd").parent)
    result = solve_footage(render_movie("crowd"))
    crowd_ratios = [(shot.cast_rays(index).face_index >= len(shot.static_faces)).mean() for index in (0, 16, 31)]
    assert min(crowd_ratios) > 1 / 3
    assert truth.compute_camera_errors(result.cameras.frames).path_pct <= 0.2
    assert truth.compute_slide_px(result.cameras.frames) <= 0.3
    assert truth.compute_outlier_ratio(shot.static_faces, result) < 0.01


def test_segments_that_overlap_only_far_from_the_gap_are_merged(render_movie, tmp_path):
    images = read_all_images(render_movie("circle"))
    blurred_images = [cv2.blur(images[39], (200, 200))] * 3
    sequence_path = write_image_sequence(tmp_path, images[:40] + blurred_images + images[130:160])
    result = solve_footage(sequence_path, cameras_only=True)
    true_cameras = GroundTruth(render_movie("circle").parent).cameras[np.r_[:40, 130:160]]
    assert result.cameras.unsolved_frame_indices == [40, 41, 42]
    assert compare_cameras(build_cameras(result.cameras.frames), true_cameras).path_pct < 0.2


def test_featureless_frames_keep_the_network_poses(render_movie, tmp_path):
    images = read_all_images(render_movie("pan_then_truck"))
    synthetic_shot = SyntheticShot(SHOTS["pan_then_truck"])
    for index in range(26, 32):
        images[index] = np.full_like(images[0], 30 + 30 * (index - 26))
    shot = open_shot(write_image_sequence(tmp_path, images))
    network = FakeVggt(shot, synthetic_shot.cameras, lambda index: synthetic_shot.cast_rays(index).depth)
    result = solve_footage(tmp_path, network, cameras_only=True)
    frames = result.cameras.frames
    assert [frame.status for frame in frames] == ["tracked"] * 26 + ["network"] * 6 + ["tracked"] * 8
    assert result.report.grade == "fair" and "(1027-1032)" in result.report.warnings[0]
    assert compare_cameras(build_cameras(frames), synthetic_shot.cameras).rotation_deg < 1


def test_photos_from_two_cameras_without_exif_get_separate_intrinsics(tmp_path):
    spec = ShotSpec("orbit", frame_count=10, size=(640, 480), seed=41)
    shots = [SyntheticShot(spec), SyntheticShot(replace(spec, focal_ratio=1.15, k1=-0.1))]
    order = np.random.default_rng(0).permutation(10)
    images = [shots[index % 2].render_image(index) for index in order]
    result = solve_footage(write_image_sequence(tmp_path, images), cameras_only=True, kind="photos")
    true_cameras = shots[0].cameras[order]
    true_cameras.intrinsics.focal_px[order % 2 == 1] = shots[1].cameras.intrinsics.focal_px[0]
    errors = compare_cameras(build_cameras(result.cameras.frames), true_cameras)
    assert errors.focal_pct < 1 and errors.path_pct < 0.3


def test_locked_shot_has_no_points_in_pixels_that_the_juggler_crosses(footage_directory):
    clip_path = footage_directory / "juggle_locked" / "clip.mp4"
    result = solve_footage(clip_path)
    cameras = build_cameras(result.cameras.frames)
    assert result.report.motion == "locked" and not np.ptp(cameras.to_matrices(), axis=0).any()
    blurred_images = np.array([cv2.blur(image, (9, 9)) for image in read_all_images(clip_path, step=12)])
    x, y = cameras[0].project(result.cloud.positions).astype(int).T
    # Sunlit leaves flicker by up to 40 grey levels; the juggler and the ball change a pixel by 80 or more.
    assert len(x) > 300 and np.ptp(blurred_images[:, y, x], axis=0).max() < 60
