"""The online3r engine and the refinement of its estimate, with FakeMast3r as the network."""

import json
import logging
from dataclasses import replace
from threading import Event

import numpy as np
import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef

from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.common.progress import ProgressTracker, ignore_progress
from setsolve.inference.engines.live_preview import LivePreview
from setsolve.inference.engines.online3r.engine import Online3rEngine
from setsolve.inference.engines.online3r.preprocessing import compute_letterboxes, preprocess_image
from setsolve.inference.formats.preview import find_latest_preview, read_preview
from setsolve.inference.formats.result_directory import read_result
from setsolve.inference.geometry.similarity import compare_cameras, estimate_sim3_from_points
from setsolve.inference.media.loader import open_shot
from setsolve.inference.pipeline.self_test import SELF_TEST_SHOT, run_self_test
from setsolve.inference.pipeline.solve import solve_shot, solve_shot_raw
from setsolve.inference.sfm.refinement import loop_closure
from setsolve.inference.slam import retrieval
from setsolve.inference.slam.options import SlamOptions
from setsolve.inference.slam.residual_models import RayResidualModel
from setsolve.inference.slam.system import SlamSystem
from support.checkpoints import SMALL_MAST3R_CONFIG, write_small_checkpoint
from support.fake_mast3r import FakeMast3r, Mast3rNoise
from support.paths import GOLDEN_DIRECTORY
from support.scoring import GroundTruth
from support.solving import build_fake_mast3r, build_job, solve_footage
from support.synthetic_weights import sample

ZERO_NOISE = Mast3rNoise(0, 0, 0, 0, 0, 0, 0, 0)
LOOP_NETWORK_SIZE_PX = 128
PREPROCESSING_CASES = json.loads((GOLDEN_DIRECTORY / "preprocessing.json").read_text())["cases"]


@pytest.fixture(scope="module")
def loop_movie(render_movie):
    return render_movie("fast_loop")


@pytest.fixture(scope="module")
def loop_network(loop_movie):
    return build_fake_mast3r("fast_loop", loop_movie, size=LOOP_NETWORK_SIZE_PX)


@pytest.fixture(scope="module")
def stroll_movie(render_movie):
    return render_movie("stroll")


@pytest.fixture(scope="module")
def stroll_network(stroll_movie):
    return build_fake_mast3r("stroll", stroll_movie)


def estimate_all_cameras(engine, shot):
    estimate, _ = engine.reconstruct_raw(shot, False, ignore_progress, LivePreview())
    return estimate


def estimate_selected_cameras(engine, movie_path, image_ids):
    return engine.estimate_cameras(open_shot(movie_path), image_ids, ignore_progress, LivePreview())


def compute_estimate_errors(estimate, movie_path):
    return compare_cameras(estimate.cameras, GroundTruth(movie_path.parent).cameras[estimate.image_ids])


def replace_frames_with_black(shot, frame_indices):
    def decode_images(frames):
        for frame, image in zip(frames, shot.decode_images(frames), strict=True):
            yield np.zeros_like(image) if frame.frame_index in frame_indices else image

    return replace(shot, decode_images=decode_images)


@pytest.mark.parametrize("case", PREPROCESSING_CASES, ids=lambda case: str(case["input"]))
def test_preprocessing_matches_the_reference_except_for_cropping(case, get_preprocessing_image):
    width, height = case["input"]
    reference = case["mast3r"]
    letterbox = compute_letterboxes(np.array([[width, height]]), pixel_aspect=1.0, long_side_px=512)[0]
    canvas = preprocess_image(letterbox, get_preprocessing_image(width, height))
    assert (letterbox.canvas_size % 16 == 0).all()
    assert (letterbox.canvas_size - letterbox.content_size < 16).all()
    assert letterbox.content_size[0] / letterbox.content_size[1] == pytest.approx(width / height, rel=0.01)
    if min(reference["resized"]) > 384:
        assert letterbox.content_size.prod() == pytest.approx(512 * 384, rel=0.01)
    else:
        left, top, right, bottom = reference["crop"]
        cropped = letterbox.crop_padding(canvas)[top:bottom, left:right].transpose(2, 0, 1) / 127.5 - 1
        expected = np.load(GOLDEN_DIRECTORY / "preprocessing.npz")[f"mast3r.{width}x{height}"]
        np.testing.assert_allclose(sample(cropped, expected.size), expected, atol=1e-6)


