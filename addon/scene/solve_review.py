"""Aids for reviewing a solve: the per-frame solve error curve, and timeline markers on unreliable frames."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

import bpy
import numpy as np

from ...inference.common.arrays import FloatArray
from ...inference.formats.records import CamerasRecord, Result
from .keyframes import get_fcurves, make_action_single_user, read_keyframes, set_keyframes
from .parts import find_current_root, list_other_roots

ERROR_PROPERTY = "error_px"
ERROR_DATA_PATH = f'["{ERROR_PROPERTY}"]'
_MAX_MARKERS_PER_LABEL = 100


def keyframe_errors(root: bpy.types.Object, record: CamerasRecord, frame_start: int) -> None:
    keyframes = np.array(
        [(frame_start + frame.frame_index, frame.error_px) for frame in record.frames if frame.error_px is not None]
    )
    if len(keyframes):
        make_action_single_user(root)
        root[ERROR_PROPERTY] = float(keyframes[0, 1])
        set_keyframes(root, ERROR_DATA_PATH, keyframes[:, 0], keyframes[:, 1])


def get_error_keyframes(context: bpy.types.Context) -> FloatArray:
    """Returns (scene frame, solve error in pixels) rows, (N, 2), for the current solve."""
    root = find_current_root(context)
    fcurves = get_fcurves(root, ERROR_DATA_PATH) if root else []
    return read_keyframes(fcurves[0]) if fcurves else np.zeros((0, 2))


def update_timeline_markers(scene: bpy.types.Scene, root: bpy.types.Object, result: Result, frame_start: int) -> None:
    """Replaces the solve's previous markers, except those that the user moved, renamed or bound to a camera."""
    # A duplicated solve lists the same markers as its original, and they stay until both are replaced.
    other_roots = [other for other in list_other_roots(root) if scene in other.users_scene]
    other_entries = Counter(entry for other in other_roots for entry in other.setsolve.markers.splitlines())
    scene_entries = Counter(map(_serialize_marker, scene.timeline_markers))
    obsolete_entries = Counter(root.setsolve.markers.splitlines()) & (scene_entries - other_entries)
    for marker in list(scene.timeline_markers):
        if obsolete_entries[entry := _serialize_marker(marker)] and not marker.camera:
            obsolete_entries[entry] -= 1
            scene.timeline_markers.remove(marker)
    markers = [scene.timeline_markers.new(name, frame=frame) for frame, name in _list_markers(result, frame_start)]
    for marker in markers:
        marker.select = False
    root.setsolve.markers = "\n".join(map(_serialize_marker, markers))


def _serialize_marker(marker: bpy.types.TimelineMarker) -> str:
    return f"{marker.frame} {marker.name}"


def _list_markers(result: Result, frame_start: int) -> Iterator[tuple[int, str]]:
    """Yields the first scene frame and a name for each run of consecutive unreliable frames."""
    record = result.cameras
    for label, frame_indices in (
        ("Unsolved", record.unsolved_frame_indices),
        ("Doubtful", [frame.frame_index for frame in record.frames if frame.status == "doubtful"]),
        ("Network", [frame.frame_index for frame in record.frames if frame.status == "network"]),
        ("Weak link", sorted(set(result.report.weak_link_frame_indices))),
    ):
        # A frame index minus its list index is constant within a run.
        groups = groupby(enumerate(frame_indices), lambda pair: pair[1] - pair[0])
        runs = [[frame_start + frame_index for _, frame_index in group] for _, group in groups]
        for run in runs[:_MAX_MARKERS_PER_LABEL]:
            yield run[0], f"{label} {run[0]}-{run[-1]}" if len(run) > 1 else f"{label} {run[0]}"
