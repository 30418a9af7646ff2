"""The frame errors and the tracks that a solve records in cameras.json."""

import numpy as np

from setsolve.inference.formats.frame_cameras import build_cameras
from support.solving import solve_footage


def test_frame_errors_use_validation_tracks_and_exported_tracks_reproject(render_movie):
    result = solve_footage(render_movie("small"), cameras_only=True)
    frames = result.cameras.frames
    assert min(frame.validation_track_count for frame in frames) > 30
    assert all(0.02 < frame.error_px < 0.3 for frame in frames)
    assert result.report.grade == "good"

    assert 12 <= len(result.cameras.tracks) < 100
    cameras = build_cameras(frames)
    for track in result.cameras.tracks:
        positions = np.tile(track.position, (len(track.pixels), 1))
        projected_pixels = cameras[np.array(track.frame_indices)].project(positions)
        np.testing.assert_allclose(projected_pixels, track.pixels, atol=0.7)
