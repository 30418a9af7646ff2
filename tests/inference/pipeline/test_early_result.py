"""The early result, with cameras and the sparse cloud, that a solve delivers before the dense cloud."""

import numpy as np
from scipy.spatial import KDTree

from setsolve.inference.common.progress import ProgressTracker
from setsolve.inference.pipeline import solve
from support.solving import build_job


def solve_with_early_result(movie_path):
    early_results = []
    final_result = solve.solve_shot(build_job(movie_path), ProgressTracker(), early_results.append)
    (early_result,) = early_results
    return early_result, final_result


def compute_chroma(colors):
    """Differences between adjacent channels, which are independent of a brightness offset."""
    return np.diff(colors.astype(float), axis=-1).ravel()


def test_sparse_cloud_colors_match_the_neighboring_dense_points(render_movie):
    sparse_cloud, dense_cloud = (result.cloud for result in solve_with_early_result(render_movie("small")))
    _, neighbors = KDTree(dense_cloud.positions).query(sparse_cloud.positions, 8)
    expected_colors = dense_cloud.colors[neighbors].mean(axis=1)
    assert np.corrcoef(compute_chroma(sparse_cloud.colors), compute_chroma(expected_colors))[0, 1] > 0.9


def test_early_cameras_are_aligned_to_a_floor_without_tracks(render_movie, monkeypatch):
    build_sparse_cloud = solve.build_sparse_cloud
    monkeypatch.setattr(solve, "build_sparse_cloud", lambda *args: build_sparse_cloud(*args)[np.arange(20)])
    early_result, final_result = solve_with_early_result(render_movie("small"))
    assert early_result.cameras.frames == final_result.cameras.frames
    assert len(early_result.cloud) == 20
    assert "above the floor" in early_result.report.scale_description
    assert (np.abs(final_result.cloud.positions[:, 2]) < 0.02).mean() > 0.1