def test_images_of_different_shapes_are_rejected():
    with pytest.raises(SetSolveError, match=r"differ in shape \(1920x1080 and 1080x1920\)"):
        compute_letterboxes(np.array([[1920, 1080], [1080, 1920]]), pixel_aspect=1.0, long_side_px=512)


@pytest.mark.parametrize("shot_name", ["small", "small_portrait"])
def test_raw_solve_of_a_noise_free_network_matches_the_ground_truth(render_movie, shot_name):
    movie_path = render_movie(shot_name)
    engine = Online3rEngine(build_fake_mast3r(shot_name, movie_path, ZERO_NOISE, size=256))
    result = solve_shot_raw(build_job(movie_path, engine), ProgressTracker())
    truth = GroundTruth(movie_path.parent)
    errors = truth.compute_camera_errors(result.cameras.frames)
    assert (result.report.engine, result.report.solved_frame_count) == ("online3r", len(truth.cameras))
    assert errors.rotation_deg < 0.1
    assert errors.path_pct < 0.5
    # The small shot has barrel distortion, which biases a pinhole focal length.
    assert errors.focal_pct < (3 if shot_name == "small" else 0.05)
    assert truth.compute_depth_error(result) < 0.03


def test_loop_closure_reduces_the_path_error_by_a_factor_of_three(loop_movie, loop_network):
    shot = open_shot(loop_movie)
    closed_loop = estimate_all_cameras(Online3rEngine(loop_network), shot)
    open_loop = estimate_all_cameras(Online3rEngine(loop_network, SlamOptions(enable_loop_closure=False)), shot)
    assert len(closed_loop.image_ids) == len(open_loop.image_ids) == 200
    assert any(later - earlier > 160 for earlier, later in closed_loop.loop_pairs)
    assert not open_loop.loop_pairs
    open_loop_error_pct = compute_estimate_errors(open_loop, loop_movie).path_pct
    assert compute_estimate_errors(closed_loop, loop_movie).path_pct < open_loop_error_pct / 3
    assert loop_network.training_step_count > 20


def test_loop_pairs_extend_the_tracks_and_refine_to_subpixel_accuracy(loop_movie, loop_network, monkeypatch):
    reconstructions = []
    merge_loop_matches = loop_closure._merge_loop_matches

    def merge_and_record(*arguments):
        reconstructions.append(merge_loop_matches(*arguments))
        return reconstructions[-1]

    # Leaves the engine's loop pairs as the only loop-closure candidates.
    monkeypatch.setattr(loop_closure, "_find_pose_candidates", lambda *arguments: [])
    monkeypatch.setattr(loop_closure, "_merge_loop_matches", merge_and_record)
    result = solve_footage(loop_movie, Online3rEngine(loop_network))
    truth = GroundTruth(loop_movie.parent)
    frames = result.cameras.frames
    assert (result.report.engine, result.report.warnings) == ("online3r", [])
    assert [frame.status for frame in frames] == ["tracked"] * 200
    assert reconstructions[0].observations.compute_covisibility()[:24, 176:].max() > 50
    assert truth.compute_slide_px(frames) <= 0.15
    assert truth.compute_camera_errors(frames).focal_pct < 0.5
    assert truth.compute_depth_error(result) < 0.02


def test_relocalization_after_four_black_frames_joins_both_segments(loop_movie, loop_network, caplog):
    caplog.set_level(logging.INFO, logger="setsolve.inference.slam")
    shot = replace_frames_with_black(open_shot(loop_movie), range(80, 84))
    expected_image_ids = [*range(80), *range(84, 200)]
    estimate = estimate_all_cameras(Online3rEngine(loop_network), shot)
    assert estimate.image_ids.tolist() == expected_image_ids
    assert (79, 84) in estimate.loop_pairs
    assert compute_estimate_errors(estimate, loop_movie).path_pct < 1.5
    assert "Tracking lost at image 80" in caplog.text
    assert "Relocalised image 84 against image 79" in caplog.text

    job = replace(build_job(loop_movie, Online3rEngine(loop_network), cameras_only=True), shot=shot)
    result = solve_shot(job, ProgressTracker())
    assert [frame.frame_index for frame in result.cameras.frames] == expected_image_ids
    assert result.report.engine == "online3r"
    assert "(81-84)" in result.report.warnings[0]
    assert GroundTruth(loop_movie.parent).compute_slide_px(result.cameras.frames) <= 0.15


