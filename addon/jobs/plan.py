"""The description of a job: which commands to run, and what to do before and after them."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import bpy

from ...inference.common.progress import ProgressEvent
from ..runtime.worker import Command

JobCategory = Literal["solve", "tune", "hand-off", "setup"]
"""Selects the panel that shows a job's outcome, and names the job's log file."""


@dataclass(frozen=True)
class JobOutcome:
    message: str
    failed: bool = False
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class PartialResult:
    """A part of the result that is imported while the worker is still running."""

    is_ready: Callable[[], bool]
    import_into_scene: Callable[[], JobOutcome]


@dataclass(frozen=True)
class JobPlan:
    category: JobCategory
    data_directory: Path
    commands: Sequence[Command]
    on_success: Callable[[str], JobOutcome] = JobOutcome
    """Receives the last command's summary. Runs on Blender's main thread."""
    scratch_directory: Path | None = None
    """Holds the worker's inputs and previews. It is deleted when the job ends."""
    preparation_steps: Iterator[ProgressEvent] | None = None
    """Work that needs bpy, in short steps that run before the first command."""
    on_abort: Callable[[], None] = lambda: None
    """Deletes the partial output of a worker that failed or was cancelled."""
    partial_result: PartialResult | None = None


def make_scratch_path() -> Path:
    """Returns a unique path, not yet created, in the temporary directory that Blender deletes when it quits."""
    return Path(bpy.app.tempdir) / f"setsolve-{uuid.uuid4().hex}"
