"""Rolling-shutter rectification of observations."""

import numpy as np
import pytest

from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
from setsolve.inference.reconstruction.observations import Observations
from setsolve.inference.sfm.rolling_shutter import MotionField, RollingShutter


@pytest.mark.parametrize("seed", range(3))
def test_rectified_observations_match_a_global_shutter(seed):
    frame_count, point_count = 12, 200
    spec = ShotSpec(
        "truck", frame_count=frame_count, size=(640, 360), path_scale=0.3, shake_deg=1, readout_ms=25, seed=seed
    )
    shot = SyntheticShot(spec)
    pixels = np.random.default_rng(seed).uniform([50, 50], [590, 310], (point_count, 2))
    points = shot.cameras.center[6] + 5 * shot.cameras[6].compute_world_rays(pixels)
    expected_px = np.array([shot.cameras[index].project(points) for index in range(frame_count)])
    # A point's row determines its exposure time and vice versa, so the projection is a fixed-point iteration.
    observed_px = expected_px
    for _ in range(4):
        observed_px = np.array(
            [shot.compute_row_cameras(index, observed_px[index, :, 1]).project(points) for index in range(frame_count)]
        )
    image_id, track_id = np.divmod(np.arange(frame_count * point_count), point_count)
    observations = Observations.from_rows(image_id, track_id, observed_px.reshape(-1, 2), frame_count)
    motion_field = MotionField(observations, np.array([640, 360]))
    rectified_px = motion_field.rectify_observations(observations, RollingShutter(1, 0.6)).pixel.reshape(
        observed_px.shape
    )
    assert np.abs(rectified_px - expected_px)[1:-1].mean() < 0.1 * np.abs(observed_px - expected_px)[1:-1].mean()
