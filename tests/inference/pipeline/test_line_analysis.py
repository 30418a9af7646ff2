"""The orientation and focal length that a locked shot gets from its lines."""

import cv2
import numpy as np
import pytest

from setsolve.inference.common.diagnostics import DiagnosticCode
from support.line_scenes import IMAGE_SIZE, build_oriented_cameras, project_random_segments
from support.solving import solve_footage


def test_locked_shot_gets_its_focal_length_and_pitch_from_vanishing_points(tmp_path):
    camera = build_oriented_cameras(35, -15, focal_px=800)[0]
    segments = project_random_segments(camera, np.tile(np.eye(3), (25, 1)), np.random.default_rng(0), noise_px=0)
    supersampled = np.full(4 * IMAGE_SIZE[::-1], 200, np.uint8)
    cv2.polylines(supersampled, list((4 * segments).astype(np.int32)), False, 40, 12)
    for index in range(6):
        cv2.imwrite(str(tmp_path / f"{index}.png"), cv2.resize(supersampled, IMAGE_SIZE, interpolation=cv2.INTER_AREA))

    result = solve_footage(tmp_path, cameras_only=True)
    codes = {diagnostic.code for diagnostic in result.report.diagnostics}
    assert DiagnosticCode.FOCAL_FROM_VANISHING_POINTS in codes
    assert DiagnosticCode.FOCAL_UNOBSERVABLE not in codes
    frame = result.cameras.frames[0]
    assert frame.fl_x == pytest.approx(800, rel=0.05)
    assert np.degrees(np.arcsin(-frame.transform_matrix[2][2])) == pytest.approx(-15, abs=1)
    assert result.report.up_sigma_deg < 3
    assert max(track.error_px for track in result.cameras.tracks) < 0.1
