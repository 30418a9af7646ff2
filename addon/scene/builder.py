"""Builds a result as one collection under one root empty, or updates an existing solve in place."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import bpy
import numpy as np

from ...inference.formats.records import CamerasRecord, FrameRecord, Result
from ...inference.formats.result_directory import format_cameras_json
from .activation import activate_solve
from .backup import backup_edited_objects, prepare_parts_for_reuse
from .camera import create_camera, set_camera_animation
from .cloud import create_cloud_mesh, create_cloud_object
from .composite import has_composite_plate, update_composite_lens
from .composite_nodes import adopt_composite_nodes
from .data_blocks import is_linked
from .mask_overlay import remove_mask_overlay
from .parts import (
    CAMERA_ROLE,
    CLOUD_ROLE,
    PHOTO_ROLE_PREFIX,
    TRACK_ROLE_PREFIX,
    TRACKS_COLLECTION_PROPERTY,
    find_part,
    find_referenced_object,
    find_tracks_collection,
    get_parts,
    list_cameras,
    list_other_roots,
    record_part,
    record_parts,
)
from .plate import (
    ClipSettings,
    add_clip_background,
    add_photo_background,
    find_clip_background,
    load_clip,
    set_clip_lens,
)
from .scene_settings import get_fps, get_meters_per_unit
from .solve_review import ERROR_PROPERTY, keyframe_errors, update_timeline_markers
from .stored_solve import find_plate, has_camera_per_photo
from .trackers import create_track_empty, update_clip_tracks
from .viewports import configure_viewports

_UNREADABLE_WARNING = "The camera has no plate: Blender cannot read this footage. Convert it to PNG or EXR."
_ORIENTATION_WARNING = (
    "The camera has no plate: Blender ignores the EXIF orientation of these files. Save them upright."
)
_NUMBERING_WARNING = (
    "The camera has no plate: Blender plays only equally sized files with the frame as the last number in their name, "
    "and no negative frames."
)
_MAX_EMPTY_COUNT = 150


def build_solve(
    scene: bpy.types.Scene, result: Result, shot_name: str, result_directory: Path, clip_settings: ClipSettings
) -> bpy.types.Object:
    """Returns the new root, whose local space is in metres. The solve becomes the scene's active one."""
    root = bpy.data.objects.new(f"{shot_name} Root", None)
    root.scale = (1 / get_meters_per_unit(scene),) * 3
    root.setsolve.scene_fps = get_fps(scene)
    collection = bpy.data.collections.new(f"{shot_name} Solve")
    collection.objects.link(root)
    scene.collection.children.link(collection)
    _populate_root(scene, root, result, shot_name, result_directory, clip_settings, reused_parts={}, backup_warnings=[])
    add_warnings(root, activate_solve(scene, root))
    configure_viewports(scene)
    return root


def replace_solve(
    scene: bpy.types.Scene,
    root: bpy.types.Object,
    result: Result,
    shot_name: str,
    result_directory: Path,
    clip_settings: ClipSettings,
) -> None:
    """Reuses the root, camera and cloud objects, so that references to them stay valid."""
    # Deleting the camera leaves its overscan camera in the scene.
    was_active = not is_linked(scene.camera) or scene.camera in (
        *list_cameras(root),
        find_referenced_object(root, "render_camera"),
    )
    adopt_composite_nodes(scene)
    root.setsolve.plate = find_plate(root)
    reused_parts, backup_warnings = prepare_parts_for_reuse(root, {*group_frames_by_role(result.cameras), CLOUD_ROLE})
    _make_plate_single_user(root)
    remove_mask_overlay(root)
    _populate_root(scene, root, result, shot_name, result_directory, clip_settings, reused_parts, backup_warnings)
    if root.setsolve.distortion and has_composite_plate(root):
        update_composite_lens(root)
    if was_active:
        add_warnings(root, activate_solve(scene, root))


def complete_solve(root: bpy.types.Object, result: Result, shot_name: str) -> None:
    """Adds the dense cloud to a solve whose cameras were imported early. No other object changes."""
    cloud_object = get_parts(root).get(CLOUD_ROLE)
    backup_warnings = backup_edited_objects(
        root, {CLOUD_ROLE: cloud_object} if cloud_object else {}, "Before the Cloud"
    )
    record_part(root, CLOUD_ROLE, _update_or_create_cloud(root, cloud_object, result, shot_name))
    solve_info = root.setsolve
    solve_info.summary = result.report.format_summary()
    solve_info.mask_count = len(result.mask_pngs)
    add_warnings(root, [*result.report.warnings, *backup_warnings])


def add_warnings(root: bpy.types.Object, warnings: Sequence[str]) -> None:
    root.setsolve.warnings = "\n".join(dict.fromkeys([*root.setsolve.warnings.splitlines(), *warnings]))


def group_frames_by_role(record: CamerasRecord) -> dict[str, Sequence[FrameRecord]]:
    if has_camera_per_photo(record):
        return {PHOTO_ROLE_PREFIX + Path(frame.file_path).name: [frame] for frame in record.frames}
    return {CAMERA_ROLE: record.frames}


def _make_plate_single_user(root: bpy.types.Object) -> None:
    """A duplicated solve shares its clip with the original. The camera's data must already have a single user."""
    plate = find_plate(root)
    if plate and (plate.library or any(find_plate(other) == plate for other in list_other_roots(root))):
        root.setsolve.plate = plate.copy()
        if (camera := find_part(root, CAMERA_ROLE)) and (background := find_clip_background(camera)):
            background.clip = root.setsolve.plate


