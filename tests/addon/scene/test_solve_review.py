"""The grade, the solve error curve and the timeline markers."""

from dataclasses import replace
from pathlib import Path

import bpy
import numpy as np
import pytest

from support.blender import measure_scene_frames


def test_root_stores_the_grade_and_the_error_curve(read_result, import_solve):
    root = import_solve("small")
    scene = bpy.context.scene
    frames = read_result(root.setsolve.folder).cameras.frames
    assert root.setsolve.grade == "good" and root.setsolve.verdict.startswith("Good")
    scene.frame_set(8)
    assert root["error_px"] == pytest.approx(frames[7].error_px)
    bpy.ops.setsolve.worst_frame()
    assert scene.frame_current == 1 + np.argmax([frame.error_px for frame in frames])


def test_doubtful_and_unsolved_frames_get_markers_and_shift_no_keyframes(load_module, read_result, import_solve):
    root = import_solve("small")
    scene = bpy.context.scene
    result_directory = Path(root.setsolve.folder)
    replace_solve = load_module("addon.scene.builder").replace_solve
    clip_settings = load_module("addon.scene.plate").ClipSettings()
    complete_result = read_result(result_directory)
    frames_before = measure_scene_frames(scene)
    frames = [
        replace(frame, status="doubtful" if frame.frame_index in (9, 10) else "tracked")
        for frame in complete_result.cameras.frames
    ]
    record_with_gap = replace(complete_result.cameras, frames=frames[:4] + frames[5:], unsolved_frame_indices=[4])
    scene.timeline_markers.new("Explosion", frame=5)
    replace_solve(
        scene, root, replace(complete_result, cameras=record_with_gap), "clip", result_directory, clip_settings
    )
    assert sorted((marker.frame, marker.name) for marker in scene.timeline_markers) == [
        (5, "Explosion"),
        (5, "Unsolved 5"),
        (10, "Doubtful 10-11"),
    ]
    assert measure_scene_frames(scene)[5:] == frames_before[5:]
    replace_solve(scene, root, complete_result, "clip", result_directory, clip_settings)
    assert [marker.name for marker in scene.timeline_markers] == ["Explosion"]
