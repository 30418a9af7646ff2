"""What a root stores about its footage: the result's cameras, the plate, and the plate's timing in the scene."""

from functools import lru_cache
from pathlib import Path

import bpy

from ...inference.common.errors import SetSolveError
from ...inference.formats.records import CamerasRecord
from ...inference.formats.result_directory import parse_cameras_json, read_result
from .camera import read_keyframed_poses
from .keyframes import get_fcurves, read_keyframes
from .parts import CAMERA_ROLE, find_part
from .plate import get_plate_clip, get_start_frame
from .solve_review import ERROR_DATA_PATH

# The panels read the record on each redraw.
_parse_cached = lru_cache(maxsize=4)(parse_cameras_json)


def find_stored_record(root: bpy.types.Object) -> CamerasRecord | None:
    """Returns the cameras as they were solved. Before 0.3, a root did not store them."""
    return _parse_cached(root.setsolve.record) if root.setsolve.record else None


def read_stored_record(root: bpy.types.Object) -> CamerasRecord:
    if record := find_stored_record(root):
        return record
    result_directory = Path(root.setsolve.folder)
    if not result_directory.is_dir():
        raise SetSolveError(
            f'"{root.name}" was solved before SetSolve 0.3, and its result directory {result_directory} is missing. '
            "Press Re-solve first."
        )
    return read_result(result_directory).cameras


def find_plate(root: bpy.types.Object) -> bpy.types.MovieClip | None:
    """The root's pointer keeps the clip, with its timing and its manual tracks, if the camera is deleted."""
    camera = find_part(root, CAMERA_ROLE)
    return (get_plate_clip(camera) if camera else None) or root.setsolve.plate


def find_start_frame(root: bpy.types.Object) -> int:
    """Returns the scene frame of frame_index 0. Without a plate, the keyframes determine it."""
    if plate := find_plate(root):
        return get_start_frame(plate)
    if not (record := find_stored_record(root)):
        return 1
    camera = find_part(root, CAMERA_ROLE)
    if camera and len(poses := read_keyframed_poses(camera)) == len(record.frames):
        return min(poses) - record.frames[0].frame_index
    frame_indices = [frame.frame_index for frame in record.frames if frame.error_px is not None]
    for fcurve in get_fcurves(root, ERROR_DATA_PATH):
        if len(fcurve.keyframe_points) == len(frame_indices) > 0:
            return round(read_keyframes(fcurve)[0, 0]) - frame_indices[0]
    return 1


def get_frame_indices(record: CamerasRecord) -> range:
    """Includes the unsolved frames."""
    indices = [record.frames[0].frame_index, record.frames[-1].frame_index, *record.unsolved_frame_indices]
    return range(min(indices), max(indices) + 1)


def has_camera_per_photo(record: CamerasRecord) -> bool:
    return record.kind == "photos" and not record.is_movie