def _populate_root(
    scene: bpy.types.Scene,
    root: bpy.types.Object,
    result: Result,
    shot_name: str,
    result_directory: Path,
    clip_settings: ClipSettings,
    reused_parts: dict[str, bpy.types.Object],
    backup_warnings: list[str],
) -> None:
    """Updates `reused_parts`, and creates the missing parts."""
    record = result.cameras
    parts = dict(reused_parts)
    warnings = list(backup_warnings)
    for role, frames in group_frames_by_role(record).items():
        if role not in parts:
            name = f"{shot_name} Camera" if role == CAMERA_ROLE else Path(frames[0].file_path).stem
            camera = create_camera(name, get_meters_per_unit(scene))
            camera.parent = root
            root.users_collection[0].objects.link(camera)
            parts[role] = camera
            if warning := _add_plate(scene, root, camera, frames, record, clip_settings):
                warnings.append(warning)
        set_camera_animation(parts[role], frames, record, clip_settings.frame_start)
        if role != CAMERA_ROLE and frames[0].error_px is not None:
            parts[role][ERROR_PROPERTY] = frames[0].error_px
    parts[CLOUD_ROLE] = _update_or_create_cloud(root, parts.get(CLOUD_ROLE), result, shot_name)

    track_names = [track.name for track in record.tracks]
    if CAMERA_ROLE in parts:
        keyframe_errors(root, record, clip_settings.frame_start)
        update_timeline_markers(scene, root, result, clip_settings.frame_start)
        if plate := root.setsolve.plate:
            set_clip_lens(plate, record)
            track_names = update_clip_tracks(plate, record)
    if record.tracks:
        parts |= _add_track_empties(root, record, track_names, shot_name)

    record_parts(root, parts)
    _store_solve_info(root, result, result_directory, list(dict.fromkeys(warnings)))


def _store_solve_info(
    root: bpy.types.Object, result: Result, result_directory: Path, import_warnings: list[str]
) -> None:
    report = result.report
    solve_info = root.setsolve
    solve_info.summary = report.format_summary()
    solve_info.result_engine = report.engine
    solve_info.engine_reason = report.engine_reason
    solve_info.folder = str(result_directory)
    solve_info.grade = report.grade
    solve_info.verdict = report.grade_description
    solve_info.mask_count = len(result.mask_pngs)
    solve_info.readout_ms = report.readout_ms
    solve_info.record = format_cameras_json(replace(result.cameras, tracks=[]))
    solve_info.scale = solve_info.scale or report.scale_description
    solve_info.warnings = "\n".join([*report.warnings, *import_warnings])


def _add_track_empties(
    root: bpy.types.Object, record: CamerasRecord, track_names: list[str], shot_name: str
) -> dict[str, bpy.types.Object]:
    """Returns the new empties by role."""
    if not (collection := find_tracks_collection(root)):
        collection = bpy.data.collections.new(f"{shot_name} Tracks")
        collection[TRACKS_COLLECTION_PROPERTY] = True
        root.users_collection[0].children.link(collection)
    mean_camera_center = np.array([frame.transform_matrix for frame in record.frames])[:, :3, 3].mean(axis=0)
    empties = {}
    for name, track in zip(track_names[:_MAX_EMPTY_COUNT], record.tracks, strict=False):
        empty = create_track_empty(name, track, mean_camera_center)
        empty.parent = root
        collection.objects.link(empty)
        empties[TRACK_ROLE_PREFIX + empty.name] = empty
    return empties


def _update_or_create_cloud(
    root: bpy.types.Object, cloud_object: bpy.types.Object | None, result: Result, shot_name: str
) -> bpy.types.Object:
    mesh = create_cloud_mesh(f"{shot_name} Cloud", result.cloud, result.cameras.frames)
    if cloud_object:
        previous_mesh = cloud_object.data
        cloud_object.data = mesh
        if not previous_mesh.users:
            bpy.data.meshes.remove(previous_mesh)
        return cloud_object
    cloud_object = create_cloud_object(f"{shot_name} Cloud", mesh)
    root.users_collection[0].objects.link(cloud_object)
    cloud_object.parent = root
    return cloud_object


def _add_plate(
    scene: bpy.types.Scene,
    root: bpy.types.Object,
    camera: bpy.types.Object,
    frames: Sequence[FrameRecord],
    record: CamerasRecord,
    clip_settings: ClipSettings,
) -> str | None:
    """Adds the footage as the camera's background. Returns a warning if Blender cannot show it."""
    try:
        if has_camera_per_photo(record):
            add_photo_background(camera, frames[0], scene_aspect=record.frames[0].w / record.frames[0].h)
        elif not record.is_clip:
            return _NUMBERING_WARNING
        elif record.frames[0].orientation != 1:
            return _ORIENTATION_WARNING
        else:
            clip = root.setsolve.plate = root.setsolve.plate or load_clip(record, clip_settings)
            add_clip_background(camera, clip)
            # An existing active clip stays, since the user's tracking constraints may refer to it.
            scene.active_clip = scene.active_clip or clip
    except RuntimeError:
        return _UNREADABLE_WARNING
    return None
