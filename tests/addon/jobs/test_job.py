"""Running, failing and cancelling jobs."""

import shutil
import sys
import time

import bpy
import pytest

from support.blender import snapshot_scene
from support.paths import FOOTAGE_DIRECTORY, ROOT


@pytest.fixture(scope="module")
def small_vggt_weights(run_tool, tmp_path_factory):
    weights_path = tmp_path_factory.mktemp("weights") / "small.safetensors"
    run_tool("weights", "small", weights_path)
    return weights_path


def start_solve_job(load_module, preferences, footage_path, engine="TRACKS"):
    """Returns once the worker has reported a time estimate."""
    request = load_module("addon.jobs.solve_request").SolveRequest(footage_path, engine=engine, with_dense_cloud=False)
    plan = load_module("addon.jobs.solve").plan_solve(preferences, bpy.context.scene, request)
    job = load_module("addon.jobs.job").Job(plan)
    while job.progress.remaining_s is None:
        assert not job.poll()
        time.sleep(0.02)
    return job


def assert_fell_back_to_tracks(frame_count, expected_warning="contradict"):
    solve_info = bpy.context.scene.camera.parent.setsolve
    assert solve_info.summary.startswith(f"{frame_count} of {frame_count} frames")
    assert solve_info.summary.endswith("(tracks)")
    assert expected_warning in solve_info.warnings


@pytest.mark.newest_only
def test_turbovggt_with_random_weights_falls_back_to_tracks(preferences, render_movie, small_vggt_weights):
    preferences.weights_file = str(small_vggt_weights)
    bpy.ops.setsolve.solve(filepath=str(render_movie("small")), engine="TURBOVGGT", dense_cloud=False)
    assert_fell_back_to_tracks(16)
    assert not {"torch", "cv2", "av", "scipy", "huggingface_hub"} & set(sys.modules)


@pytest.mark.newest_only
def test_online3r_with_random_weights_falls_back_to_tracks(
    preferences, render_movie, run_tool, small_vggt_weights, tmp_path
):
    mast3r_path = tmp_path / "mast3r.safetensors"
    run_tool("weights", "small", mast3r_path, "mast3r")
    preferences.weights_file = str(small_vggt_weights)
    preferences.mast3r_file = str(mast3r_path)
    bpy.ops.setsolve.solve(
        filepath=str(render_movie("small")), engine="ONLINE3R", learning=True, focal_length=28.8, dense_cloud=False
    )
    assert_fell_back_to_tracks(16, "registered only")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "network", "expected_warning"),
    [("TURBOVGGT", "vggt", "contradict"), ("ONLINE3R", "mast3r", "registered only")],
)
def test_full_size_network_runs_on_real_footage(preferences, run_tool, tmp_path, engine, network, expected_warning):
    weights_path = tmp_path / "model.safetensors"
    run_tool("weights", "full", weights_path, network)
    preferences.weights_file = preferences.mast3r_file = str(weights_path)
    bpy.ops.setsolve.solve(filepath=str(FOOTAGE_DIRECTORY / "gopro_walk" / "clip.mp4"), engine=engine)
    weights_path.unlink()
    assert_fell_back_to_tracks(315, expected_warning)


@pytest.mark.newest_only
@pytest.mark.parametrize("keep", [True, False])
def test_live_preview_grows_and_stop_keeps_or_discards_the_frames(
    keep, load_module, preferences, render_movie, monkeypatch
):
    fake_launcher_path = ROOT / "tests" / "support" / "fake_network_worker.py"
    monkeypatch.setattr(load_module("addon.runtime.worker"), "_LAUNCHER_PATH", fake_launcher_path)
    snapshot = snapshot_scene(bpy.context.scene)
    job = start_solve_job(load_module, preferences, render_movie("stroll"), "ONLINE3R")
    previews = []
    while job.keepable_frame_count < 30:
        assert not job.poll()
        if job.preview and not any(job.preview is preview for preview in previews):
            previews.append(job.preview)
        time.sleep(0.02)
    assert len(previews) >= 2 and len(previews[0].camera_path) < len(previews[-1].camera_path)
    assert snapshot_scene(bpy.context.scene) == snapshot
    keepable_frame_count = job.keepable_frame_count
    bpy.ops.setsolve.cancel(keep=keep)
    if keep:
        job.wait()
        outcome = job.finish()
        scene = bpy.context.scene
        assert keepable_frame_count <= scene.frame_end < 90 and "stopped early" in outcome.warnings[0]
        assert scene.camera.parent.setsolve.summary.startswith(f"{scene.frame_end} of 90 frames")
        assert scene.camera.parent.setsolve.summary.endswith("(online3r)")
    else:
        assert snapshot_scene(bpy.context.scene) == snapshot
    assert load_module("addon.jobs.job").get_running_job() is None and not job.plan.scratch_directory.exists()


