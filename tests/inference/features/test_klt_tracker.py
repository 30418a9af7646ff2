"""The tracker's constant-velocity fast path, compared with optical flow for every feature."""

import numpy as np

from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
from setsolve.inference.features import frame_step
from setsolve.inference.features.klt_tracker import track_features
from setsolve.inference.features.options import TrackingOptions


def map_first_to_last_pixels(observations):
    first_rows, last_rows = observations.find_correspondences(0, observations.image_count - 1)
    return dict(zip(map(tuple, observations.pixel[first_rows]), observations.pixel[last_rows], strict=True))


def test_constant_velocity_prediction_agrees_with_optical_flow(monkeypatch):
    shot = SyntheticShot(ShotSpec("truck", size=(480, 270), frame_count=100, path_scale=1, seed=3))
    images = [shot.render_image(frame_index) for frame_index in range(8)]
    track_by_prediction = frame_step._track_by_prediction
    prediction_results = []

    def record_prediction(*arguments):
        prediction_results.append(track_by_prediction(*arguments))
        return prediction_results[-1]

    monkeypatch.setattr(frame_step, "_track_by_prediction", record_prediction)
    actual = map_first_to_last_pixels(track_features(images, TrackingOptions()))
    monkeypatch.setattr(frame_step, "_track_by_prediction", lambda *arguments: None)
    expected = map_first_to_last_pixels(track_features(images, TrackingOptions()))

    errors_px = [np.abs(actual[first] - last).max() for first, last in expected.items() if first in actual]
    assert sum(result is not None for result in prediction_results) >= 5
    assert len(errors_px) > 0.97 * len(expected) > 300
    assert np.quantile(errors_px, 0.95) < 0.05
