"""The Nuke camera agrees with the geometry that is exported beside it, and with the plate's frame numbers."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from setsolve.inference.common.progress import ignore_progress
from setsolve.inference.export.formats import export_result
from setsolve.inference.formats.frame_cameras import build_cameras
from setsolve.inference.formats.ply import read_ply
from setsolve.inference.formats.result_directory import read_result
from support.paths import ROOT
from support.readers import read_nuke_cameras


@pytest.fixture(scope="module")
def result():
    return read_result(ROOT / "tests" / "released" / "0.4.0" / "result")


def export_nuke_camera(result, frames, path):
    export_result(replace(result, cameras=replace(result.cameras, frames=frames)), "nuke", path, ignore_progress)
    return read_nuke_cameras(path)[0]


def read_curves(camera, knob):
    return np.array([list(curve.values()) for curve in camera[knob]]).T


def build_rotations(angles_deg):
    tilt, pan, roll = angles_deg.T
    return Rotation.from_euler("zxy", np.column_stack([roll, tilt, pan]), degrees=True)


def test_exported_ply_is_in_the_world_of_the_nuke_camera(result, tmp_path):
    camera = export_nuke_camera(result, result.cameras.frames, tmp_path / "camera.nk")
    export_result(result, "ply", tmp_path / "cloud.ply", ignore_progress)
    positions = trimesh.load(tmp_path / "cloud.ply").vertices
    rotations = build_rotations(read_curves(camera, "rotate"))
    expected_cameras = build_cameras(result.cameras.frames)
    for index, translation in enumerate(read_curves(camera, "translate")):
        camera_points = rotations[index].inv().apply(positions - translation) * [1, -1, -1]
        expected_points = expected_cameras[index].transform_to_camera(result.cloud.positions)
        np.testing.assert_allclose(camera_points, expected_points, atol=1e-4)
    normals = read_ply(tmp_path / "cloud.ply", len(result.cloud)).normals
    np.testing.assert_array_equal(normals, result.cloud.normals[:, [0, 2, 1]] * [1, 1, -1])


def test_keys_are_on_the_frame_numbers_of_the_plate(result, tmp_path):
    frames = [replace(result.cameras.frames[index], frame_number=1001 + index) for index in (2, 3, 6)]
    camera = export_nuke_camera(result, frames, tmp_path / "camera.nk")
    for knob in ("translate", "rotate", "focal", "win_translate"):
        assert {tuple(curve) for curve in camera[knob]} == {(1003, 1004, 1007)}


@pytest.mark.parametrize(
    ("tilt_range_deg", "pan_range_deg"),
    [((80, 80), (150, 210)), ((20, -20), (30, 40)), ((0, 0), (0, 50))],
    ids=["pan_through_180", "tilt_through_nadir", "top_down"],
)
def test_rotation_interpolates_between_frames(tilt_range_deg, pan_range_deg, result, tmp_path):
    frames = result.cameras.frames
    angles_deg = np.linspace(*np.transpose([tilt_range_deg, pan_range_deg]), len(frames))
    angles_deg += np.random.default_rng(0).normal(0, 0.1, angles_deg.shape)
    matrices = np.tile(np.eye(4), (len(frames), 1, 1))
    matrices[:, :3, :3] = Rotation.from_euler("xz", angles_deg, degrees=True).as_matrix()
    frames = [replace(frame, transform_matrix=matrix.tolist()) for frame, matrix in zip(frames, matrices, strict=True)]
    keys_deg = read_curves(export_nuke_camera(result, frames, tmp_path / "camera.nk"), "rotate")
    keyed, subframes = build_rotations(keys_deg), build_rotations((keys_deg[:-1] + keys_deg[1:]) / 2)
    expected = Rotation.from_euler("x", -90, degrees=True) * Rotation.from_matrix(matrices[:, :3, :3])
    assert (keyed * expected.inv()).magnitude().max() < 1e-6
    assert ((subframes * keyed[:-1].inv()).magnitude() < (keyed[1:] * keyed[:-1].inv()).magnitude()).all()
