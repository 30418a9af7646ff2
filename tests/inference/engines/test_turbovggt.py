"""The turbovggt engine and the refinement of its estimate, with FakeVggt as the network."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

from setsolve.inference.common.progress import ProgressTracker, ignore_progress
from setsolve.inference.engines.letterbox import Letterbox
from setsolve.inference.engines.turbovggt.engine import TurboVggtEngine, decode_cameras
from setsolve.inference.engines.turbovggt.preprocessing import compute_letterboxes, preprocess_image
from setsolve.inference.evaluation.synthetic.shots import SyntheticShot
from setsolve.inference.formats.frame_cameras import build_cameras
from setsolve.inference.geometry.similarity import compare_cameras
from setsolve.inference.media.loader import open_shot
from setsolve.inference.media.shot import Frame, Shot
from setsolve.inference.pipeline.self_test import SELF_TEST_SHOT, run_self_test
from setsolve.inference.pipeline.solve import solve_shot_raw
from support.fake_vggt import FakeVggt, VggtNoise
from support.paths import GOLDEN_DIRECTORY
from support.scoring import GroundTruth
from support.shots import SHOTS
from support.solving import build_fake_vggt, build_job, solve_footage
from support.synthetic_weights import sample

ZERO_NOISE = VggtNoise(0, 0, 0, 0, 0)
PREPROCESSING_CASES = json.loads((GOLDEN_DIRECTORY / "preprocessing.json").read_text())["cases"]


@pytest.fixture
def solve_with_fake_vggt(render_movie):
    """Returns the result and the ground truth of a named shot."""

    def solve_named_shot(shot_name, noise=None, **options):
        movie_path = render_movie(shot_name)
        result = solve_footage(movie_path, build_fake_vggt(shot_name, movie_path, noise), **options)
        return result, GroundTruth(movie_path.parent)

    return solve_named_shot


def create_depth_getter(synthetic_shot):
    return lambda image_id: synthetic_shot.cast_rays(image_id).depth


@pytest.mark.parametrize("case", PREPROCESSING_CASES, ids=lambda case: str(case["input"]))
def test_preprocessing_matches_the_reference_padding_mode(case, get_preprocessing_image):
    width, height = case["input"]
    letterbox = compute_letterboxes(np.array([[width, height], [100, 100]]), pixel_aspect=1.0, long_side_px=518)[0]
    assert letterbox.content_size.tolist() == case["vggt_pad"]["resized"]
    assert letterbox.offset.tolist() == case["vggt_pad"]["paste_at"]
    canvas = preprocess_image(letterbox, get_preprocessing_image(width, height))
    expected = np.load(GOLDEN_DIRECTORY / "preprocessing.npz")[f"vggt_pad.{width}x{height}"]
    np.testing.assert_allclose(sample(canvas.transpose(2, 0, 1) / 255, expected.size), expected, atol=1e-6)


@pytest.mark.parametrize(("case_name", "size"), [("vggt_landscape_3", [154, 112]), ("vggt_portrait_2", [70, 98])])
def test_pose_decoding_matches_the_reference_implementation(case_name, size):
    golden = np.load(GOLDEN_DIRECTORY / f"{case_name}.npz")
    pose_encoding = golden["pose_enc"].reshape(-1, 9)
    size = np.array(size)
    letterbox = Letterbox(plate_size=size, content_size=size, offset=np.zeros(2, int), canvas_size=size)
    cameras = decode_cameras(pose_encoding, [letterbox] * len(pose_encoding))
    camera_from_world = np.linalg.inv(cameras.to_matrices())[:, :3]
    np.testing.assert_allclose(camera_from_world.ravel(), golden["extrinsics"].ravel(), atol=1e-5)
    np.testing.assert_allclose(cameras.intrinsics.focal_px, golden["intrinsics"].reshape(-1, 9)[:, [0, 4]], rtol=1e-5)


def test_only_aspect_ratios_outside_the_training_range_are_padded():
    def compute_canvas_size(width, height, pixel_aspect=1.0):
        return compute_letterboxes(np.array([[width, height]]), pixel_aspect, 518)[0].canvas_size.tolist()

    assert compute_canvas_size(1920, 1080) == compute_canvas_size(1440, 1080, pixel_aspect=4 / 3) == [518, 294]
    assert compute_canvas_size(1080, 1920) == [518, 518]
    assert compute_canvas_size(4000, 500) == [518, 182]


@pytest.mark.parametrize("shot_name", ["small", "small_portrait"])
def test_raw_solve_of_a_noise_free_network_matches_the_ground_truth(render_movie, shot_name):
    movie_path = render_movie(shot_name)
    network = build_fake_vggt(shot_name, movie_path, ZERO_NOISE)
    result = solve_shot_raw(build_job(movie_path, network), ProgressTracker())
    truth = GroundTruth(movie_path.parent)
    frames = result.cameras.frames
    errors = truth.compute_camera_errors(frames)
    assert max(errors.rotation_deg, errors.path_pct, errors.focal_pct) < 1e-3
    assert frames[0].fl_y == pytest.approx(frames[0].fl_x, rel=1e-5)
    assert {frame.status for frame in frames} == {"network"}
    assert truth.compute_depth_error(result) < 0.02


@pytest.mark.parametrize("shot_name", ["orbit", "portrait", "barrel"])
def test_noisy_prediction_is_refined_to_subpixel_accuracy(solve_with_fake_vggt, shot_name):
    result, truth = solve_with_fake_vggt(shot_name)
    frames = result.cameras.frames
    errors = truth.compute_camera_errors(frames)
    assert (result.report.engine, result.report.warnings) == ("turbovggt", [])
    assert [frame.status for frame in frames] == ["tracked"] * 48
    assert errors.focal_pct <= 0.5
    assert errors.path_pct <= 0.1
    assert truth.compute_slide_px(frames) <= 0.15
    assert len(result.cloud) >= 200_000
    assert truth.compute_depth_error(result) < 0.02


def test_network_poses_identify_the_static_scene_when_a_dynamic_object_dominates(solve_with_fake_vggt):
    synthetic_shot = SyntheticShot(SHOTS["moving_object"])
    for image_id in (0, 24, 47):
        is_dynamic = synthetic_shot.cast_rays(image_id).face_index >= len(synthetic_shot.static_faces)
        assert is_dynamic.mean() > 0.6
    result, truth = solve_with_fake_vggt("moving_object")
    assert result.report.engine == "turbovggt"
    assert truth.compute_camera_errors(result.cameras.frames).path_pct <= 0.1
    assert truth.compute_slide_px(result.cameras.frames) <= 0.15
    assert truth.compute_depth_error(result) < 0.02


def test_true_zoom_is_refined_with_a_variable_focal_length(solve_with_fake_vggt):
    result, truth = solve_with_fake_vggt("zoom", cameras_only=True)
    assert result.report.engine == "turbovggt"
    assert truth.compute_camera_errors(result.cameras.frames).focal_pct < 1


def test_spurious_predicted_zoom_is_refined_to_a_constant_focal_length(render_movie):
    movie_path = render_movie("small")
    synthetic_shot = SyntheticShot(SHOTS["small"])
    zooming_cameras = synthetic_shot.cameras.copy()
    zooming_cameras.intrinsics.focal_px[:] *= np.linspace(0.85, 1.15, 16)[:, None]
    network = FakeVggt(open_shot(movie_path), zooming_cameras, create_depth_getter(synthetic_shot))
    result = solve_footage(movie_path, network, cameras_only=True)
    assert result.report.engine == "turbovggt"
    assert len({frame.fl_x for frame in result.cameras.frames}) == 1


def test_nodal_pan_is_solved_as_a_tripod_with_network_depth(solve_with_fake_vggt):
    result, _ = solve_with_fake_vggt("pan")
    assert (result.report.engine, result.report.motion) == ("turbovggt", "tripod")
    assert len(result.cloud) >= 200_000


def test_featureless_frames_keep_the_network_cameras_with_a_warning(tmp_path):
    synthetic_shot = SyntheticShot(SHOTS["small"])
    for image_id in range(6):
        Image.new("RGB", (480, 270), (20 + 30 * image_id,) * 3).save(tmp_path / f"{image_id}.png")
    network = FakeVggt(open_shot(tmp_path), synthetic_shot.cameras, create_depth_getter(synthetic_shot), ZERO_NOISE)
    result = solve_footage(tmp_path, network)
    assert [frame.status for frame in result.cameras.frames] == ["network"] * 6
    assert result.report.error_px is None
    assert "the network's camera" in result.report.warnings[0]
    assert compare_cameras(build_cameras(result.cameras.frames), synthetic_shot.cameras[np.arange(6)]).path_pct < 0.01


def test_grossly_wrong_prediction_falls_back_to_the_tracks_engine(solve_with_fake_vggt):
    result, truth = solve_with_fake_vggt("small", VggtNoise(rotation_deg=25, position_ratio=0.5), cameras_only=True)
    assert result.report.engine == "tracks"
    assert "contradict" in result.report.warnings[0]
    assert truth.compute_camera_errors(result.cameras.frames).path_pct < 0.5


def test_network_cameras_cover_untrackable_frames_of_real_textureless_footage(footage_directory):
    shot_directory = footage_directory / "tum_cabinet"
    truth = GroundTruth(shot_directory)
    depth_m = cv2.imread(str(next((shot_directory / "depth").glob("*.png"))), cv2.IMREAD_UNCHANGED) / 1000
    constant_depth_m = np.full((8, 8), np.median(depth_m[depth_m > 0]))
    network = FakeVggt(open_shot(shot_directory / "images"), truth.cameras, lambda image_id: constant_depth_m)
    result = solve_footage(shot_directory / "images", network, cameras_only=True)
    assert (result.report.engine, len(result.cameras.frames)) == ("turbovggt", 58)
    assert "network" in {frame.status for frame in result.cameras.frames}
    errors = compare_cameras(build_cameras(result.cameras.frames), truth.cameras)
    assert errors.rotation_deg < 2
    assert errors.path_pct < 1


@pytest.mark.parametrize(("noise", "should_pass"), [(VggtNoise(), True), (VggtNoise(rotation_deg=15), False)])
def test_self_test_passes_only_for_an_accurate_network(noise, should_pass, cached_self_test_shot, tmp_path):
    synthetic_shot = cached_self_test_shot

    def decode_images(frames):
        return (synthetic_shot.render_image(frame.frame_index) for frame in frames)

    frames = [Frame(index, index, tmp_path, SELF_TEST_SHOT.size) for index in range(SELF_TEST_SHOT.frame_count)]
    shot = Shot(tmp_path, frames, decode_images, is_movie=True, is_clip=True)
    network = FakeVggt(shot, synthetic_shot.cameras, create_depth_getter(synthetic_shot), noise)
    result = run_self_test(TurboVggtEngine(network), ignore_progress)
    assert result.has_passed == should_pass
    assert result.camera_errors.rotation_deg == pytest.approx(noise.rotation_deg, rel=0.5)
