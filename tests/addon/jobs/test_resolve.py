"""Re-solve: replacing a solve in place."""

import json
import shutil
from dataclasses import replace

import bpy
import numpy as np
import pytest

from support.blender import (
    create_stripe_mask,
    delete_objects,
    get_cloud_object,
    get_plate_clip,
    get_track_empties,
    measure_scene_frames,
    read_worker_call,
    save_and_reopen,
    select_only,
)
from support.scene_edits import add_lens_modifier, add_noise_modifier, list_fcurves, set_delta_transform


def count_data_blocks():
    return len(bpy.data.meshes), len(bpy.data.actions), len(bpy.data.collections), len(bpy.data.objects)


def test_resolve_preserves_the_root_transform_and_user_edits(import_variant):
    root = import_variant(solve_options=["--cameras-only"])
    scene = bpy.context.scene
    camera = scene.camera
    cloud_object = get_cloud_object(scene)
    root.location, root.rotation_euler, root.scale = (3, 1, 2), (0.1, 0, 1), (2, 2, 2)
    cube = bpy.data.objects["Cube"]
    cube.parent = parent_empty = get_track_empties(root)[0]
    camera.data.dof.keyframe_insert("focus_distance", frame=3)
    cloud_object.data.vertices[0].co = (9, 9, 9)
    frames_before = measure_scene_frames(scene)
    track_count_before = len(get_plate_clip(scene).tracking.tracks)
    world_from_root = root.matrix_world.copy()
    world_from_empty = parent_empty.matrix_world.copy()
    shutil.rmtree(root.setsolve.folder)

    bpy.ops.setsolve.resolve(focal_length=20, sensor_width=25, lock_focal=True)
    frames_after = measure_scene_frames(scene)
    assert (scene.camera, camera.parent) == (camera, root)
    assert (root.matrix_world, parent_empty.matrix_world) == (world_from_root, world_from_empty)
    assert (camera.data.lens, camera.data.sensor_width, root.setsolve.dense_cloud) == (20, 25, False)
    for after, before in zip(frames_after, frames_before, strict=True):
        np.testing.assert_allclose(after["transform_matrix"], before["transform_matrix"], atol=0.02)
    assert camera.data.animation_data.action and cube.parent == parent_empty
    (backup,) = bpy.data.collections["Before Re-solve"].objects
    assert tuple(backup.data.vertices[0].co) == (9, 9, 9) != tuple(cloud_object.data.vertices[0].co)
    assert len(get_plate_clip(scene).tracking.tracks) < 1.5 * track_count_before and len(bpy.data.movieclips) == 1

    counts_before = count_data_blocks()
    bpy.ops.setsolve.resolve()
    assert count_data_blocks() == counts_before
    assert camera.data.lens == 20


def test_blender_mask_and_manual_tracks_reach_the_solver(import_variant, render_movie):
    root = import_variant(solve_options=["--cameras-only"])
    scene = bpy.context.scene
    clip = get_plate_clip(scene)
    true_pixels = max(json.loads((render_movie("small").parent / "truth.json").read_text())["marks"], key=len)
    for name, jitter_px in (("Right", 0), ("Wrong", 15)):
        track = clip.tracking.tracks.new(name=name, frame=1)
        for key, (x, y) in true_pixels.items():
            frame_index = int(key)
            track.markers.insert_frame(frame_index + 1, co=(x / 480, 1 - (y + jitter_px * (frame_index % 3)) / 270))
    root.setsolve.mask = create_stripe_mask(-0.1, 0.4)
    bpy.ops.setsolve.resolve()
    assert "rejected: Wrong." in root.setsolve.warnings and len(bpy.data.scenes) == 1
    solver_tracks = [track for track in clip.tracking.tracks if track.lock and not track.hide]
    assert min(marker.co[0] for track in solver_tracks for marker in track.markers) > 0.4
    assert root.setsolve.mask.name == "Actor" and not clip.tracking.tracks["Right"].hide and scene.camera.parent == root


def test_resolve_keeps_fcurve_modifiers_and_aligns_to_the_solved_poses(import_variant, replay_result, read_result):
    root = import_variant()
    camera = bpy.context.scene.camera
    solved_poses = [frame.transform_matrix for frame in read_result(root.setsolve.folder).cameras.frames]
    for edit in (add_noise_modifier, add_lens_modifier, set_delta_transform):
        edit(root, camera, np.random.default_rng(0))
    frames_before = measure_scene_frames(bpy.context.scene)
    bpy.ops.setsolve.resolve()
    assert measure_scene_frames(bpy.context.scene) == frames_before
    assert [frame["transform_matrix"] for frame in read_worker_call(root)["--align-to"]["frames"]] == solved_poses


