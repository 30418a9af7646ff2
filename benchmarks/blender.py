"""Measures the add-on's overhead in Blender. Run it in a Python with bpy, with SETSOLVE_PYTHON set.

python benchmarks/blender.py ZIP [FOOTAGE ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from checkout import ROOT

ADDON_ID = "bl_ext.user_default.setsolve"
TIMER_INTERVAL_S = 0.04
ENABLE_SCRIPT = f"""
import time, bpy
start_time = time.perf_counter()
bpy.ops.preferences.addon_enable(module="{ADDON_ID}")
print(time.perf_counter() - start_time)
"""


@dataclass(frozen=True)
class ImportTiming:
    duration_s: float
    elapsed_s: float
    """From the start of the solve to the end of the import."""


def measure_duration_s(function, *arguments, **keywords):
    start_time = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start_time


def measure_enable_duration_s():
    """Returns the best of three new processes. -E ignores PYTHONDONTWRITEBYTECODE, so bytecode is cached."""
    command = [sys.executable, "-E", "-c", ENABLE_SCRIPT]
    return min(float(subprocess.check_output(command).split()[-1]) for _ in range(3))


def write_large_result(
    output_directory, movie_path, frame_count=3000, point_count=5_000_000, track_count=550, track_length=220
):
    import numpy as np

    from setsolve.inference.formats.records import CamerasRecord, FrameRecord, Report, Result, TrackRecord
    from setsolve.inference.formats.result_directory import GENERATOR, write_result
    from setsolve.inference.geometry.point_cloud import PointCloud

    rng = np.random.default_rng(0)
    intrinsics = (1920, 1080, 1500.0, 1500.0, 960.0, 540.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    poses = np.tile(np.eye(4), (frame_count, 1, 1))
    poses[:, :3, 3] = rng.normal(0, 0.01, (frame_count, 3)).cumsum(axis=0)
    frames = [
        FrameRecord(str(movie_path), index, index + 1, pose.tolist(), *intrinsics, "tracked", 0.2)
        for index, pose in enumerate(poses)
    ]
    tracks = [
        TrackRecord(
            name=str(first_index),
            frame_indices=list(range(first_index, first_index + track_length)),
            pixels=rng.uniform(0, 1000, (track_length, 2)).tolist(),
            position=[0, 0, -5],
            error_px=0.2,
        )
        for first_index in np.linspace(0, frame_count - track_length, track_count).astype(int).tolist()
    ]
    record = CamerasRecord(1, 24.0, "sequence", str(movie_path), True, True, 1.0, frames, tracks=tracks)
    positions, normals = rng.random((2, point_count, 3), np.float32)
    colors = rng.integers(256, size=(point_count, 3), dtype=np.uint8)
    cloud = PointCloud(10 * positions, colors, rng.random(point_count, np.float32), normals)
    report = Report(GENERATOR, "tracks", "", "free", 0.2, frame_count, frame_count, point_count)
    write_result(output_directory, Result(record, report, cloud))


def measure_modal_solve(bpy, footage_path):
    """Polls a solve as the modal operator does.

    Returns the longest step other than an import, in seconds, and the ImportTiming of the camera and of the cloud.
    """
    job_module, solve_module, request_module = (
        import_module(f"{ADDON_ID}.addon.jobs.{name}") for name in ("job", "solve", "solve_request")
    )
    preferences = bpy.context.preferences.addons[ADDON_ID].preferences
    start_time = time.perf_counter()
    request = request_module.SolveRequest(Path(footage_path))
    job = job_module.Job(solve_module.plan_solve(preferences, bpy.context.scene, request, cameras_first=True))
    max_stall_s = time.perf_counter() - start_time
    camera_timing = None
    has_succeeded = False
    while not has_succeeded:
        time.sleep(TIMER_INTERVAL_S)
        poll_start_time = time.perf_counter()
        has_succeeded = job.poll()
        max_stall_s = max(max_stall_s, time.perf_counter() - poll_start_time)
        if job.is_partial_result_ready:
            camera_timing = ImportTiming(
                measure_duration_s(job.import_partial_result), time.perf_counter() - start_time
            )
    cloud_timing = ImportTiming(measure_duration_s(job.finish), time.perf_counter() - start_time)
    return max_stall_s, camera_timing or cloud_timing, cloud_timing


def main(work_directory, zip_path, *footage_paths):
    # bpy reads BLENDER_USER_RESOURCES on import.
    os.environ["BLENDER_USER_RESOURCES"] = os.environ["SETSOLVE_HOME"] = str(work_directory)
    import bpy

    bpy.ops.extensions.package_install_files(filepath=zip_path, repo="user_default", enable_on_install=True)
    print(f"Enabling: {measure_enable_duration_s():.3f} s")
    print(
        "| Footage | Command line, s | Camera after, s | Cloud after, s | Their imports, s | Longest other step, ms |"
    )
    print("|---" * 6 + "|")
    launcher = [os.environ["SETSOLVE_PYTHON"], "-I", ROOT / "inference" / "launch.py"]
    for footage_path in footage_paths:
        bpy.ops.wm.read_homefile(use_factory_startup=True)
        command = [*launcher, "solve", footage_path, "--no-cache", "-o", work_directory / "result"]
        command_line_s = measure_duration_s(subprocess.run, command, check=True, capture_output=True)
        max_stall_s, camera, cloud = measure_modal_solve(bpy, footage_path)
        print(
            f"| {footage_path} | {command_line_s:.1f} | {camera.elapsed_s:.1f} | {cloud.elapsed_s:.1f} "
            f"| {camera.duration_s:.2f}, {cloud.duration_s:.2f} | {1000 * max_stall_s:.0f} |",
            flush=True,
        )

    # Measured last, so that the first shot runs with cold caches, as a user's first solve does.
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    movie_path = Path(footage_paths[0]).absolute() if footage_paths else work_directory / "no plate"
    write_large_result(work_directory / "large", movie_path)
    import_s = measure_duration_s(bpy.ops.setsolve.import_result, directory=str(work_directory / "large"))
    import_s += measure_duration_s(bpy.context.view_layer.update)
    print(f"Importing 5 million points and 3,000 frames: {import_s:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), *sys.argv[1:])
