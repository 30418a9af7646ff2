"""Vanishing point detection."""

import numpy as np
import pytest

from setsolve.inference.common.arrays import normalize
from setsolve.inference.sfm.alignment.options import AlignmentOptions
from setsolve.inference.sfm.alignment.vanishing_points import find_vanishing_points
from support.line_scenes import build_oriented_cameras, project_random_segments


def find_confident_directions(cameras, segments):
    points = find_vanishing_points(cameras, segments, AlignmentOptions())
    return np.array([point.direction for point in points if point.confidence > 0.9]).reshape(-1, 3)


@pytest.mark.parametrize("seed", range(3))
def test_manhattan_axes_are_found_among_clutter(seed):
    rng = np.random.default_rng(seed)
    cameras = build_oriented_cameras(35, -20, 3)
    directions = np.vstack([np.tile(np.eye(3), (25, 1)), normalize(rng.normal(size=(75, 3)))])
    found = find_confident_directions(cameras, [project_random_segments(cameras[0], directions, rng)])
    assert len(found) == 3
    assert np.abs(found).max(axis=0).min() > np.cos(np.radians(1.5))


@pytest.mark.parametrize("seed", range(3))
def test_roughly_parallel_texture_has_no_vanishing_point(seed):
    rng = np.random.default_rng(seed)
    cameras = build_oriented_cameras(0, 0)
    directions = normalize(rng.normal([1, 0, 0], 0.2, (150, 3)))
    assert not len(find_confident_directions(cameras, [project_random_segments(cameras[0], directions, rng)]))


def test_segments_that_do_not_recur_in_a_locked_shot_are_ignored():
    rng = np.random.default_rng(0)
    cameras = build_oriented_cameras([30, 30, 30], -10)
    static = project_random_segments(cameras[0], np.tile([0.0, 0, 1], (25, 1)), rng)
    transient = project_random_segments(cameras[0], np.tile([0.8, 0, 0.6], (40, 1)), rng)
    (direction,) = find_confident_directions(cameras, [np.vstack([static, transient]), static, static])
    assert abs(direction[2]) > np.cos(np.radians(1.5))


@pytest.mark.parametrize("segment_count", range(4))
def test_too_few_segments_have_no_vanishing_point(segment_count):
    cameras = build_oriented_cameras([0, 0], 0)
    segments = project_random_segments(cameras[0], np.eye(3)[:segment_count], np.random.default_rng(0))
    assert not len(find_confident_directions(cameras, [segments, segments[:0]]))
    assert not len(find_confident_directions(cameras, [segments, segments]))
