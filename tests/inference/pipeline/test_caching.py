"""Reuse of cached stages by repeated solves."""

import os
import shutil
from dataclasses import replace
from unittest.mock import Mock

from setsolve.inference.common.progress import ProgressTracker
from setsolve.inference.common.stage_cache import StageCache
from setsolve.inference.features import stage as tracking_stage
from setsolve.inference.formats.frame_cameras import build_cameras
from setsolve.inference.geometry.similarity import compare_cameras
from setsolve.inference.pipeline.solve import solve_shot
from support.solving import build_fake_vggt, build_job


def test_tracks_and_network_prediction_are_reused_until_footage_changes(render_movie, tmp_path, monkeypatch):
    movie_path = tmp_path / "clip.mp4"
    shutil.copy(render_movie("small"), movie_path)
    network = build_fake_vggt("small", movie_path)
    spy = Mock()
    spy.track_features.side_effect = tracking_stage.track_features
    spy.predict_geometry.side_effect = network.predict_geometry
    monkeypatch.setattr(tracking_stage, "track_features", spy.track_features)
    monkeypatch.setattr(network, "predict_geometry", spy.predict_geometry)
    job = build_job(movie_path, network, cameras_only=True, cache=StageCache(tmp_path / "cache"))
    job = replace(job, engine=replace(job.engine, cache_key="fake_vggt"))

    first_result = solve_shot(job, ProgressTracker())
    cached_result = solve_shot(job, ProgressTracker())
    assert [name for name, _, _ in spy.mock_calls] == ["track_features", "predict_geometry"]
    assert cached_result.cameras == first_result.cameras

    focal_prior_result = solve_shot(replace(job, shot=job.shot.override_lens(28.8, 36)), ProgressTracker())
    assert len(spy.mock_calls) == 2
    errors = compare_cameras(
        build_cameras(focal_prior_result.cameras.frames), build_cameras(first_result.cameras.frames)
    )
    assert errors.path_pct < 0.1

    # Rewriting the file with its size and mtime preserved changes only its ctime.
    original_stat = movie_path.stat()
    movie_path.write_bytes(movie_path.read_bytes())
    os.utime(movie_path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    solve_shot(job, ProgressTracker())
    assert len(spy.mock_calls) == 4
