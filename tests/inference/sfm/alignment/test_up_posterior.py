"""The fusion of cues for the up direction."""

import numpy as np
import pytest

from setsolve.inference.common.arrays import normalize
from setsolve.inference.sfm.alignment.options import AlignmentOptions
from setsolve.inference.sfm.alignment.up_cues import build_roll_cues
from setsolve.inference.sfm.alignment.up_posterior import DirectionCue, estimate_up
from support.line_scenes import build_oriented_cameras, compute_up_error_deg

OPTIONS = AlignmentOptions()


def estimate_from_lines(cameras, directions=()):
    cues = [DirectionCue("lines", normalize(np.array(row)), 1e-5 * np.eye(3), OPTIONS.line_cue) for row in directions]
    return estimate_up([*build_roll_cues(cameras.rotation, OPTIONS), *cues], cameras.rotation, OPTIONS)


def test_locked_camera_without_cues_is_nearly_level_with_a_large_sigma():
    estimate = estimate_from_lines(build_oriented_cameras([0, 0], 0))
    assert compute_up_error_deg(estimate.direction) < 5
    assert estimate.sigma_deg > 10


@pytest.mark.parametrize("pitch_deg", [-40, 20])
def test_pan_determines_the_pitch(pitch_deg):
    estimate = estimate_from_lines(build_oriented_cameras(np.linspace(0, 60, 20), pitch_deg))
    assert compute_up_error_deg(estimate.direction) < 1


def test_vanishing_point_of_a_road_determines_the_horizon():
    estimate = estimate_from_lines(build_oriented_cameras([5, 5], -12), [[0, 1, 0]])
    assert compute_up_error_deg(estimate.direction) < 0.5


def test_lines_override_the_roll_prior_despite_an_outlier():
    directions = [[0, 0, 1], [1, 0, 0], [1, 1, 0], [0.3, 1, 0.4]]
    estimate = estimate_from_lines(build_oriented_cameras([30, 30], -20, 25), directions)
    assert compute_up_error_deg(estimate.direction) < 0.2


@pytest.mark.parametrize("roll_deg", [0, 25])
def test_consistent_lines_give_a_small_sigma(roll_deg):
    directions = [[0, 0, 1], [1, 0, 0], [1, 1, 0]]
    assert estimate_from_lines(build_oriented_cameras([30, 30], -20, roll_deg), directions).sigma_deg < 2
