"""Solves with a FakeVggt that fails as real networks do: misplaced blocks, wrong images, and a depth for the sky."""

from dataclasses import replace

import numpy as np
import pytest

from setsolve.inference.common.progress import ProgressTracker, ignore_progress
from setsolve.inference.evaluation.synthetic.shots import SyntheticShot
from setsolve.inference.mvs.options import DepthOptions
from setsolve.inference.mvs.stage import compute_depth_views
from setsolve.inference.pipeline.matchmove import (
    INITIALIZATION_STAGE,
    REFINEMENT_STAGE,
    TRACKING_STAGE,
    get_network_stage,
    solve_cameras,
)
from setsolve.inference.reconstruction.estimate import DepthMap
from setsolve.inference.sfm.initialization import network_validation
from setsolve.inference.sfm.refinement.stage import RefinementResult
from support.fake_vggt import VggtNoise
from support.scoring import GroundTruth
from support.shots import SHOTS
from support.solving import build_fake_vggt, build_job, solve_footage


@pytest.fixture
def solve_with_noise(render_movie):
    def solve_named_shot(shot_name, noise, **options):
        movie_path = render_movie(shot_name)
        result = solve_footage(movie_path, build_fake_vggt(shot_name, movie_path, noise), **options)
        return result, GroundTruth(movie_path.parent)

    return solve_named_shot


def assert_cameras_are_accurate(result, truth, expected_engine):
    report = result.report
    assert (report.engine, report.grade, report.solved_frame_count) == (expected_engine, "good", len(truth.cameras))
    errors = truth.compute_camera_errors(result.cameras.frames)
    assert errors.rotation_deg < 0.1
    assert errors.path_pct < 0.1


@pytest.mark.parametrize(
    "noise",
    [
        VggtNoise(block_rotation_deg=(0, 40, 0)),
        VggtNoise(block_rotation_deg=(0, 0, 20), block_scale=1.6),
        VggtNoise(failed_image_indices=(0, 7, 8)),
    ],
    ids=["block_yaw", "block_roll_and_scale", "three_wrong_keyframes"],
)
def test_tracks_repair_a_partly_wrong_prediction_and_its_depth_is_kept(noise, solve_with_noise):
    result, truth = solve_with_noise("small", noise)
    assert_cameras_are_accurate(result, truth, "turbovggt")
    assert truth.compute_depth_error(result) < 0.02


def test_blocks_that_cannot_be_joined_fail_the_validation(solve_with_noise, monkeypatch):
    monkeypatch.setattr(network_validation, "repair_network_estimate", lambda estimate, *arguments: estimate)
    result, truth = solve_with_noise("stroll", VggtNoise(block_rotation_deg=(0, 30, 0)), cameras_only=True)
    assert_cameras_are_accurate(result, truth, "tracks")


@pytest.mark.parametrize("sky_confidence", [1.05, 2.5])
def test_sky_is_not_in_the_cloud(sky_confidence, solve_with_noise):
    synthetic_shot = SyntheticShot(SHOTS["skyline"])
    assert (synthetic_shot.cast_rays(0).depth > 1e5).mean() > 0.05
    result, truth = solve_with_noise("skyline", VggtNoise(sky_confidence=sky_confidence))
    assert result.report.engine == "turbovggt"
    assert len(result.cloud) > 100_000
    assert truth.compute_outlier_ratio(synthetic_shot.static_faces, result) < 0.005


def test_network_depth_is_rectified_for_the_rolling_shutter(render_movie, monkeypatch):
    movie_path = render_movie("small")
    job = build_job(movie_path, build_fake_vggt("small", movie_path))
    progress = ProgressTracker()
    stages = TRACKING_STAGE, get_network_stage(job.engine.network), INITIALIZATION_STAGE, REFINEMENT_STAGE
    progress.plan_stages(dict.fromkeys(stages, 1))
    solve = solve_cameras(job, progress)

    def compute_views(shot, estimate):
        options = DepthOptions(max_view_count=2)
        return compute_depth_views(shot, solve.refinement, estimate, estimate.image_ids, ignore_progress, options)

    expected_views = compute_views(job.shot, solve.estimate)
    # A vertical flip stands for the shutter's warp, since it has an exact inverse.
    monkeypatch.setattr(RefinementResult, "rectify_image", lambda self, image_id, image: image[::-1].copy())
    flipped_shot = replace(job.shot, decode_images=lambda frames: map(np.flipud, job.shot.decode_images(frames)))
    flipped_maps = [DepthMap(source.depth[::-1], source.confidence[::-1]) for source in solve.estimate.depth_maps]
    views = compute_views(flipped_shot, replace(solve.estimate, depth_maps=flipped_maps))
    assert len(views) == 2
    for view, expected_view in zip(views, expected_views, strict=True):
        np.testing.assert_allclose(view.depth_map.depth, expected_view.depth_map.depth)
        np.testing.assert_array_equal(view.color, expected_view.color)
