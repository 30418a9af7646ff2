"""Seeded sequences of edits, Re-solve, undo and reopening. Each step is printed, so a failure shows its sequence."""

from dataclasses import replace

import bpy
import numpy as np
import pytest

from support.blender import save_and_reopen, select_only
from support.scene_edits import CAMERA_EDITS, assert_export_equals_rendered_camera, create_empty, list_fcurves

STEP_COUNT = 14


def find_root():
    return next(obj for obj in bpy.context.scene.objects if obj.setsolve.summary)


def get_part(role):
    return find_root().setsolve.parts[role].object


def parent_to_tracker(root, camera, rng):
    trackers = [part.object for part in root.setsolve.parts if part.name.startswith("track ")]
    create_empty(rng).parent = trackers[rng.integers(len(trackers))]


def add_manual_track(root, camera, rng):
    root.setsolve.plate.tracking.tracks.new(name="Artist's Track", frame=2)


def add_marker(root, camera, rng):
    bpy.context.scene.timeline_markers.new("Artist's Marker", frame=int(rng.integers(1, 17)))


def edit_keyframe(root, camera, rng):
    camera.location.x = 1000 + rng.uniform()
    camera.keyframe_insert("location", index=0, frame=int(rng.integers(100, 10_000)))


def edit_cloud(root, camera, rng):
    get_part("cloud").data.vertices[rng.integers(200)].co.x = 1000 + rng.uniform()


def set_timing(root, camera, rng):
    scene = bpy.context.scene
    scene.frame_end, scene.render.fps = int(rng.integers(300, 400)), int(rng.integers(70, 90))


def set_up_composite(root, camera, rng):
    bpy.ops.setsolve.set_up_composite()


OTHER_EDITS = (parent_to_tracker, add_manual_track, add_marker, edit_keyframe, edit_cloud, set_timing, set_up_composite)


def list_artists_work():
    """Edited keyframes and points count in any object, since Re-solve moves them to a backup."""
    scene, root, camera = bpy.context.scene, find_root(), get_part("camera")
    empties = [obj for obj in scene.objects if obj.name.startswith("Artist")]
    fcurves = [fcurve for obj in scene.objects for fcurve in list_fcurves(obj)]
    meshes = [obj.data for obj in scene.objects if obj.type == "MESH"]
    return {
        *((obj.name, obj.parent and obj.parent.name) for obj in empties),
        *((constraint.name, constraint.target.name) for constraint in camera.constraints),
        *(
            (fcurve.data_path, fcurve.array_index, index, modifier.type)
            for fcurve in (*list_fcurves(camera), *list_fcurves(camera.data))
            for index, modifier in enumerate(fcurve.modifiers)
        ),
        *(fcurve.driver.expression for fcurve in getattr(camera.data.animation_data, "drivers", ())),
        *(tuple(point.co) for fcurve in fcurves for point in fcurve.keyframe_points if point.co.y > 1000),
        *(vertex.co.x for mesh in meshes for vertex in mesh.vertices if vertex.co.x > 1000),
        *(track.name for track in root.setsolve.plate.tracking.tracks if track.name.startswith("Artist")),
        *((marker.name, marker.frame) for marker in scene.timeline_markers if marker.name.startswith("Artist")),
        *(
            tuple(point.co)
            for fcurve in list_fcurves(root)
            if "error" not in fcurve.data_path
            for point in fcurve.keyframe_points
        ),
        (camera.parent.name, *camera.delta_location, *camera.delta_rotation_euler, *root.scale),
        ("plate start", root.setsolve.plate.frame_start),
        (scene.frame_end, scene.render.fps) if scene.frame_end >= 300 else None,
    }


@pytest.mark.parametrize("seed", range(8))
def test_export_equals_the_rendered_camera_and_no_work_is_lost(seed, import_variant, replay_result, tmp_path):
    rng = np.random.default_rng(seed)
    bpy.context.scene.unit_settings.scale_length = 0.01 if seed % 2 else 1
    select_only([import_variant()])
    bpy.ops.ed.undo_push(message="Import")
    history = [list_artists_work()]

    def change_frame(frame):
        focal_px = 380.0 + zoom_px * frame.frame_index
        return None if frame.frame_index == unsolved_index else replace(frame, fl_x=focal_px, fl_y=focal_px)

    for _ in range(STEP_COUNT):
        step = rng.choice(["edit", "resolve", "undo", "reopen"], p=[0.55, 0.2, 0.15, 0.1])
        if step == "edit":
            edit = rng.choice([*CAMERA_EDITS, *OTHER_EDITS])
            print(edit.__name__)
            edit(find_root(), get_part("camera"), rng)
        elif step == "resolve":
            print(step)
            zoom_px, unsolved_index = rng.choice([0, 3]), rng.integers(24)
            replay_result(change_frame)
            bpy.ops.setsolve.resolve()
            assert history[-1] <= list_artists_work()
        elif step == "undo" and len(history) > 1:
            print(step)
            bpy.ops.ed.undo()
            history.pop()
            assert list_artists_work() == history[-1]
        elif step == "reopen":
            print(step)
            save_and_reopen(tmp_path / "shot.blend")
            assert list_artists_work() == history[-1]
            history.clear()
        assert_export_equals_rendered_camera(get_part("camera"), tmp_path)
        if step != "undo":
            bpy.ops.ed.undo_push(message=step)
            history.append(list_artists_work())
