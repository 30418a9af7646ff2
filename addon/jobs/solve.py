"""The solve job."""

import shutil
import time
import uuid
from contextlib import suppress
from pathlib import Path

import bpy

from ...inference.formats.result_directory import is_result_directory
from ...inference.media.shot import FrameRange
from ..properties.preferences import Preferences
from ..runtime.worker import build_setsolve_command
from ..scene.stored_solve import find_plate
from .mask_render import prepare_mask_render
from .plan import JobPlan, PartialResult, make_scratch_path
from .result_importer import ResultImporter
from .setup import prepare_worker_python
from .solve_inputs import write_manual_tracks, write_previous_poses
from .solve_request import SolveRequest


def plan_solve(
    preferences: Preferences, scene: bpy.types.Scene, request: SolveRequest, cameras_first: bool = False
) -> JobPlan:
    """A Re-solve ignores `cameras_first`, since cancelling it must leave the previous solve intact."""
    python_path = prepare_worker_python(preferences)
    data_directory = preferences.get_data_directory()
    result_name = f"{time.strftime('%Y%m%d-%H%M%S')}-{request.footage_path.stem[:40]}-{uuid.uuid4().hex[:4]}"
    result_directory = data_directory / "results" / result_name
    scratch_directory = make_scratch_path()
    early_result_directory = scratch_directory / "cameras"
    importer = ResultImporter(scene, request, result_directory)
    arguments = [
        "solve",
        str(request.footage_path),
        f"--output={result_directory}",
        *request.build_arguments(),
        f"--live={scratch_directory}",
        *preferences.build_network_arguments("online3r" if request.engine == "ONLINE3R" else "turbovggt"),
    ]

    mask_steps = None
    if request.mask:
        mask_directory = scratch_directory / "mask"
        frame_range = FrameRange(request.start_frame, request.end_frame or None)
        mask_steps = prepare_mask_render(
            request.mask, request.footage_path, frame_range, request.clip_settings.frame_start, mask_directory
        )
        arguments.append(f"--mask={mask_directory}")

    scratch_directory.mkdir()
    arguments += _write_scene_inputs(request, scratch_directory)

    partial_result = None
    if cameras_first and not request.replaced_root:
        arguments.append(f"--cameras-first={early_result_directory}")
        partial_result = PartialResult(
            is_ready=lambda: is_result_directory(early_result_directory),
            import_into_scene=lambda: importer.import_cameras(early_result_directory),
        )

    def keep_only_early_result() -> None:
        shutil.rmtree(result_directory, ignore_errors=True)
        if importer.has_early_cameras:
            with suppress(OSError):
                shutil.move(early_result_directory, result_directory)

    return JobPlan(
        "solve",
        data_directory,
        [build_setsolve_command("The solve", python_path, data_directory, arguments)],
        on_success=lambda _: importer.import_result(),
        scratch_directory=scratch_directory,
        preparation_steps=mask_steps,
        on_abort=keep_only_early_result,
        partial_result=partial_result,
    )


def _write_scene_inputs(request: SolveRequest, directory: Path) -> list[str]:
    """Returns the arguments that pass the written files to the worker."""
    root = request.replaced_root
    clips = [plate] if root and (plate := find_plate(root)) else []
    if request.use_clip_tracks and request.source_clip and request.source_clip not in clips:
        clips.append(request.source_clip)

    arguments = []
    tracks_path = directory / "tracks.json"
    if write_manual_tracks(clips, tracks_path):
        arguments.append(f"--tracks={tracks_path}")
    poses_path = directory / "previous_poses.json"
    if root and write_previous_poses(root, request.footage_path, request.clip_settings.frame_start, poses_path):
        arguments.append(f"--align-to={poses_path}")
    return arguments