def test_perceptual_aliasing_does_not_close_a_loop(loop_movie, loop_network, monkeypatch):
    predict_pair = loop_network.predict_pair

    def predict_distant_frames_as_identical(first, second):
        return predict_pair(first, first if abs(first.tokens - second.tokens) > 48 else second)

    monkeypatch.setattr(loop_network, "predict_pair", predict_distant_frames_as_identical)
    monkeypatch.setattr(
        retrieval, "find_similar_keyframes", lambda descriptor, keyframes, options: [0] if keyframes else []
    )
    estimate = estimate_selected_cameras(Online3rEngine(loop_network), loop_movie, np.arange(0, 120, 2))
    assert all(later - earlier <= 48 for earlier, later in estimate.loop_pairs)
    assert compute_estimate_errors(estimate, loop_movie).rotation_deg < 3


def test_leading_black_frames_are_skipped(stroll_movie, stroll_network):
    shot = replace_frames_with_black(open_shot(stroll_movie).slice_frames(0, 21), range(4))
    estimate = estimate_all_cameras(Online3rEngine(stroll_network), shot)
    assert estimate.image_ids.tolist() == list(range(4, 21))


def test_feature_tracks_register_the_frames_after_slam_tracking_is_lost(stroll_movie, stroll_network, monkeypatch):
    predict_pair = stroll_network.predict_pair
    black_encoding = stroll_network.run(
        lambda network: network.encode_image(torch.zeros(112, 192, 3, dtype=torch.uint8))
    )

    def predict_noise_after_frame_65(first, second):
        return predict_pair(black_encoding if first.tokens > 65 else first, second)

    monkeypatch.setattr(stroll_network, "predict_pair", predict_noise_after_frame_65)
    result = solve_footage(stroll_movie, Online3rEngine(stroll_network), cameras_only=True)
    assert (result.report.engine, result.report.solved_frame_count, result.report.warnings) == ("online3r", 90, [])
    assert GroundTruth(stroll_movie.parent).compute_slide_px(result.cameras.frames) <= 0.15


def test_fused_pointmaps_are_more_accurate_than_single_predictions(loop_movie, loop_network):
    shot = open_shot(loop_movie)
    letterbox = compute_letterboxes(shot.frame_sizes, 1.0, loop_network.image_size)[0]
    slam = SlamSystem(
        loop_network, RayResidualModel(loop_network.device), image_shape=tuple(letterbox.canvas_size[::-1].tolist())
    )
    loop_network.run(lambda network: None)  # Resets the random generators.
    single_predictions = [
        slam.add_frame(image_id, preprocess_image(letterbox, image)).points.numpy().copy()
        for image_id, image in enumerate(shot.read_images(range(80)))
    ]
    slam.finalize()

    def compute_aligned_error(pointmap, image_id):
        points = pointmap.reshape(-1, 3)
        true_points = loop_network.compute_true_pointmap(image_id).reshape(-1, 3)
        aligned_points = estimate_sim3_from_points(points, true_points).transform_points(points)
        return np.linalg.norm(aligned_points - true_points, axis=1).mean()

    keyframes = slam.keyframes[:-1]
    assert len(keyframes) >= 5
    for keyframe in keyframes:
        single_prediction_error = compute_aligned_error(single_predictions[keyframe.image_id], keyframe.image_id)
        assert compute_aligned_error(keyframe.points, keyframe.image_id) < single_prediction_error


def test_number_of_retained_network_outputs_is_bounded(loop_movie, loop_network, monkeypatch):
    storages = []
    live_storage_counts = []
    predict_pair = loop_network.predict_pair

    def predict_pair_and_record(first, second):
        live_storage_counts.append(sum(not storage.expired() for storage in storages))
        prediction = predict_pair(first, second)
        storages.extend(StorageWeakRef(tensor.untyped_storage()) for tensor in (*prediction, first.tokens))
        return prediction

    monkeypatch.setattr(loop_network, "predict_pair", predict_pair_and_record)
    estimate_selected_cameras(Online3rEngine(loop_network), loop_movie, np.arange(0, 200, 2))
    assert len(storages) > 500
    assert max(live_storage_counts) < 30


def test_estimate_with_large_drift_is_accepted_and_refined(loop_movie):
    network = build_fake_mast3r(
        "fast_loop", loop_movie, Mast3rNoise(focal_bias_ratio=0.12, log_depth_slope=0.15), LOOP_NETWORK_SIZE_PX
    )
    result = solve_footage(
        loop_movie, Online3rEngine(network, SlamOptions(enable_loop_closure=False)), cameras_only=True
    )
    assert (result.report.engine, result.report.warnings) == ("online3r", [])
    assert GroundTruth(loop_movie.parent).compute_slide_px(result.cameras.frames) <= 0.15