@pytest.mark.newest_only
def test_tune_writes_an_adapter_that_a_solve_can_use(load_module, preferences, render_movie, small_vggt_weights):
    preferences.weights_file = str(small_vggt_weights)
    settings = bpy.context.scene.setsolve
    settings.filepath = str(render_movie("stroll"))
    bpy.ops.setsolve.tune(steps=1)
    (adapter_path,) = (preferences.get_data_directory() / "adapters").iterdir()
    assert "Training-free schedule" in load_module("addon.jobs.job").last_outcomes["tune"].message
    settings.adapter = str(adapter_path)
    settings.engine = "TURBOVGGT"
    settings.filepath = str(render_movie("small"))
    bpy.ops.setsolve.solve(dense_cloud=False)
    assert adapter_path.name in bpy.context.scene.camera.parent.setsolve.engine_reason


@pytest.mark.newest_only
@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [
        ("missing", "does not exist"),
        ("empty", "is empty"),
        ("undecodable", "cannot be decoded"),
        ("unsolvable", "cannot be solved"),
        ("truncated weights", "truncated"),
        ("no python", "Cannot start"),
        ("no libraries", "No module named"),
        ("not set up", "not installed yet"),
    ],
)
def test_failure_is_reported_and_leaves_the_scene_unchanged(
    fault, expected_message, load_module, preferences, render_movie, small_vggt_weights, tmp_path, monkeypatch
):
    footage_path = tmp_path / "shot.mp4"
    engine = "AUTO"
    match fault:
        case "empty":
            footage_path.touch()
        case "undecodable":
            footage_path.write_text("text")
        case "unsolvable":
            footage_path.mkdir()
            for frame_number in range(4):
                bpy.data.images.new("black", 128, 128).save(filepath=str(footage_path / f"{frame_number}.png"))
        case "truncated weights":
            (tmp_path / "truncated.safetensors").write_bytes(small_vggt_weights.read_bytes()[:-100])
            preferences.weights_file = str(tmp_path / "truncated.safetensors")
            footage_path = render_movie("small")
            engine = "TURBOVGGT"
        case "no python" | "no libraries" | "not set up":
            shutil.copy(render_movie("small"), footage_path)
            monkeypatch.delenv("SETSOLVE_PYTHON")
            preferences.python = {"no python": str(tmp_path / "python"), "no libraries": sys.executable}.get(fault, "")
    snapshot = snapshot_scene(bpy.context.scene)
    with pytest.raises(RuntimeError, match=expected_message):
        bpy.ops.setsolve.solve(filepath=str(footage_path), engine=engine)
    outcome = load_module("addon.jobs.job").last_outcomes["solve"]
    assert outcome.failed and expected_message in outcome.message and "Traceback" not in outcome.message
    assert snapshot_scene(bpy.context.scene) == snapshot
    assert bpy.ops.setsolve.solve.poll()


@pytest.mark.parametrize("interruption", ["cancel", "open another file", "disable the add-on", "kill the worker"])
def test_interruption_ends_the_worker_and_leaves_no_output(interruption, load_module, preferences, render_movie):
    snapshot = snapshot_scene(bpy.context.scene)
    job = start_solve_job(load_module, preferences, render_movie("orbit"))
    assert job.progress.stage == "Tracking" and 0 < job.progress.fraction < 1
    assert not bpy.ops.setsolve.solve.poll()
    if interruption == "kill the worker":
        job._worker._process.kill()
        with pytest.raises(Exception, match=r"start it again|stopped unexpectedly"):
            job.wait()
    if interruption == "disable the add-on":
        load_module("registration").unregister()
        load_module("registration").register()
    elif interruption == "open another file":
        bpy.ops.wm.read_homefile(use_factory_startup=True)
    else:
        bpy.ops.setsolve.cancel()
    assert job._worker._process.returncode is not None and load_module("addon.jobs.job").get_running_job() is None
    assert snapshot_scene(bpy.context.scene) == snapshot
    assert not (job.plan.data_directory / "results").exists()


@pytest.mark.parametrize("undo_deletion", [True, False])
def test_resolve_is_imported_after_its_root_was_deleted(
    undo_deletion, load_module, preferences, import_variant, replay_result
):
    root = import_variant()
    replay_result(lambda frame: frame if frame.frame_index < 6 else None)
    bpy.ops.ed.undo_push(message="Imported")
    solve_request = load_module("addon.jobs.solve_request")
    request = solve_request.build_resolve_request(root, lambda identifier: getattr(root.setsolve, identifier))
    plan = load_module("addon.jobs.solve").plan_solve(preferences, bpy.context.scene, request)
    job = load_module("addon.jobs.job").Job(plan)
    bpy.data.batch_remove([root, *root.children])
    bpy.ops.ed.undo_push(message="Deleted")
    if undo_deletion:
        bpy.ops.ed.undo()
    job.wait()
    job.finish()
    (root,) = (obj for obj in bpy.context.scene.objects if obj.setsolve.summary)
    assert root.setsolve.summary.startswith("6 of 16") and bpy.context.scene.camera.parent == root
