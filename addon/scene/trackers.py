"""The solver's best tracks as 2D trackers in the plate's clip and as empties in the scene."""

from collections.abc import Sequence

import bpy
import numpy as np

from ...inference.common.arrays import FloatArray, IntArray
from ...inference.formats.records import CamerasRecord, TrackRecord
from .solve_review import ERROR_PROPERTY

_SOLVER_TRACK_PREFIX = "SetSolve "
_EMPTY_SIZE_RATIO = 0.012  # Display size over distance from the cameras.


def get_camera_tracks(clip: bpy.types.MovieClip) -> bpy.types.MovieTrackingTracks:
    return next(tracking_object for tracking_object in clip.tracking.objects if tracking_object.is_camera).tracks


def is_solver_track(track: bpy.types.MovieTrackingTrack) -> bool:
    """Unlocking or renaming a solver track makes it a manual track."""
    return bool(track.lock and track.name.startswith(_SOLVER_TRACK_PREFIX))


def update_clip_tracks(clip: bpy.types.MovieClip, record: CamerasRecord) -> list[str]:
    """Adds `record.tracks` to `clip`, and returns their names there.

    Python cannot remove tracks, so a previous solve's are reused if their first marker matches, and otherwise hidden.
    """
    clip_tracks = get_camera_tracks(clip)
    image_size = np.array([record.frames[0].w, record.frames[0].h])
    previous_tracks = {}
    for track in filter(is_solver_track, clip_tracks):
        track.hide = True
        if first_marker := next((marker for marker in track.markers if not marker.mute), None):
            previous_tracks[first_marker.frame, *np.round(np.array(first_marker.co) * image_size, 1)] = track
    names = []
    track_count = len(clip_tracks)
    for track_record in record.tracks:
        frames, positions = _compute_markers(clip, track_record, image_size)
        if not (track := previous_tracks.get((frames[0], *np.round(positions[0] * image_size, 1)))):
            track_count += 1
            track = _create_track(clip_tracks, f"{_SOLVER_TRACK_PREFIX}{track_count:03d}", frames, positions)
            track.lock = True
        track.hide = False
        names.append(track.name)
    return names


def add_manual_tracks(clip: bpy.types.MovieClip, tracks: Sequence[TrackRecord]) -> None:
    for track in tracks:
        if track.frame_indices:
            _create_track(get_camera_tracks(clip), track.name, *_compute_markers(clip, track, np.array(clip.size)))


def _compute_markers(
    clip: bpy.types.MovieClip, track: TrackRecord, image_size: IntArray
) -> tuple[IntArray, FloatArray]:
    """Returns clip frames, and positions that are normalised with the origin at the bottom left."""
    positions = np.array(track.pixels) / image_size * [1, -1] + [0, 1]
    return np.array(track.frame_indices) + 1 - clip.frame_offset, positions.astype(np.float32)


def _create_track(
    clip_tracks: bpy.types.MovieTrackingTracks, name: str, frames: IntArray, positions: FloatArray
) -> bpy.types.MovieTrackingTrack:
    track = clip_tracks.new(name=name, frame=int(frames[0]))
    _add_markers(track, dict(zip(frames.tolist(), positions.tolist(), strict=True)))
    track.select = False
    return track


def _add_markers(track: bpy.types.MovieTrackingTrack, position_by_frame: dict[int, list[float]]) -> None:
    """Adds a muted marker before and after each run of frames; otherwise Blender extends the nearest marker."""
    insert_marker = track.markers.insert_frame
    for frame, position in position_by_frame.items():
        insert_marker(frame, co=position)
    boundary_positions = {
        frame + step: position
        for frame, position in position_by_frame.items()
        for step in (-1, 1)
        if frame + step not in position_by_frame
    }
    for frame, position in boundary_positions.items():
        insert_marker(frame, co=position).mute = True


def create_track_empty(name: str, track: TrackRecord, mean_camera_center: Sequence[float]) -> bpy.types.Object:
    empty = bpy.data.objects.new(name, None)
    empty.location = track.position
    empty[ERROR_PROPERTY] = track.error_px
    distance = float(np.linalg.norm(np.subtract(empty.location, mean_camera_center)))
    empty.empty_display_size = _EMPTY_SIZE_RATIO * distance
    return empty
