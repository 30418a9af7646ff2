"""The running job, and the last outcome of each category. Jobs run one at a time: each uses all cores and the GPU."""

import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...inference.common.errors import SetSolveError
from ...inference.common.progress import ProgressEvent
from ...inference.formats.preview import Preview, find_latest_preview, read_preview
from ..runtime.worker import WORKER_LOG_NAME, Worker
from .plan import JobCategory, JobOutcome, JobPlan

_POLL_INTERVAL_S = 0.05
_MIN_SOLVE_FRAME_COUNT = 2

_running_job: "Job | None" = None
last_outcomes: dict[JobCategory, JobOutcome] = {}


class Job:
    """Constructing a job starts it and makes it the running job."""

    def __init__(self, plan: JobPlan) -> None:
        global _running_job
        if _running_job:
            raise SetSolveError("SetSolve is busy. Wait for the running job, or cancel it.")
        self.plan = plan
        self.preview: Preview | None = None
        self.has_imported_partial_result = False
        self._command_index = 0
        self._has_succeeded = False
        self._is_finishing_early = False
        self._preview_path: Path | None = None
        self._preparation_event = ProgressEvent()
        self._stderr_path = plan.data_directory / f"{plan.category}.log"
        plan.data_directory.mkdir(parents=True, exist_ok=True)
        # Workers append to both files.
        self._stderr_path.write_bytes(b"")
        (plan.data_directory / WORKER_LOG_NAME).write_bytes(b"")
        self._worker = None if plan.preparation_steps else Worker(plan.commands[0], self._stderr_path)
        last_outcomes.pop(plan.category, None)
        _running_job = self

    @property
    def progress(self) -> ProgressEvent:
        if self._has_succeeded:
            return ProgressEvent("Ready: return to Object Mode", 1.0)
        if not self._worker:
            return self._preparation_event
        event = self._worker.last_event
        return replace(event, fraction=(self._command_index + event.fraction) / len(self.plan.commands))

    @property
    def keepable_frame_count(self) -> int:
        """The number of frames that finish_early() would keep, or 0 if it cannot produce a result."""
        frame_count = self.preview.frame_count if self.preview and not self._is_finishing_early else 0
        return frame_count if frame_count >= _MIN_SOLVE_FRAME_COUNT else 0

    @property
    def is_partial_result_ready(self) -> bool:
        if self.plan.partial_result is None or self.has_imported_partial_result or self._has_succeeded:
            return False
        return self.plan.partial_result.is_ready()

    def import_partial_result(self) -> JobOutcome:
        assert self.plan.partial_result
        outcome = self.plan.partial_result.import_into_scene()
        self.has_imported_partial_result = True
        self.preview = None
        return outcome

    def finish_early(self) -> None:
        self._is_finishing_early = True
        if self._worker:
            self._worker.request_early_finish()

    def poll(self) -> bool:
        """Advances the job. Returns whether all commands have succeeded; raises SetSolveError if one has failed."""
        if self._has_succeeded:
            return True
        if not self._worker:
            if event := next(self.plan.preparation_steps or iter(()), None):
                self._preparation_event = event
            else:
                self._worker = Worker(self.plan.commands[0], self._stderr_path)
            return False
        self._update_preview()
        try:
            if not self._worker.poll():
                return False
        except SetSolveError:
            if not self._worker.command.fallback:
                raise
            self._worker = Worker(self._worker.command.fallback, self._stderr_path)
            return False
        self._command_index += 1
        self._has_succeeded = self._command_index == len(self.plan.commands)
        if not self._has_succeeded:
            self._worker = Worker(self.plan.commands[self._command_index], self._stderr_path)
        return self._has_succeeded

    def wait(self) -> None:
        while not self.poll():
            time.sleep(_POLL_INTERVAL_S if self._worker else 0)

    def finish(self) -> JobOutcome:
        """Applies the result and closes the job. Call it after poll() has returned True."""
        assert self._worker
        outcome = self.plan.on_success(self._worker.last_event.summary)
        self.close(outcome)
        return outcome

    def close(self, outcome: JobOutcome) -> None:
        """Stops the worker, records `outcome` and deletes temporary files. Does nothing if already closed."""
        global _running_job
        if _running_job is not self:
            return
        if self._worker:
            self._worker.stop()
        _running_job = None
        last_outcomes[self.plan.category] = outcome
        if not self._has_succeeded:
            self.plan.on_abort()
        if self.plan.scratch_directory:
            shutil.rmtree(self.plan.scratch_directory, ignore_errors=True)

    def _update_preview(self) -> None:
        if not self.plan.scratch_directory or self.has_imported_partial_result:
            return
        latest_path = find_latest_preview(self.plan.scratch_directory)
        if latest_path and latest_path != self._preview_path:
            # The worker deletes a preview as soon as it has written the next one.
            with suppress(FileNotFoundError, PermissionError):
                self.preview = read_preview(latest_path)
                self._preview_path = latest_path


def get_running_job() -> Job | None:
    return _running_job


def cancel_running_job() -> None:
    if _running_job:
        _running_job.close(JobOutcome("Cancelled."))
