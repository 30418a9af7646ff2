"""A solve in a scene with the user's settings, markers and other solves."""

from dataclasses import replace

import bpy
import numpy as np
import pytest

from support.blender import delete_objects, save_and_reopen, select_only
from support.scene_edits import assert_export_equals_rendered_camera


@pytest.fixture
def list_conflicts(load_module):
    return lambda root: "\n".join(load_module("addon.scene.activation").list_scene_conflicts(bpy.context.scene, root))


def get_timing(scene):
    return scene.frame_start, scene.frame_end, round(scene.render.fps / scene.render.fps_base, 3)


@pytest.mark.parametrize("fps", [24, 25])
def test_users_range_and_rate_stay_until_use_in_scene(fps, import_variant, list_conflicts):
    scene = bpy.context.scene
    scene.frame_start, scene.frame_end, scene.render.fps = 5, 90, fps
    root = import_variant(fps=30000 / 1001)
    assert get_timing(scene) == (5, 90, fps)
    assert "5-90, and the solve's 1-16" in list_conflicts(root) and f"{fps} fps, and the plate 29.97" in list_conflicts(
        root
    )
    bpy.ops.setsolve.activate()
    assert get_timing(scene) == (1, 16, 29.97) and list_conflicts(root) == ""


def test_timing_that_a_solve_set_is_replaced_even_after_that_solve_was_deleted(import_variant):
    root = import_variant(fps=50.0)
    delete_objects([root, *root.children])
    import_variant(lambda frame: replace(frame, frame_index=frame.frame_index + 4), fps=25.0)
    assert get_timing(bpy.context.scene) == (5, 20, 25)


@pytest.mark.parametrize(("resolution", "expected"), [((960, 540), (960, 540)), ((500, 500), (480, 270))])
def test_users_resolution_is_replaced_only_if_its_shape_differs(resolution, expected, import_variant):
    render = bpy.context.scene.render
    render.resolution_x, render.resolution_y = resolution
    render.resolution_percentage = 50
    root = import_variant()
    assert (render.resolution_x, render.resolution_y, render.resolution_percentage) == (*expected, 50)
    assert ("from 500x500 to 480x270" in root.setsolve.warnings) == (resolution != expected)


@pytest.mark.parametrize(("unit_system", "expected_scale"), [("METRIC", 100), ("NONE", 1)])
def test_solve_follows_the_unit_scale(unit_system, expected_scale, load_module, import_variant):
    scene = bpy.context.scene
    scene.unit_settings.system, scene.unit_settings.scale_length = unit_system, 0.01
    root = import_variant()
    scene.frame_set(1)
    assert scene.camera.matrix_world.translation.z == pytest.approx(1.6 * expected_scale, rel=0.1)
    assert scene.camera.data.clip_end == pytest.approx(1000 * expected_scale)
    record = load_module("addon.scene.readback").read_scene_cameras(scene, root, "world")
    assert record.frames[0].transform_matrix[2][3] == pytest.approx(scene.camera.location.z)


def test_each_solve_exports_its_own_rate(load_module, import_variant, image_sequence_directory):
    source = str(image_sequence_directory / "plate.1001.png")
    roots = [import_variant(is_movie=False, source=source), import_variant(fps=50.0), import_variant(fps=30.0)]
    scene = bpy.context.scene
    read_scene_cameras = load_module("addon.scene.readback").read_scene_cameras
    assert [read_scene_cameras(scene, root, "world").fps for root in roots] == [24, 50, 30]
    scene.render.fps = 25
    assert [read_scene_cameras(scene, root, "world").fps for root in roots] == [25, 50, 30]


@pytest.mark.parametrize(
    ("marker_frames", "is_overridden"), [((-5, None), True), ((99, None), True), ((9, 1), True), ((-5, 1), False)]
)
def test_camera_marker_that_overrides_the_solve_is_named(marker_frames, is_overridden, import_variant, list_conflicts):
    scene = bpy.context.scene
    other_camera = scene.camera
    root = import_variant()
    for name, frame, camera in zip(("Cut", "Solved"), marker_frames, (other_camera, scene.camera), strict=True):
        if frame is not None:
            scene.timeline_markers.new(name, frame=frame).camera = camera
    scene.frame_set(12)
    assert (scene.camera == other_camera) == is_overridden == ('marker "Cut"' in list_conflicts(root))
    assert bpy.ops.setsolve.export.poll() and scene.timeline_markers["Cut"].camera == other_camera


def test_plate_that_was_moved_without_the_keyframes_is_named(import_variant, list_conflicts):
    root = import_variant()
    root.setsolve.plate.frame_start = 101
    assert "offset by +100 frames" in list_conflicts(root)


@pytest.mark.parametrize("is_overridden", [False, True])
def test_linked_solve_exports_and_refuses_changes(is_overridden, import_variant, tmp_path):
    collection_name = import_variant().users_collection[0].name
    save_and_reopen(tmp_path / "matchmove.blend")
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    scene = bpy.context.scene
    with bpy.data.libraries.load(str(tmp_path / "matchmove.blend"), link=True) as (_, linked):
        linked.collections = [collection_name]
    (collection,) = linked.collections
    scene.collection.children.link(collection)
    if is_overridden:
        collection = collection.override_hierarchy_create(scene, bpy.context.view_layer)
    camera = next(obj for obj in collection.objects if obj.type == "CAMERA")
    select_only([camera])
    bpy.ops.setsolve.activate()
    assert (scene.camera, scene.frame_end) == (camera, 16)
    assert_export_equals_rendered_camera(camera, tmp_path)
    object_count = len(bpy.data.objects)
    for name in ("resolve", "make_proxy", "set_up_composite", "set_origin"):
        with pytest.raises(RuntimeError, match=r"is linked from .*matchmove\.blend") as error:
            getattr(bpy.ops.setsolve, name)()
        assert "Traceback" not in str(error.value)
    assert len(bpy.data.objects) == object_count and np.array_equal(camera.parent.location, (0, 0, 0))
