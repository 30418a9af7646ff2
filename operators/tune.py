"""bpy.ops.setsolve.tune"""

# Blender declares properties with calls in type annotations.
# mypy: disable-error-code="valid-type"

import bpy
from bpy.props import IntProperty, StringProperty

from ..addon.jobs.plan import JobPlan
from ..addon.jobs.solve_request import get_selected_footage
from ..addon.jobs.tune import plan_tune
from ..addon.properties.paths import to_absolute_path
from ..addon.properties.preferences import get_preferences
from ..addon.properties.property_groups import PATH_OPTIONS
from .job_operator import JobOperator


class SETSOLVE_OT_tune(JobOperator):
    """Train and evaluate a TurboVGGT adapter on this footage. Later solves use it if it beats the default"""

    bl_idname = "setsolve.tune"
    bl_label = "Tune on This Footage"
    job_category = "tune"

    filepath: StringProperty(name="Footage", subtype="FILE_PATH", options={"SKIP_SAVE"} | PATH_OPTIONS)
    steps: IntProperty(name="Steps", min=1, default=200, options={"SKIP_SAVE"})

    def plan_job(self, context: bpy.types.Context) -> JobPlan:
        footage_path = to_absolute_path(self.filepath) if self.filepath else get_selected_footage(context)[0]
        return plan_tune(get_preferences(), footage_path, self.steps)