def test_known_focal_length_removes_the_focal_bias_of_the_network(stroll_movie):
    engine = Online3rEngine(build_fake_mast3r("stroll", stroll_movie, Mast3rNoise(focal_bias_ratio=0.1)))
    shot = open_shot(stroll_movie).slice_frames(0, 45)
    uncalibrated = compute_estimate_errors(estimate_all_cameras(engine, shot), stroll_movie)
    calibrated = compute_estimate_errors(estimate_all_cameras(engine, shot.override_lens(28.8, 36)), stroll_movie)
    assert uncalibrated.focal_pct > 5
    assert calibrated.focal_pct < 1e-6
    assert calibrated.rotation_deg < uncalibrated.rotation_deg / 2


def test_previews_are_incremental_and_a_stop_request_keeps_the_solved_frames(stroll_movie, stroll_network, tmp_path):
    stop_event = Event()
    previews = []

    class RecordingLivePreview(LivePreview):
        def publish_if_due(self, build_preview, force=False):
            super().publish_if_due(build_preview, force=True)
            previews.append(read_preview(find_latest_preview(tmp_path)))
            if previews[-1].frame_count > 50:
                stop_event.set()

    live_preview = RecordingLivePreview(tmp_path, stop_event)
    result = solve_footage(stroll_movie, Online3rEngine(stroll_network), live=live_preview)
    frames = result.cameras.frames
    solved_count = previews[-1].frame_count
    assert 50 < solved_count < 60
    assert [frame.frame_index for frame in frames] == list(range(solved_count))
    assert result.report.total_frame_count == 90
    assert f"stopped early, so {90 - solved_count} frames" in result.report.warnings[0]
    assert GroundTruth(stroll_movie.parent).compute_slide_px(frames) <= 0.15
    assert len(result.cloud) > 100_000
    assert [len(preview.camera_path) for preview in previews[:-1]] == list(range(1, len(previews)))
    assert len(previews[0].points) < len(previews[-1].points) <= 60_000
    assert len(list(tmp_path.iterdir())) == 1
    assert np.abs(previews[-1].camera_path[:, 2] - 1.6).max() < 0.3


@pytest.mark.parametrize(("noise", "should_pass"), [(Mast3rNoise(), True), (Mast3rNoise(focal_bias_ratio=0.6), False)])
def test_self_test_passes_only_for_an_accurate_network(noise, should_pass, cached_self_test_shot):
    shot = cached_self_test_shot
    images = map(shot.render_image, range(SELF_TEST_SHOT.frame_count))
    network = FakeMast3r(images, shot.cameras, lambda image_id: shot.cast_rays(image_id).depth, noise=noise)
    assert run_self_test(Online3rEngine(network), ignore_progress).has_passed == should_pass


def test_with_untrained_weights_raw_solve_returns_the_first_frame_and_full_solve_falls_back(
    run_cli_in_process, render_movie, small_mast3r_weights, tmp_path
):
    arguments = "solve", render_movie("small"), "-o", tmp_path, "--weights", small_mast3r_weights
    assert run_cli_in_process(*arguments, "--raw").returncode == 0
    result = read_result(tmp_path)
    assert (result.report.engine, result.cameras.frames[0].frame_index) == ("online3r", 0)
    assert len(result.cloud) > 2000

    process = run_cli_in_process(*arguments, "--engine=online3r")
    assert process.returncode == 0
    assert "Warning: The network registered only" in process.stdout
    report = read_result(tmp_path).report
    assert (report.engine, report.solved_frame_count) == ("tracks", 16)


@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [("missing", "needs MASt3R's weights"), ("vggt", "not hold MASt3R"), ("nan", "not finite")],
)
def test_invalid_weights_fail_without_a_fallback(
    fault, expected_message, run_cli_in_process, render_movie, small_vggt_weights, tmp_path
):
    nan_weights = write_small_checkpoint(
        tmp_path / "nan", lambda tensors: tensors["enc_norm.bias"].fill(np.nan), SMALL_MAST3R_CONFIG
    )
    options = {"missing": [], "vggt": ["--weights", small_vggt_weights], "nan": ["--weights", nan_weights]}[fault]
    process = run_cli_in_process("solve", render_movie("small"), "-o", tmp_path / "out", "--engine=online3r", *options)
    assert process.returncode == 1
    assert expected_message in process.stderr
    assert "Traceback" not in process.stderr
    assert not (tmp_path / "out").exists()
