"""The objects and scene settings that a solve creates."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import bpy
import numpy as np
import pytest

from support.blender import (
    get_cloud_object,
    get_plate_clip,
    measure_scene_frames,
    read_pixels,
    save_and_reopen,
    snapshot_scene,
)
from support.paths import ROOT


def solve_into_scene(footage_path, **options):
    assert bpy.ops.setsolve.solve(filepath=str(footage_path), **options) == {"FINISHED"}
    return bpy.context.scene


@pytest.mark.parametrize("shot_name", ["orbit", "portrait", "barrel"])
def test_camera_matches_ground_truth_after_saving_and_reopening(
    shot_name, render_movie, import_solve, run_tool, tmp_path
):
    import_solve(shot_name)
    save_and_reopen(tmp_path / "shot.blend")
    scene = bpy.context.scene
    (tmp_path / "frames.json").write_text(json.dumps(measure_scene_frames(scene)))
    errors = json.loads(run_tool("score", tmp_path / "frames.json", render_movie(shot_name).parent))
    assert (scene.frame_start, scene.frame_end, scene.render.fps / scene.render.fps_base) == (1, 48, 24)
    assert errors["focal_pct"] <= 0.5 and errors["path_pct"] <= 0.1 and errors["slide_px"] <= 0.15, errors
    assert len(get_cloud_object(scene).data.vertices) >= 200_000


def test_off_center_anamorphic_zoom_projects_as_solved(load_module, read_result, solve_rendered_shot):
    result_directory = solve_rendered_shot("small")
    result = read_result(result_directory)
    frames = [
        replace(frame, cx=231.0, cy=147.0, fl_x=400.0 + 9 * index, fl_y=800.0 + 18 * index)
        for index, frame in enumerate(result.cameras.frames)
    ]
    result = replace(result, cameras=replace(result.cameras, frames=frames, pixel_aspect=2.0, fps=30000 / 1001))
    scene = bpy.context.scene
    clip_settings = load_module("addon.scene.plate").ClipSettings()
    load_module("addon.scene.builder").build_solve(scene, result, "anamorphic", result_directory, clip_settings)
    for measured, expected in zip(measure_scene_frames(scene), frames, strict=True):
        for key in ("fl_x", "fl_y", "cx", "cy", "k1", "k2", "transform_matrix"):
            np.testing.assert_allclose(measured[key], getattr(expected, key), atol=1e-3)
    lens = get_plate_clip(scene).tracking.camera
    np.testing.assert_allclose(
        [*lens.principal_point_pixels, lens.focal_length_pixels], [231, 270 - 147, 472], atol=1e-3
    )
    assert (scene.render.fps, round(scene.render.fps_base, 4)) == (30, 1.001)


def test_solve_creates_one_collection_one_root_and_one_undo_step(render_movie, replay_result):
    bpy.ops.ed.undo_push(message="Before")
    object_names_before = set(bpy.data.objects.keys())
    bpy.ops.setsolve.solve("EXEC_DEFAULT", True, filepath=str(render_movie("small")), dense_cloud=False)
    scene = bpy.context.scene
    root = scene.camera.parent
    (collection,) = root.users_collection
    assert (root.type, root.parent) == ("EMPTY", None)
    assert set(collection.objects) == {root, scene.camera, get_cloud_object(scene)}
    assert scene.camera.data.background_images[0].clip_user.use_render_undistorted
    bpy.ops.ed.undo()
    assert set(bpy.data.objects.keys()) == object_names_before and bpy.context.scene.camera.name == "Camera"


def test_source_clip_is_unchanged_and_the_plate_inherits_its_timing(image_sequence_directory):
    scene = bpy.context.scene
    scene.render.fps = 50
    source_clip = bpy.data.movieclips.load(str(image_sequence_directory / "plate.1003.png"))
    source_clip.frame_start = 101
    source_clip.frame_offset = 1
    source_clip.tracking.camera.k1 = 0.25
    scene.setsolve.source = "CLIP"
    scene.setsolve.clip = scene.active_clip = source_clip
    scene.setsolve.end = 12
    assert bpy.ops.setsolve.solve(dense_cloud=False) == {"FINISHED"}
    plate = get_plate_clip(scene)
    # The source clip shows plate.1003 on scene frame 100, and the plate starts two files earlier.
    assert (scene.frame_start, scene.frame_end, plate.frame_start, scene.render.fps) == (100, 111, 98, 50)
    assert Path(plate.filepath).name == "plate.1001.png"
    assert plate.tracking.camera.k1 == pytest.approx(-0.08, abs=0.02)
    assert source_clip.tracking.camera.k1 == 0.25 and scene.active_clip == source_clip


def test_each_photo_gets_a_camera(run_tool, render_movie, tmp_path):
    run_tool("stills", render_movie("small"), tmp_path / "photos", 1, 3)
    scene = solve_into_scene(tmp_path / "photos", kind="PHOTOS", dense_cloud=False)
    cameras = [child for child in scene.camera.parent.children if child.type == "CAMERA"]
    expected_names = [f"plate.{frame_number:04d}.png" for frame_number in range(1, 7)]
    assert [camera.data.background_images[0].image.name for camera in cameras] == expected_names
    assert not any(camera.animation_data for camera in cameras)
    assert scene.frame_end == 250


@pytest.mark.newest_only
@pytest.mark.parametrize("kind", ["SEQUENCE", "PHOTOS"])
def test_demo_writes_a_blend_file_and_a_preview(kind, image_sequence_directory, tmp_path):
    result_directory = solve_into_scene(image_sequence_directory, kind=kind, end=5).camera.parent.setsolve.folder
    command = [sys.executable, ROOT / "scripts" / "present.py", result_directory, tmp_path]
    subprocess.run(command, check=True, timeout=120)
    plate, cloud, overview = np.split(read_pixels(tmp_path / "preview.png")[..., :3], 3, axis=1)
    assert np.corrcoef(plate.ravel(), cloud.ravel())[0, 1] > 0.4 and overview.std() > 0.05
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "solve.blend"))
    assert len(get_cloud_object(bpy.context.scene).data.vertices) > 10_000


def test_second_solve_does_not_change_the_first(render_movie, import_variant, replay_result):
    first_camera = import_variant().users_scene[0].camera
    first_camera.parent.location.x = 3
    second_camera = solve_into_scene(render_movie("small"), dense_cloud=False).camera
    assert second_camera.parent != first_camera.parent and first_camera.parent.location.x == 3
    assert first_camera.animation_data.action != second_camera.animation_data.action


def test_import_rejects_a_directory_without_a_result(tmp_path):
    snapshot = snapshot_scene(bpy.context.scene)
    with pytest.raises(RuntimeError, match="holds no SetSolve result"):
        bpy.ops.setsolve.import_result(directory=str(tmp_path))
    assert snapshot_scene(bpy.context.scene) == snapshot
