"""Solves the shots of a batch sequentially, each in a worker process, so that a crash affects only one shot."""

import logging
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

from ...common.errors import SetSolveError
from ...common.progress import ProgressCallback, ProgressEvent, ProgressTracker, Stage
from ...formats.result_directory import REPORT_FILE_NAME, read_report
from .result_directories import back_up_result_of_replaced_movie
from .shots import BatchShot

logger = logging.getLogger(__name__)

_LAUNCHER_PATH = Path(__file__).parents[2] / "launch.py"
_EVENT_PREFIX = b'{"stage"'  # Native libraries may print other lines between the events.

_ShotStatus = Literal["solved", "skipped", "failed"]


def run_batch(
    shots: Sequence[BatchShot], worker_options: Sequence[str], progress: ProgressTracker, inherit_stderr: bool = False
) -> str:
    """Returns a summary with one line per shot. If any shot failed, raises SetSolveError with that summary.

    `worker_options` are passed to each `solve` command. Unless `inherit_stderr` is set, its stderr is only logged.
    """
    stages = [
        Stage(str(number), f"{number}/{len(shots)} {shot.result_directory.name}")
        for number, shot in enumerate(shots, 1)
    ]
    progress.plan_stages(dict.fromkeys(stages, 1.0))
    lines = []
    status_counts = dict.fromkeys(get_args(_ShotStatus), 0)
    for shot, stage in zip(shots, stages, strict=True):
        with progress.run_stage(stage) as report_progress:
            status, description = _solve_in_worker(shot, worker_options, inherit_stderr, report_progress)
        logger.info("Shot %s %s: %s", stage.label, status, description)
        status_counts[status] += 1
        lines.append(f"{status:<8}{shot.result_directory.name}: {description}")
    lines.append(", ".join(f"{count} {status}" for status, count in status_counts.items()))
    summary = "\n".join(lines)
    if status_counts["failed"]:
        raise SetSolveError(summary)
    return summary


def _solve_in_worker(
    shot: BatchShot, worker_options: Sequence[str], inherit_stderr: bool, report_progress: ProgressCallback
) -> tuple[_ShotStatus, str]:
    """Returns the shot's status and its description for the summary."""
    command = _build_worker_command(shot, worker_options)
    stderr = None if inherit_stderr else subprocess.STDOUT
    backup_directory = back_up_result_of_replaced_movie(shot.footage_path, shot.result_directory)
    previous_report_id = _get_report_file_id(shot)
    last_event = ProgressEvent()
    last_output = "no output"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr) as worker:
        for line in worker.stdout or ():
            if line.startswith(_EVENT_PREFIX):
                last_event = ProgressEvent.from_json(line.decode())
                report_progress(last_event.fraction)
            else:
                last_output = line.decode(errors="replace").strip()
                logger.debug("Output of worker %d: %s", worker.pid, last_output)
        exit_status = worker.wait()
    if exit_status:
        return "failed", last_event.error or f"The worker exited with status {exit_status}: {last_output}"
    report = read_report(shot.result_directory)
    status: _ShotStatus = "skipped" if _get_report_file_id(shot) == previous_report_id else "solved"
    backup_text = (
        f". The result of the previous {shot.footage_path.name} is in {backup_directory.name}"
        if backup_directory
        else ""
    )
    return status, f"{report.grade}, {report.format_summary()}{backup_text}"


def _get_report_file_id(shot: BatchShot) -> tuple[int, int] | None:
    """The inode and modification time of report.json, which change whenever a worker writes a result."""
    try:
        file_status = (shot.result_directory / REPORT_FILE_NAME).stat()
    except OSError:
        return None
    return file_status.st_ino, file_status.st_mtime_ns


def _build_worker_command(shot: BatchShot, worker_options: Sequence[str]) -> list[str]:
    return [
        sys.executable,
        "-P",
        "-Xutf8",
        str(_LAUNCHER_PATH),
        "solve",
        str(shot.footage_path),
        f"--output={shot.result_directory}",
        *worker_options,
        "--skip-finished",
        "--progress=json",
        "--exit-with-parent",
    ]
