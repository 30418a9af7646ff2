"""Solver inputs that come from the scene: manual tracks, and the poses of the solve that is being replaced."""

import json
from collections.abc import Iterable
from pathlib import Path

import bpy
import numpy as np

from ...inference.formats.records import TrackRecord
from ...inference.formats.schema import encode_track
from ...inference.media.image_listing import list_images
from ..scene.camera import read_keyframed_poses
from ..scene.parts import CAMERA_ROLE, PHOTO_ROLE_PREFIX, get_parts
from ..scene.plate import count_skipped_files
from ..scene.stored_solve import find_stored_record, has_camera_per_photo
from ..scene.trackers import get_camera_tracks, is_solver_track


def write_manual_tracks(clips: Iterable[bpy.types.MovieClip], path: Path) -> bool:
    """Writes the file for --tracks, and returns whether it has any tracks."""
    entries = []
    for clip in clips:
        width, height = clip.size
        frame_index_offset = clip.frame_offset + count_skipped_files(clip) - 1
        for track in get_camera_tracks(clip):
            markers = [marker for marker in track.markers if not marker.mute]
            if not is_solver_track(track) and track.weight > 0 and len(markers) >= 2:
                frame_indices = [marker.frame + frame_index_offset for marker in markers]
                pixels = [[marker.co[0] * width, (1 - marker.co[1]) * height] for marker in markers]
                entries.append(encode_track(TrackRecord(track.name, frame_indices, pixels)))
    path.write_text(json.dumps({"tracks": entries}), "utf-8")
    return bool(entries)


def write_previous_poses(root: bpy.types.Object, footage_path: Path, frame_start: int, path: Path) -> bool:
    """Writes the file for --align-to, and returns whether it has any poses.

    The poses are those that were solved. The keyframes may have been edited, deleted or moved against the plate,
    and are used only for a solve from before 0.3.
    """
    parts = get_parts(root)
    record = find_stored_record(root)
    if record and not has_camera_per_photo(record):
        poses = {frame.frame_index: frame.transform_matrix for frame in record.frames}
    elif CAMERA_ROLE in parts:
        poses = {frame - frame_start: pose for frame, pose in read_keyframed_poses(parts[CAMERA_ROLE]).items()}
    else:
        # Photos are matched by name, since adding one changes the indices of the others.
        pose_by_role = {role: camera.matrix_basis for role, camera in parts.items()}
        for frame in record.frames if record else ():
            pose_by_role[PHOTO_ROLE_PREFIX + Path(frame.file_path).name] = frame.transform_matrix
        images = list_images(footage_path, as_photos=True).images if footage_path.exists() else []
        poses = {
            image.frame_index: pose_by_role[role]
            for image in images
            if (role := PHOTO_ROLE_PREFIX + image.path.name) in pose_by_role
        }
    frames = [{"frame_index": index, "transform_matrix": np.array(pose).tolist()} for index, pose in poses.items()]
    path.write_text(json.dumps({"frames": frames}), "utf-8")
    return bool(frames)
