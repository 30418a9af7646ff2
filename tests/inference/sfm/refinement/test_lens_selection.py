"""Lenses that the centred radial model cannot describe."""

import numpy as np
import OpenImageIO as oiio
import pytest

from setsolve.inference.common.progress import ignore_progress
from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
from setsolve.inference.export.stmaps import write_stmaps
from setsolve.inference.formats.frame_cameras import build_intrinsics
from setsolve.inference.geometry.intrinsics import create_pixel_grid
from support.solving import solve_accurately

SIZE = (480, 270)


def test_fisheye_is_solved_and_its_stmap_holds_up_to_the_corners(tmp_path):
    spec = ShotSpec("walk", 14, SIZE, focal_ratio=0.46, is_fisheye=True, path_scale=0.4, seed=45)
    record = solve_accurately(spec, tmp_path).cameras
    assert record.frames[0].fisheye == pytest.approx([0, 0, 0], abs=0.01)

    write_stmaps(record, tmp_path / "maps", ignore_progress)
    st = oiio.ImageBuf(str(tmp_path / "maps" / "redistort.exr")).get_pixels()[..., :2]
    overscan = oiio.ImageBuf(str(tmp_path / "maps" / "undistort.exr")).spec()
    normalized = (st - 0.5) * [overscan.width, -overscan.height] / record.frames[0].fl_x
    true_pixels = SyntheticShot(spec).cameras.intrinsics[0].project(np.dstack([normalized, np.ones(SIZE[::-1])]))
    assert st.min() >= 0 and st.max() <= 1
    assert np.abs(true_pixels - create_pixel_grid(np.array(SIZE))).max() < 1


def test_tangential_distortion_is_estimated(tmp_path):
    spec = ShotSpec("orbit", 14, SIZE, focal_ratio=0.55, k1=-0.05, p1=0.015, path_scale=0.6, shake_deg=1, seed=46)
    frames = solve_accurately(spec, tmp_path).cameras.frames
    assert build_intrinsics(frames).distortion[0, 3:] == pytest.approx([0.015, 0], abs=0.002)


def test_off_center_crop_moves_the_principal_point(tmp_path):
    spec = ShotSpec("walk", 14, SIZE, crop_offset_ratio=0.2, path_scale=0.6, shake_deg=1, seed=47)
    frame = solve_accurately(spec, tmp_path).cameras.frames[0]
    assert (frame.cx, frame.cy) == pytest.approx((0.7 * 480, 135), abs=3)
