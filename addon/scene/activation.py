"""Makes a scene render one of its solves, and finds the settings that prevent it."""

from collections.abc import Iterator

import bpy

from ...inference.common.errors import SetSolveError
from ...inference.formats.records import CamerasRecord
from . import scene_settings
from .camera import get_first_keyframe
from .composite import configure_render, has_composite_plate, update_composite
from .composite_nodes import adopt_composite_nodes, find_composite_plate
from .parts import CAMERA_ROLE, find_part, find_referenced_object, is_editable, is_edited, list_cameras
from .stored_solve import find_plate, find_start_frame, find_stored_record, has_camera_per_photo, read_stored_record

_REMEDY = "Press Use in Scene to change it."


def set_up_composite(scene: bpy.types.Scene, root: bpy.types.Object) -> list[str]:
    """Returns warnings. A repeated call adds no nodes."""
    if not has_composite_plate(root):
        raise SetSolveError(
            f'"{root.name}" has no camera with a clip as its background. '
            "A composite needs a solve of a movie or an image sequence."
        )
    warnings = activate_solve(scene, root, create_composite=True)
    configure_render(scene, find_plate(root))
    return warnings


def activate_solve(
    scene: bpy.types.Scene, root: bpy.types.Object, replace_user_settings: bool = False, create_composite: bool = False
) -> list[str]:
    """Sets the scene's camera, resolution and timing, and the composite if there is one. Returns warnings."""
    record = read_stored_record(root)
    if not (cameras := list_cameras(root)):
        raise SetSolveError(f'The camera of "{root.name}" was deleted. Press Re-solve to restore it.')
    if scene.camera not in cameras or not has_camera_per_photo(record):
        scene.camera = cameras[0]
    overscan_factor = 1.0
    adopt_composite_nodes(scene)
    if create_composite or (find_composite_plate(scene) and has_composite_plate(root) and is_editable(root)):
        overscan_factor = update_composite(scene, root, reset_visibility=create_composite)
    user_resolution = scene_settings.get_resolution(scene) if scene_settings.has_user_resolution(scene) else None
    # A resolution with the plate's shape, such as half its size, also fits the camera.
    keeps_resolution = user_resolution and scene_settings.has_plate_aspect(scene, record)
    if replace_user_settings or create_composite or not keeps_resolution:
        scene_settings.apply_resolution(scene, record, overscan_factor)
    if not has_camera_per_photo(record):
        keeps_range = not replace_user_settings and scene_settings.has_user_frame_range(scene)
        if not keeps_range:
            scene_settings.apply_frame_range(scene, scene_settings.get_plate_frame_range(root, record))
        # A user who has set the range may also have chosen the default rate.
        if replace_user_settings or not (keeps_range or scene_settings.has_user_fps(scene)):
            scene_settings.apply_fps(scene, scene_settings.get_plate_fps(scene, root, record))
    if user_resolution in (None, resolution := scene_settings.get_resolution(scene)):
        return []
    return ["The resolution changed from {}x{} to {}x{}, to fit the plate.".format(*user_resolution, *resolution)]


def list_scene_conflicts(scene: bpy.types.Scene, root: bpy.types.Object) -> list[str]:
    """Returns the reasons why the scene does not render the solve as it was shot. The panel calls it on each redraw."""
    if not (record := find_stored_record(root)):
        return []
    conflicts = [] if has_camera_per_photo(record) else list(_list_timeline_conflicts(scene, root, record))
    if scene.camera in list_cameras(root):
        return [*conflicts, *_list_settings_conflicts(scene, root, record)]
    return conflicts or [f"The scene's camera is not this solve's. {_REMEDY}"]


def list_keyframe_conflicts(root: bpy.types.Object) -> list[str]:
    """Detects a plate that was moved in time without its camera."""
    camera, record = find_part(root, CAMERA_ROLE), find_stored_record(root)
    if not camera or not record or (first_keyframe := get_first_keyframe(camera)) is None:
        return []
    offset = find_start_frame(root) + record.frames[0].frame_index - first_keyframe
    if not offset or is_edited(root, CAMERA_ROLE):
        return []
    return [f"The plate is offset by {offset:+d} frames from the camera's keys. Press Re-solve to move the keys."]


def _list_timeline_conflicts(scene: bpy.types.Scene, root: bpy.types.Object, record: CamerasRecord) -> Iterator[str]:
    yield from list_keyframe_conflicts(root)
    cameras = list_cameras(root)
    for marker in _list_camera_markers(scene, *scene_settings.get_plate_frame_range(root, record)):
        if marker.camera not in cameras:
            yield (
                f'The timeline marker "{marker.name}" on frame {marker.frame} makes the scene render through '
                f'"{marker.camera.name}" during this shot. Delete it, or bind it to the solved camera.'
            )
            return


def _list_settings_conflicts(scene: bpy.types.Scene, root: bpy.types.Object, record: CamerasRecord) -> Iterator[str]:
    if not has_camera_per_photo(record):
        frame_range = scene_settings.get_frame_range(scene)
        if frame_range != (plate_range := scene_settings.get_plate_frame_range(root, record)):
            yield "The scene's frame range is {}-{}, and the solve's {}-{}. {}".format(
                *frame_range, *plate_range, _REMEDY
            )
        if not scene_settings.has_fps(scene, plate_fps := scene_settings.get_plate_fps(scene, root, record)):
            yield f"The scene has {scene_settings.get_fps(scene):.5g} fps, and the plate {plate_fps:.5g}. {_REMEDY}"
    if not scene_settings.has_plate_aspect(scene, record):
        yield f"The scene's aspect ratio is not the plate's. {_REMEDY}"
    if composite_plate := find_composite_plate(scene):
        render_camera = find_referenced_object(root, "render_camera")
        if composite_plate != find_plate(root):
            yield f'The composite shows the plate of another solve, "{composite_plate.name}". Press Set Up Composite.'
        elif render_camera and scene.camera != render_camera:
            yield f'The composite needs "{render_camera.name}" as the scene\'s camera. {_REMEDY}'
        elif (
            render_camera
            and (camera := find_part(root, CAMERA_ROLE))
            and camera.data.dof.focus_object not in (None, render_camera.data.dof.focus_object)
        ):
            yield f'"{render_camera.name}" does not have the focus object of "{camera.name}". {_REMEDY}'


def _list_camera_markers(scene: bpy.types.Scene, first_frame: int, last_frame: int) -> list[bpy.types.TimelineMarker]:
    """Returns the markers that select the camera in that range. Before the first marker, Blender uses the first."""
    markers = [marker for marker in scene.timeline_markers if marker.camera and not marker.camera.hide_render]
    markers.sort(key=lambda marker: marker.frame)
    earlier_markers = [marker for marker in markers if marker.frame <= first_frame] or markers[:1]
    initial_markers = [marker for marker in earlier_markers if marker.frame == earlier_markers[-1].frame][:1]
    return initial_markers + [marker for marker in markers if first_frame < marker.frame <= last_frame]
