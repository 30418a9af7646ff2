"""Accessors and measurements for a real Blender scene."""

import json
from pathlib import Path

import bpy
import numpy as np
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Matrix, Vector

WORLD_FROM_ROOT = Matrix.LocRotScale((3, -2, 1), Matrix.Rotation(0.7, 3, (1, 2, 5)), (2.5,) * 3)
"""An arbitrary similarity transform, for tests that move a solve's root."""
_SNAPSHOT_DATA_TYPES = (
    "objects",
    "collections",
    "cameras",
    "meshes",
    "movieclips",
    "images",
    "node_groups",
    "materials",
    "actions",
)


def transform_root_to_world(points):
    return points @ np.array(WORLD_FROM_ROOT)[:3, :3].T + np.array(WORLD_FROM_ROOT.translation)


def measure_scene_frames(scene):
    """Returns a cameras.json frame for each scene frame, with intrinsics measured by projecting through Blender."""
    camera = scene.camera
    width, height = scene.render.resolution_x, scene.render.resolution_y
    clip = get_plate_clip(scene)
    frames = []
    for frame_number in range(scene.frame_start, scene.frame_end + 1):
        scene.frame_set(frame_number)
        on_axis, off_axis = (
            world_to_camera_view(scene, camera, camera.matrix_world @ Vector((offset, offset, -1))) for offset in (0, 1)
        )
        frames.append(
            {
                "file_path": clip.filepath,
                "frame_index": frame_number - clip.frame_start,
                "frame_number": frame_number,
                "transform_matrix": np.array(camera.matrix_world).tolist(),
                "w": width,
                "h": height,
                "fl_x": (off_axis.x - on_axis.x) * width,
                "fl_y": (off_axis.y - on_axis.y) * height,
                "cx": on_axis.x * width,
                "cy": (1 - on_axis.y) * height,
                **{coefficient: getattr(clip.tracking.camera, coefficient) for coefficient in ("k1", "k2", "k3")},
                **{"p1": 0, "p2": 0, "status": "tracked", "error_px": None},
            }
        )
    return frames


def get_cloud_object(scene):
    return next(child for child in scene.camera.parent.children if child.type == "MESH")


def get_plate_clip(scene):
    return scene.camera.data.background_images[0].clip


def get_track_empties(root):
    return [child for child in root.children if child.type == "EMPTY"]


def create_stripe_mask(min_x, max_x):
    """Returns a full-height rectangle. Mask coordinates run from 0 to 1 along the image's long side."""
    mask = bpy.data.masks.new("Actor")
    spline = mask.layers.new().splines.new()
    spline.points.add(3)
    spline.use_cyclic = True
    for point, corner in zip(spline.points, [(min_x, 0), (max_x, 0), (max_x, 1), (min_x, 1)], strict=True):
        point.co = point.handle_left = point.handle_right = corner
    return mask


def render_scene(scene, output_path):
    scene.view_settings.view_transform = "Standard"
    scene.render.filepath = str(output_path)
    bpy.ops.render.render(write_still=True)
    return read_pixels(output_path)


def read_pixels(path):
    """Returns RGBA from 0 to 1 in the file's colour space, (height, width, 4), top row first."""
    image = bpy.data.images.load(str(path))
    return np.array(image.pixels[:]).reshape(image.size[1], image.size[0], 4)[::-1]


def snapshot_scene(scene):
    """Returns the state that a failed or cancelled job must not change."""
    return {
        **{data_type: sorted(getattr(bpy.data, data_type).keys()) for data_type in _SNAPSHOT_DATA_TYPES},
        "scene_camera": scene.camera.name,
        "frame_range": (scene.frame_start, scene.frame_end),
        "resolution_x": scene.render.resolution_x,
        "fps": scene.render.fps,
    }


def read_worker_call(root):
    """Returns what the replay worker received for the solve's last result."""
    return json.loads(Path(root.setsolve.folder, "call.json").read_bytes())


def select_only(objects):
    """The first object becomes the active one."""
    for obj in bpy.context.scene.objects:
        obj.select_set(obj in objects)
    bpy.context.view_layer.objects.active = objects[0]


def delete_objects(objects):
    """As the user does. Unlike bpy.data.objects.remove, it leaves an object that a property points to in bpy.data."""
    select_only(objects)
    bpy.ops.object.delete()


def save_and_reopen(path):
    bpy.ops.wm.save_as_mainfile(filepath=str(path))
    bpy.ops.wm.open_mainfile(filepath=str(path))
