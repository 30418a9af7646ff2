"""Edits that an artist makes to a solve, and a comparison of an export with the camera that Blender renders.

Each edit takes the root, the solved camera and a NumPy random generator.
"""

import bpy
import numpy as np
from bpy_extras import anim_utils

from .readers import read_usd_camera

Y_UP_FROM_Z_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def list_fcurves(owner):
    data = owner.animation_data
    channelbag = data and anim_utils.action_get_channelbag_for_slot(data.action, data.action_slot)
    return list(channelbag.fcurves) if channelbag else []


def create_empty(rng):
    empty = bpy.data.objects.new("Artist's Empty", None)
    bpy.context.scene.collection.objects.link(empty)
    keyframe_transform(empty, rng)
    return empty


def keyframe_transform(obj, rng):
    scene = bpy.context.scene
    for frame in (scene.frame_start, scene.frame_end):
        obj.location, obj.rotation_euler = rng.uniform(-3, 3, 3), rng.uniform(-0.5, 0.5, 3)
        for data_path in ("location", "rotation_euler"):
            obj.keyframe_insert(data_path, frame=frame)


def add_constraint(root, camera, rng):
    constraint = camera.constraints.new("DAMPED_TRACK")
    constraint.target, constraint.track_axis, constraint.influence = create_empty(rng), "TRACK_NEGATIVE_Z", 0.3


def insert_parent(root, camera, rng):
    empty = create_empty(rng)
    empty.parent, camera.parent = camera.parent, empty


def replace_parent(root, camera, rng):
    camera.parent = create_empty(rng)


def keyframe_root(root, camera, rng):
    keyframe_transform(root, rng)


def scale_root(root, camera, rng):
    root.scale = (rng.uniform(0.5, 3),) * 3


def set_delta_transform(root, camera, rng):
    camera.delta_location, camera.delta_rotation_euler = rng.uniform(-1, 1, 3), rng.uniform(-0.2, 0.2, 3)


def add_noise_modifier(root, camera, rng):
    fcurves = list_fcurves(camera)
    fcurves[rng.integers(len(fcurves))].modifiers.new("NOISE").strength = 0.2


def add_lens_modifier(root, camera, rng):
    camera.data.keyframe_insert("lens", frame=1)
    next(fcurve for fcurve in list_fcurves(camera.data) if fcurve.data_path == "lens").modifiers.new("NOISE")


def delete_some_keyframes(root, camera, rng):
    for fcurve in list_fcurves(camera)[:4]:
        if len(points := fcurve.keyframe_points) > 3:
            points.remove(points[rng.integers(len(points))])
            points.remove(points[0])


def drive_shift(root, camera, rng):
    camera.data.driver_add("shift_y").driver.expression = f"frame % 7 * {rng.uniform(0.001, 0.01):.4f}"


def change_sensor_fit(root, camera, rng):
    camera.data.sensor_fit = "VERTICAL"
    camera.data.sensor_height = rng.uniform(15, 25)
    camera.data.shift_x = rng.uniform(-0.1, 0.1)


def move_plate_in_time(root, camera, rng):
    camera.data.background_images[0].clip.frame_start += int(rng.integers(1, 5))


CAMERA_EDITS = (
    add_constraint,
    insert_parent,
    replace_parent,
    keyframe_root,
    scale_root,
    set_delta_transform,
    add_noise_modifier,
    add_lens_modifier,
    delete_some_keyframes,
    drive_shift,
    change_sensor_fit,
    move_plate_in_time,
)


def measure_rendered_camera(scene, camera, scene_frame):
    """Returns world_from_camera in metres without scale, and the x and y rows of the projection matrix."""
    scene.frame_set(scene_frame)
    depsgraph = bpy.context.evaluated_depsgraph_get()
    evaluated, render = camera.evaluated_get(depsgraph), scene.render
    world_from_camera = np.array(evaluated.matrix_world.normalized())
    world_from_camera[:3, 3] *= scene.unit_settings.scale_length
    projection = evaluated.calc_matrix_camera(
        depsgraph,
        x=render.resolution_x,
        y=render.resolution_y,
        scale_x=render.pixel_aspect_x,
        scale_y=render.pixel_aspect_y,
    )
    return world_from_camera, np.array(projection)[:2]


def assert_export_equals_rendered_camera(camera, output_directory, frame_count=16):
    """Exports the current solve as USD, and compares each frame of the plate."""
    scene = bpy.context.scene
    path = output_directory / f"{len(list(output_directory.glob('*.usda')))}.usda"
    assert bpy.ops.setsolve.export(format="USD", filepath=str(path)) == {"FINISHED"}
    first_frame = camera.data.background_images[0].clip.frame_start
    for index, (world_from_camera, projection) in enumerate(read_usd_camera(path, range(1, frame_count + 1))):
        expected_pose, expected_projection = measure_rendered_camera(scene, camera, first_frame + index)
        pose = np.array(world_from_camera)
        pose[:3, 3] /= 100
        np.testing.assert_allclose(pose, Y_UP_FROM_Z_UP @ expected_pose, atol=1e-4)
        np.testing.assert_allclose(np.array(projection)[:2], expected_projection, atol=1e-4)
