"""The focal length from orthogonal vanishing points."""

import numpy as np
import pytest

from setsolve.inference.sfm.alignment.options import AlignmentOptions
from setsolve.inference.sfm.alignment.vanishing_focal import estimate_focal_scale
from setsolve.inference.sfm.alignment.vanishing_points import find_vanishing_points
from support.line_scenes import build_oriented_cameras, project_random_segments


def estimate_from_manhattan_world(yaw_deg, pitch_deg, true_scale):
    true_camera = build_oriented_cameras(yaw_deg, pitch_deg, focal_px=544 * true_scale)[0]
    segments = project_random_segments(true_camera, np.tile(np.eye(3), (30, 1)), np.random.default_rng(0))
    cameras = build_oriented_cameras(10, 20, 30, focal_px=544)
    points = find_vanishing_points(cameras, [segments], AlignmentOptions())
    return estimate_focal_scale(points, cameras.rotation[0], AlignmentOptions())


@pytest.mark.parametrize("true_scale", [0.6, 1.7])
def test_oblique_view_determines_the_focal_length(true_scale):
    assert estimate_from_manhattan_world(35, -15, true_scale).scale == pytest.approx(true_scale, rel=0.04)


def test_one_point_perspective_does_not_determine_the_focal_length():
    assert estimate_from_manhattan_world(0, 0, 1.5) is None
