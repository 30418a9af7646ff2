"""The dense cloud of a full solve, compared with ground truth."""

import numpy as np
import pytest

from setsolve.inference.evaluation.synthetic.shots import SyntheticShot
from setsolve.inference.formats.frame_cameras import build_cameras
from setsolve.inference.formats.result_directory import read_result
from support.scoring import GroundTruth
from support.shots import SHOTS


@pytest.mark.parametrize("shot_name", ["dolly", "orbit", "portrait", "barrel"])
def test_dense_cloud_is_accurate_axis_aligned_and_has_normals(shot_name, render_movie, solve_rendered_shot):
    result = read_result(solve_rendered_shot(shot_name))
    truth = GroundTruth(render_movie(shot_name).parent)
    assert truth.compute_depth_error(result) <= 0.005
    assert truth.compute_outlier_ratio(SyntheticShot(SHOTS[shot_name]).static_faces, result) < 0.005
    truth_from_result = truth.cameras.rotation[0] @ build_cameras(result.cameras.frames).rotation[0].T
    assert np.abs(truth_from_result).max(axis=0).min() > np.cos(np.radians(1))
    is_floor = np.abs(result.cloud.positions[:, 2]) < 0.01
    assert np.median(result.cloud.normals[is_floor, 2]) > 0.99
    assert "guess" in result.report.scale_description
