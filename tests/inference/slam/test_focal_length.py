"""Focal length estimation from a pointmap."""

import numpy as np
import pytest

from setsolve.inference.slam.focal_length import estimate_focal_length
from setsolve.inference.slam.keyframes import Keyframe
from setsolve.inference.slam.options import SlamOptions
from support.slam_geometry import create_pinhole_pointmap


@pytest.mark.parametrize("focal_px", [50, 110, 900])
def test_focal_length_is_recovered_despite_outliers(focal_px):
    rng = np.random.default_rng(0)
    points = create_pinhole_pointmap(focal_px)
    is_outlier = rng.random(points.shape[:2]) < 0.1
    points[is_outlier] *= rng.uniform(0.5, 1.5, (is_outlier.sum(), 3))
    keyframe = Keyframe(0, None, None, None, points=points, confidence=np.ones(is_outlier.shape))
    assert estimate_focal_length(keyframe, SlamOptions()) == pytest.approx(focal_px, rel=0.002)