def test_resolve_follows_a_changed_start_frame_without_moving_the_solve(import_variant, replay_result):
    root = import_variant()
    scene = bpy.context.scene
    poses_before = [frame["transform_matrix"] for frame in measure_scene_frames(scene)]
    get_plate_clip(scene).frame_start = 6
    bpy.ops.setsolve.resolve()
    previous_frames = read_worker_call(root)["--align-to"]["frames"]
    assert [frame["frame_index"] for frame in previous_frames] == list(range(16))
    np.testing.assert_allclose([frame["transform_matrix"] for frame in previous_frames], poses_before, atol=1e-5)
    assert (scene.frame_start, scene.frame_end) == (6, 21)
    assert [frame["transform_matrix"] for frame in measure_scene_frames(scene)] == poses_before


def test_resolve_has_the_options_and_manual_tracks_of_an_imported_result(import_variant, replay_result, tmp_path):
    track = {"name": "Corner", "frame_indices": [2, 3], "pixels": [[120.0, 135.0], [240.0, 67.5]]}
    (tmp_path / "tracks.json").write_text(json.dumps({"tracks": [track]}))
    expected = {"--start": "3", "--motion": "tripod", "--focal-length": "28.5", "--mask": str(tmp_path / "A=b.png")}
    expected |= {"--lock-focal": "", "--cameras-only": ""}
    options = [f"{option}={value}".removesuffix("=") for option, value in expected.items()]
    root = import_variant(solve_options=[*options, "--device=cpu", f"--tracks={tmp_path / 'tracks.json'}"])
    bpy.ops.setsolve.resolve()
    call = read_worker_call(root)
    assert expected.items() <= call.items() and track.items() <= call["--tracks"]["tracks"][0].items()
    assert "gone.json cannot be read" in import_variant(solve_options=["--tracks=gone.json"]).setsolve.warnings


def test_resolve_of_an_imported_result_without_options_keeps_its_range(import_variant, replay_result):
    root = import_variant(lambda frame: frame if 3 <= frame.frame_index < 9 else None, unsolved_frame_indices=[9])
    bpy.ops.setsolve.resolve()
    assert (read_worker_call(root)["--start"], read_worker_call(root)["--end"]) == ("4", "10")


@pytest.mark.parametrize("has_plate_pointer", [True, False], ids=["current", "0.5"])
def test_resolve_restores_a_deleted_camera_on_its_frames(has_plate_pointer, replay_result, render_movie, tmp_path):
    settings = bpy.context.scene.setsolve
    settings.source, settings.clip = "CLIP", bpy.data.movieclips.load(str(render_movie("small")))
    settings.clip.frame_start = 1001
    bpy.ops.setsolve.solve()
    root = bpy.context.scene.camera.parent
    frames_before = measure_scene_frames(bpy.context.scene)
    if not has_plate_pointer:
        root.setsolve.plate = None
    delete_objects([bpy.context.scene.camera])
    select_only([root])
    save_and_reopen(tmp_path / "shot.blend")
    bpy.ops.setsolve.resolve()
    scene = bpy.context.scene
    call = read_worker_call(scene.camera.parent)
    assert call["input"] == str(render_movie("small")) and len(call["--align-to"]["frames"]) == 16
    for after, before in zip(measure_scene_frames(scene), frames_before, strict=True):
        assert (after["frame_number"], after["transform_matrix"]) == (
            before["frame_number"],
            before["transform_matrix"],
        )
    assert get_plate_clip(scene).frame_start == 1001


@pytest.mark.parametrize("duplicated", ["all", "linked", "root and camera"])
def test_resolve_of_a_duplicate_leaves_the_original_unchanged(duplicated, import_variant, replay_result):
    root = import_variant(lambda frame: None if frame.frame_index == 4 else frame)
    scene = bpy.context.scene
    camera = scene.camera
    bpy.ops.setsolve.set_up_composite()

    def get_state():
        plate = camera.data.background_images[0].clip
        return (
            (camera.data.lens, plate.tracking.camera.k1, sum(not track.hide for track in plate.tracking.tracks)),
            (root.setsolve.distortion.name, root.setsolve.render_camera.parent, scene.camera),
            [(child.name, child.data and child.data.name) for child in root.children_recursive],
            [len(fcurve.keyframe_points) for owner in (root, camera) for fcurve in list_fcurves(owner)],
            [marker.name for marker in scene.timeline_markers],
        )

    state_before = get_state()
    select_only([root, camera] if duplicated == "root and camera" else [root, *root.children_recursive])
    bpy.ops.object.duplicate(linked=duplicated == "linked")
    duplicate = bpy.context.active_object
    replay_result(lambda frame: replace(frame, fl_x=500.0, fl_y=500.0, k1=-0.2), tracks=[])
    bpy.ops.setsolve.resolve()
    assert get_state() == state_before
    assert duplicate.setsolve.plate.tracking.camera.k1 == pytest.approx(-0.2)
    assert duplicate.setsolve.parts["cloud"].object.parent == duplicate != root
