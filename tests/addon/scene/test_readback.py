"""Reading a solve back from the scene."""

from dataclasses import replace
from functools import partial

import bpy
import numpy as np
import pytest

from support.scene_edits import CAMERA_EDITS, assert_export_equals_rendered_camera


@pytest.mark.parametrize(
    ("result_engine", "summary"),
    [("online3r", "Any text (tracks)"), ("", "16 of 16 frames, 0.10 px, 1,000 points (online3r)")],
    ids=["current", "0.4"],
)
def test_result_has_the_engine_that_solved_it(result_engine, summary, load_module, import_solve):
    root = import_solve("small")
    assert root.setsolve.result_engine == "tracks"
    root.setsolve.result_engine = result_engine
    root.setsolve.summary = summary
    result = load_module("addon.scene.readback").read_scene_result(bpy.context.scene, root, "root", with_cloud=False)
    assert result.report.engine == "online3r"


@pytest.mark.parametrize("edit", CAMERA_EDITS, ids=lambda edit: edit.__name__)
def test_export_equals_the_rendered_camera(edit, import_variant, tmp_path):
    root = import_variant()
    camera = bpy.context.scene.camera
    edit(root, camera, np.random.default_rng(0))
    assert_export_equals_rendered_camera(camera, tmp_path)


def test_export_includes_the_users_keyframe_on_an_unsolved_frame(import_variant, tmp_path):
    import_variant(lambda frame: None if frame.frame_index in (0, 7) else frame)
    camera = bpy.context.scene.camera
    camera.location = (5, 5, 5)
    camera.keyframe_insert("location", frame=8)
    assert_export_equals_rendered_camera(camera, tmp_path)


def test_hidden_camera_is_evaluated_and_unkeyed_changes_stay(load_module, import_variant):
    root = import_variant(lambda frame: replace(frame, fl_x=400.0 + frame.frame_index))
    scene, cube = bpy.context.scene, bpy.data.objects["Cube"]
    read_cameras = partial(load_module("addon.scene.readback").read_scene_cameras, scene, root, "world")
    expected = read_cameras()
    scene.camera.hide_viewport = root.hide_viewport = root.users_collection[0].hide_viewport = True
    cube.keyframe_insert("location", frame=1)
    scene.frame_set(5)
    cube.location.x = 7
    assert read_cameras() == expected and expected.frames[9].fl_x == pytest.approx(409)
    assert (scene.frame_current, cube.location.x, len(bpy.data.scenes)) == (5, 7, 1)


@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [("shear", "sheared or mirrored"), ("mirror", "sheared or mirrored"), ("type", "ORTHO"), ("physics", "Bake")],
)
def test_camera_that_cannot_be_exported_is_rejected(fault, expected_message, import_variant, tmp_path):
    root = import_variant()
    if fault == "type":
        bpy.context.scene.camera.data.type = "ORTHO"
    elif fault == "physics":
        bpy.ops.rigidbody.object_add()
        root.parent = bpy.data.objects["Cube"]
    else:
        root.scale.x = 2 if fault == "shear" else -1
    with pytest.raises(RuntimeError, match=expected_message):
        bpy.ops.setsolve.export(format="USD", filepath=str(tmp_path / "camera"))
    assert not list(tmp_path.glob("camera*")) and len(bpy.data.scenes) == 1
