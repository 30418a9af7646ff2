"""Compatibility with the files in tests/released, which earlier releases wrote and which must never change."""

import bpy
import numpy as np
import pytest

from support.blender import get_cloud_object, get_plate_clip, measure_scene_frames
from support.paths import ROOT

RELEASED_DIRECTORY = ROOT / "tests" / "released"
RELEASE_DIRECTORIES = sorted(RELEASED_DIRECTORY.glob("*.*.*"))


@pytest.mark.parametrize("release_directory", RELEASE_DIRECTORIES, ids=lambda directory: directory.name)
def test_released_result_and_blend_file_load_completely(read_result, release_directory):
    result = read_result(release_directory / "result")
    bpy.ops.wm.open_mainfile(filepath=str(release_directory / "shot.blend"))
    scene = bpy.context.scene
    assert (scene.setsolve.engine, scene.setsolve.attention, scene.setsolve.end) == ("TRACKS", "DENSE", 12)
    assert scene.camera.parent.setsolve.summary == result.report.format_summary()
    assert len(get_cloud_object(scene).data.vertices) == len(result.cloud) > 100
    for measured, expected in zip(measure_scene_frames(scene), result.cameras.frames, strict=True):
        np.testing.assert_allclose(measured["transform_matrix"], expected.transform_matrix, atol=1e-4)
        assert measured["fl_x"] == pytest.approx(expected.fl_x, rel=1e-4)


def test_solve_from_first_release_can_be_resolved_in_place_and_exported(render_movie, tmp_path):
    bpy.ops.wm.open_mainfile(filepath=str(RELEASED_DIRECTORY / "0.1.0" / "shot.blend"))
    scene = bpy.context.scene
    camera = scene.camera
    frames_before = measure_scene_frames(scene)
    get_plate_clip(scene).filepath = str(render_movie("small"))
    with pytest.raises(RuntimeError, match="Press Re-solve first"):
        bpy.ops.setsolve.export(format="USD", filepath=str(tmp_path / "camera.usda"))
    bpy.ops.setsolve.resolve(dense_cloud=False)
    assert scene.camera == camera and len(bpy.data.collections["Before Re-solve"].objects) == 2
    for after, before in zip(measure_scene_frames(scene), frames_before, strict=True):
        np.testing.assert_allclose(after["transform_matrix"], before["transform_matrix"], atol=0.02)
    assert bpy.ops.setsolve.export(format="USD", filepath=str(tmp_path / "camera.usda")) == {"FINISHED"}
