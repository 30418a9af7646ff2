"""A phone that switches lenses in the middle of a clip."""

import numpy as np
import pytest

from setsolve.inference.evaluation.synthetic.shots import ShotSpec
from support.solving import solve_accurately


@pytest.mark.parametrize(("move", "ratio"), [("walk", 0.55), ("pan", 2.0)])
def test_lens_switch_changes_the_focal_length_in_one_frame(tmp_path, move, ratio):
    spec = ShotSpec(move, 16, (480, 270), lens_switch_ratio=ratio, path_scale=0.4, seed=48)
    focals_px = np.array([frame.fl_x for frame in solve_accurately(spec, tmp_path).cameras.frames])
    assert np.flatnonzero(np.diff(focals_px)).tolist() == [7]
