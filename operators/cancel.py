"""bpy.ops.setsolve.cancel"""

# Blender declares properties with calls in type annotations.
# mypy: disable-error-code="valid-type"

import bpy
from bpy.props import BoolProperty

from ..addon.jobs.job import cancel_running_job, get_running_job


class SETSOLVE_OT_cancel(bpy.types.Operator):
    """Stop the running job (Esc)"""

    bl_idname = "setsolve.cancel"
    bl_label = "Cancel"

    keep: BoolProperty(
        name="Keep",
        description="Finish an Online3R solve with the frames solved so far. Otherwise the scene is not changed",
        options={"SKIP_SAVE"},
    )

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return get_running_job() is not None

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if (job := get_running_job()) and job.keepable_frame_count:
            context.window_manager.popup_menu(_draw_stop_menu, title="Stop the Solve")
            return {"FINISHED"}
        return self.execute(context)

    def execute(self, context: bpy.types.Context) -> set[str]:
        if self.keep and (job := get_running_job()):
            job.finish_early()
        else:
            cancel_running_job()
        return {"FINISHED"}


def _draw_stop_menu(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    job = get_running_job()
    frame_count = job.keepable_frame_count if job else 0
    layout = menu.layout
    layout.operator_context = "EXEC_DEFAULT"
    keep_text = f"Keep the {frame_count} Frames Solved So Far"
    layout.operator("setsolve.cancel", text=keep_text, icon="CHECKMARK").keep = True
    layout.operator("setsolve.cancel", text="Discard Them", icon="TRASH").keep = False
