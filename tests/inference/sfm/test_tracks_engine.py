"""End-to-end solves with the tracks engine."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from setsolve.inference.common.progress import ProgressTracker
from setsolve.inference.formats.frame_cameras import build_cameras
from setsolve.inference.formats.result_directory import read_result
from setsolve.inference.geometry import rotations
from setsolve.inference.geometry.similarity import compare_cameras
from setsolve.inference.media.loader import open_shot
from setsolve.inference.media.shot import FrameRange
from setsolve.inference.pipeline.solve import solve_shot
from support.scoring import GroundTruth
from support.solving import build_job, solve_footage
from support.stills import read_all_images, write_image_sequence


def compute_mean_rotation_error_deg(true_rotations, frames):
    """After aligning the solved world to the true one by the mean rotation."""
    true_from_solved = true_rotations @ build_cameras(frames).rotation.mT
    mean_rotation = rotations.project_to_rotation(true_from_solved.sum(axis=0))
    return rotations.compute_angle_deg(true_from_solved, mean_rotation).mean()


@pytest.mark.parametrize("name", ["dolly", "orbit", "portrait", "barrel"])
def test_synthetic_shot_solves_with_subpixel_error(render_movie, solve_rendered_shot, name):
    result = read_result(solve_rendered_shot(name))
    truth = GroundTruth(render_movie(name).parent)
    frames = result.cameras.frames
    errors = truth.compute_camera_errors(frames)
    assert [frame.status for frame in frames] == ["tracked"] * 48
    assert (result.report.motion, result.report.warnings) == ("free", [])
    assert errors.focal_pct <= 0.5 and errors.path_pct <= 0.1
    assert truth.compute_slide_px(frames) <= 0.15
    assert len(result.cloud) >= 200_000
    assert truth.compute_depth_error(result) < 0.01
    # The true world is Z-up too, so the two may differ only by a rotation about Z.
    assert (truth.cameras.rotation[0] @ build_cameras(frames).rotation[0].T)[2, 2] > np.cos(np.radians(1))
    assert abs(np.quantile(result.cloud.positions[:, 2], 0.1)) < 0.02


def test_nodal_pan_has_one_camera_center(render_movie):
    result = solve_footage(render_movie("pan"))
    truth = GroundTruth(render_movie("pan").parent)
    assert result.report.motion == "tripod"
    assert not np.ptp(build_cameras(result.cameras.frames).center, axis=0).any()
    assert truth.compute_camera_errors(result.cameras.frames).focal_pct < 1
    assert truth.compute_slide_px(result.cameras.frames) <= 0.15
    assert "directions only" in result.report.warnings[-1]


def test_locked_camera_is_stationary_despite_a_moving_object(render_movie):
    result = solve_footage(render_movie("locked"))
    assert result.report.motion == "locked"
    assert not np.ptp(build_cameras(result.cameras.frames).to_matrices(), axis=0).any()
    assert any("focal length cannot be measured" in warning for warning in result.report.warnings)


def test_static_set_is_selected_over_a_large_moving_object(render_movie):
    result = solve_footage(render_movie("moving_object"), cameras_only=True)
    assert (
        GroundTruth(render_movie("moving_object").parent).compute_camera_errors(result.cameras.frames).path_pct <= 0.1
    )
    assert "moves against the rest" in result.report.warnings[0]


def test_initially_stationary_camera_is_not_classified_as_locked(render_movie, tmp_path):
    images = read_all_images(render_movie("small"))
    result = solve_footage(write_image_sequence(tmp_path, [images[0]] * 60 + images[1:9]), cameras_only=True)
    true_cameras = GroundTruth(render_movie("small").parent).cameras[np.array([0] * 60 + list(range(1, 9)))]
    assert result.report.motion == "free"
    assert compare_cameras(build_cameras(result.cameras.frames), true_cameras).path_pct < 0.5


def test_burnt_in_text_is_not_selected_as_the_static_set(render_movie, tmp_path):
    images = read_all_images(render_movie("small"))
    for image in images:
        for y in (22, 258):
            cv2.putText(
                image, "SC 12 TAKE 3 DO NOT COPY 01:02:03", (8, y), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255,) * 3, 2
            )
    result = solve_footage(write_image_sequence(tmp_path, images), cameras_only=True)
    assert result.report.motion == "free"
    assert GroundTruth(render_movie("small").parent).compute_camera_errors(result.cameras.frames).path_pct < 0.5


def test_zoom_is_not_classified_as_a_dolly(render_movie, solve_rendered_shot):
    frames = read_result(solve_rendered_shot("zoom")).cameras.frames
    truth = GroundTruth(render_movie("zoom").parent)
    assert truth.compute_camera_errors(frames).focal_pct < 1
    assert truth.compute_slide_px(frames) <= 0.3


def test_full_orbit_closes_its_loop(render_movie):
    frames = solve_footage(render_movie("circle"), cameras_only=True).cameras.frames
    truth = GroundTruth(render_movie("circle").parent)
    assert truth.compute_camera_errors(frames).path_pct < 0.02
    assert truth.compute_slide_px(frames) <= 0.15


def test_trackable_images_are_a_sequence_numbered_by_file_name(render_movie, tmp_path):
    images = read_all_images(render_movie("small"))
    record = solve_footage(write_image_sequence(tmp_path, images), cameras_only=True).cameras
    expected_numbering = [(index, 1001 + index) for index in range(16)]
    assert record.kind == "sequence"
    assert [(frame.frame_index, frame.frame_number) for frame in record.frames] == expected_numbering


def test_unordered_images_are_classified_as_photos(render_movie, tmp_path):
    order = np.array([3, 7, 0, 5, 1, 6, 2, 4])
    images = read_all_images(render_movie("orbit"), step=6)
    result = solve_footage(write_image_sequence(tmp_path, [images[index] for index in order]))
    true_cameras = GroundTruth(render_movie("orbit").parent).cameras[6 * order]
    errors = compare_cameras(build_cameras(result.cameras.frames), true_cameras)
    assert result.cameras.kind == "photos"
    assert errors.focal_pct < 0.5 and errors.path_pct < 0.1
    assert len(result.cloud) >= 200_000


def test_photos_of_different_sizes_solve_together(render_movie, tmp_path):
    images = read_all_images(render_movie("orbit"), step=6)
    images = [image[:, 400:880] if index % 2 else image for index, image in enumerate(images)]
    result = solve_footage(write_image_sequence(tmp_path, images))
    true_cameras = GroundTruth(render_movie("orbit").parent).cameras[np.arange(0, 48, 6)]
    errors = compare_cameras(build_cameras(result.cameras.frames), true_cameras)
    assert [frame.w for frame in result.cameras.frames] == [1280, 480] * 4
    assert errors.focal_pct < 0.5 and errors.path_pct < 0.1


def test_black_frame_is_reported_and_other_frames_keep_their_indices(render_movie, tmp_path):
    images = read_all_images(render_movie("small"))
    images[7] = np.zeros_like(images[7])
    result = solve_footage(write_image_sequence(tmp_path, images), cameras_only=True)
    assert [frame.frame_index for frame in result.cameras.frames] == [index for index in range(16) if index != 7]
    assert "could not be solved (1008)" in result.report.warnings[0]
    assert GroundTruth(render_movie("small").parent).compute_camera_errors(result.cameras.frames).path_pct < 1


def test_real_walk_with_a_wide_angle_lens_solves(footage_directory):
    clip_directory = footage_directory / "gopro_walk"
    frames = solve_footage(clip_directory / "clip.mp4", cameras_only=True).cameras.frames
    true_rotations = np.array(list(json.loads((clip_directory / "rotations.json").read_text()).values()))
    assert len(frames) == 315
    assert compute_mean_rotation_error_deg(true_rotations, frames) <= 0.9


@pytest.mark.parametrize(
    ("name", "frame_range", "max_error_deg"),
    [("tartan_indoor", FrameRange(2, 149), 0.5), ("tum_rpy", FrameRange(12, 235), 1.5)],
    ids=["forward motion is not fitted as a telephoto lens", "loop closure with camera shake and a rolling shutter"],
)
def test_difficult_real_footage_has_accurate_rotations(name, frame_range, max_error_deg, footage_directory):
    path = footage_directory / name / "clip.mp4"
    job = replace(build_job(path), shot=open_shot(path, frame_range), cameras_only=True)
    frames = solve_shot(job, ProgressTracker()).cameras.frames
    true_poses = json.loads(path.with_name("truth.json").read_text())["poses"]
    assert len(frames) == frame_range.end - frame_range.start + 1
    true_rotations = np.array([true_poses[str(frame.frame_index)] for frame in frames])[:, :3, :3]
    assert compute_mean_rotation_error_deg(true_rotations, frames) <= max_error_deg
