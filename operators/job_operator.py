"""The base class of operators that run a job: modal when invoked from the interface, blocking when executed."""

from collections.abc import Callable

import bpy

from ..addon.jobs.job import Job, cancel_running_job, get_running_job, last_outcomes
from ..addon.jobs.plan import JobCategory, JobOutcome, JobPlan
from ..inference.common.errors import SetSolveError
from .solve_operator import report_warnings

_TIMER_INTERVAL_S = 0.04
_PANEL_REGION_BY_AREA_TYPE = {"VIEW_3D": "UI", "CLIP_EDITOR": "UI", "PREFERENCES": "WINDOW"}


class JobOperator(bpy.types.Operator):
    job_category: JobCategory = "setup"
    is_modal = False
    _job: Job | None = None
    _timer: bpy.types.Timer | None = None

    def plan_job(self, context: bpy.types.Context) -> JobPlan:
        raise NotImplementedError

    def on_first_result(self, context: bpy.types.Context) -> None:
        """Called in modal runs, just before the partial result or else the final result is applied."""

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("SetSolve is busy")
        return get_running_job() is None

    def execute(self, context: bpy.types.Context) -> set[str]:
        def run_job() -> set[str]:
            self._job = Job(self.plan_job(context))
            try:
                self._job.wait()
            except KeyboardInterrupt:
                cancel_running_job()
                raise
            return self._finish_job(self._job)

        return self.run_and_report_errors(run_job)

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        return self.start_modal(context)

    def start_modal(self, context: bpy.types.Context) -> set[str]:
        def start_job() -> set[str]:
            self.is_modal = True
            self._job = Job(self.plan_job(context))
            # Setup jobs use the main window, since closing the Preferences window would remove its handlers.
            window = context.window_manager.windows[0] if self.job_category == "setup" else context.window
            self._timer = context.window_manager.event_timer_add(_TIMER_INTERVAL_S, window=window)
            with context.temp_override(window=window):
                context.window_manager.modal_handler_add(self)
            return {"RUNNING_MODAL"}

        return self.run_and_report_errors(start_job)

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        job = self._job
        if job is None or job is not get_running_job():
            self.cancel(context)
            return {"CANCELLED"}
        # Once the user can work with a partial result, Esc belongs to their other operators.
        if event.type == "ESC" and event.value == "PRESS" and not job.has_imported_partial_result:
            bpy.ops.setsolve.cancel("INVOKE_DEFAULT")
            return {"RUNNING_MODAL"}
        if event.type != "TIMER":
            return {"PASS_THROUGH"}
        previous_preview = job.preview
        previous_progress = _get_displayed_progress(job)
        status = self.run_and_report_errors(lambda: self._poll_job(context, job))
        if status != {"PASS_THROUGH"}:
            self.cancel(context)
        elif job.preview is not previous_preview or _get_displayed_progress(job) != previous_progress:
            _tag_redraw(context, include_viewports=job.preview is not previous_preview)
        return status

    def cancel(self, context: bpy.types.Context) -> None:
        """Blender also calls this when the window closes."""
        if self._job is get_running_job():
            cancel_running_job()
        if self._timer:
            context.window_manager.event_timer_remove(self._timer)
            self._timer = None
        _tag_redraw(context, include_viewports=True)

    def run_and_report_errors(self, action: Callable[[], set[str]]) -> set[str]:
        try:
            return action()
        except Exception as error:
            # Unexpected exceptions must close the job too, or every button would stay disabled.
            outcome = last_outcomes[self.job_category] = JobOutcome(str(error), failed=True)
            if self._job:
                self._job.close(outcome)
            if not isinstance(error, SetSolveError | OSError):
                raise
            self.report({"ERROR"}, outcome.message)
            return {"CANCELLED"}

    def _poll_job(self, context: bpy.types.Context, job: Job) -> set[str]:
        has_succeeded = job.poll()
        if self._can_apply_result(context):
            if (has_succeeded and not job.has_imported_partial_result) or job.is_partial_result_ready:
                self.on_first_result(context)
            if has_succeeded:
                return self._finish_job(job)
            if job.is_partial_result_ready:
                self.report({"INFO"}, job.import_partial_result().message)
                bpy.ops.ed.undo_push(message=self.bl_label)
        return {"PASS_THROUGH"}

    def _can_apply_result(self, context: bpy.types.Context) -> bool:
        # Outside Object Mode or during a transform, the undo step would record that edit instead of the result.
        is_transforming = any(
            operator.bl_idname.startswith("TRANSFORM_") for operator in context.window.modal_operators
        )
        return "UNDO" not in self.bl_options or (context.mode == "OBJECT" and not is_transforming)

    def _finish_job(self, job: Job) -> set[str]:
        outcome = job.finish()
        self.report({"INFO"}, outcome.message)
        report_warnings(self, outcome.warnings)
        return {"FINISHED"}


def _get_displayed_progress(job: Job) -> object:
    """Returns the job's state at the precision that the panels show."""
    event = job.progress
    return event.stage, round(event.fraction, 2), round(event.remaining_s or 0), job.has_imported_partial_result


def _tag_redraw(context: bpy.types.Context, include_viewports: bool) -> None:
    """Viewports are optional, since redrawing them for each progress update would slow the solve."""
    for window in context.window_manager.windows:
        for area in window.screen.areas:
            panel_region_type = _PANEL_REGION_BY_AREA_TYPE.get(area.type)
            for region in area.regions:
                if region.type == panel_region_type or (include_viewports and area.type == "VIEW_3D"):
                    region.tag_redraw()
