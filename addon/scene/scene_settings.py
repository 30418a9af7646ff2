"""The scene's frame range, frame rate and resolution.

Scene.setsolve stores the values that a solve last applied, and Blender's defaults before the first solve. A scene
value that differs from the stored one was set by the user.
"""

import math

import bpy

from ...inference.formats.records import CamerasRecord
from .stored_solve import find_start_frame, get_frame_indices

_FPS_TOLERANCE = 1e-3
_MAX_EXTRA_WIDTH_RATIO = 0.02


def get_meters_per_unit(scene: bpy.types.Scene) -> float:
    return 1.0 if scene.unit_settings.system == "NONE" else scene.unit_settings.scale_length


def get_frame_range(scene: bpy.types.Scene) -> tuple[int, int]:
    return scene.frame_start, scene.frame_end


def get_plate_frame_range(root: bpy.types.Object, record: CamerasRecord) -> tuple[int, int]:
    frame_start, frame_indices = find_start_frame(root), get_frame_indices(record)
    return frame_start + frame_indices[0], frame_start + frame_indices[-1]


def has_user_frame_range(scene: bpy.types.Scene) -> bool:
    return get_frame_range(scene) != tuple(scene.setsolve.applied_frame_range)


def apply_frame_range(scene: bpy.types.Scene, frame_range: tuple[int, int]) -> None:
    scene.frame_start, scene.frame_end = frame_range
    scene.frame_current = min(max(scene.frame_current, scene.frame_start), scene.frame_end)
    scene.setsolve.applied_frame_range = get_frame_range(scene)


def get_fps(scene: bpy.types.Scene) -> float:
    return scene.render.fps / scene.render.fps_base


def has_fps(scene: bpy.types.Scene, fps: float) -> bool:
    return abs(get_fps(scene) - fps) < _FPS_TOLERANCE


def get_plate_fps(scene: bpy.types.Scene, root: bpy.types.Object, record: CamerasRecord) -> float:
    """An image sequence has no frame rate. It has the user's, but never that of a movie that was solved later."""
    if record.is_movie:
        return record.fps
    return get_fps(scene) if has_user_fps(scene) or not root.setsolve.scene_fps else root.setsolve.scene_fps


def has_user_fps(scene: bpy.types.Scene) -> bool:
    return not has_fps(scene, scene.setsolve.applied_fps)


def apply_fps(scene: bpy.types.Scene, fps: float) -> None:
    if not has_fps(scene, fps):
        scene.render.fps = math.ceil(fps - _FPS_TOLERANCE)
        scene.render.fps_base = scene.render.fps / fps
        scene.setsolve.applied_fps = fps


def get_resolution(scene: bpy.types.Scene) -> tuple[int, int]:
    return scene.render.resolution_x, scene.render.resolution_y


def has_user_resolution(scene: bpy.types.Scene) -> bool:
    return get_resolution(scene) != tuple(scene.setsolve.applied_resolution)


def has_plate_aspect(scene: bpy.types.Scene, record: CamerasRecord) -> bool:
    """Whether the frame has the plate's shape, to half a pixel."""
    render, frame = scene.render, record.frames[0]
    width = render.resolution_x * render.pixel_aspect_x / render.pixel_aspect_y
    return abs(width * frame.h / (frame.w * record.pixel_aspect) - render.resolution_y) <= 0.5


def apply_resolution(scene: bpy.types.Scene, record: CamerasRecord, overscan_factor: float = 1.0) -> None:
    """The frame has exactly the plate's shape, and at least `overscan_factor` times its size."""
    plate_width, plate_height = record.frames[0].w, record.frames[0].h
    width, height = _compute_overscan_resolution(plate_width, plate_height, overscan_factor)
    scene.render.resolution_x, scene.render.resolution_y = scene.setsolve.applied_resolution = width, height
    # The pixel aspect absorbs the rounding of the height.
    pixel_aspect = record.pixel_aspect * (plate_width * height) / (plate_height * width)
    scene.render.pixel_aspect_x = max(pixel_aspect, 1)
    scene.render.pixel_aspect_y = max(1 / pixel_aspect, 1)


def _compute_overscan_resolution(plate_width: int, plate_height: int, overscan_factor: float) -> tuple[int, int]:
    """Returns an even size, which video codecs need, whose aspect ratio is nearest to the plate's."""
    if overscan_factor == 1:
        return plate_width, plate_height
    min_width = 2 * math.ceil(plate_width * overscan_factor / 2)
    widths = range(min_width, math.ceil(min_width * (1 + _MAX_EXTRA_WIDTH_RATIO)) + 1, 2)
    sizes = [(width, 2 * math.ceil(width * plate_height / (2 * plate_width))) for width in widths]
    return min(sizes, key=lambda size: size[1] * plate_width - size[0] * plate_height)
