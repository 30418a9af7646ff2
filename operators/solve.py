"""bpy.ops.setsolve.solve and .resolve"""

# Blender declares properties with calls in type annotations.
# mypy: disable-error-code="valid-type"

from functools import partial
from typing import Any

import bpy
from bpy.props import StringProperty

from ..addon.jobs.plan import JobPlan
from ..addon.jobs.solve import plan_solve
from ..addon.jobs.solve_request import SolveRequest, adapt_request_to_clip, build_resolve_request, get_selected_footage
from ..addon.properties.paths import to_absolute_path
from ..addon.properties.preferences import get_preferences
from ..addon.properties.property_groups import ShotOptions
from ..addon.scene.parts import find_current_root
from ..addon.scene.viewports import get_view_states, switch_to_camera_view
from ..inference.common.errors import SetSolveError
from .job_operator import JobOperator


class _SolveJobOperator(ShotOptions, JobOperator):
    # Without REGISTER there is no redo panel, which would solve again after each change.
    bl_options = {"UNDO"}
    job_category = "solve"

    mask: StringProperty(name="Mask", description="The name of a Blender Mask", options={"SKIP_SAVE"})

    def get_option(self, identifier: str, defaults: bpy.types.PropertyGroup | None) -> Any:
        """Returns the operator's property, or that of `defaults` if the call did not set it."""
        if defaults and not self.properties.is_property_set(identifier):
            return getattr(defaults, identifier)
        if identifier != "mask":
            return getattr(self, identifier)
        if self.mask and self.mask not in bpy.data.masks:
            raise SetSolveError(f'There is no Mask named "{self.mask}".')
        return bpy.data.masks.get(self.mask)


class SETSOLVE_OT_solve(_SolveJobOperator):
    """Solve the camera and a point cloud from the footage"""

    bl_idname = "setsolve.solve"
    bl_label = "Solve"

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        self._initial_view_states = get_view_states(context.screen)
        return self.start_modal(context)

    def on_first_result(self, context: bpy.types.Context) -> None:
        switch_to_camera_view(context.screen, self._initial_view_states)

    def plan_job(self, context: bpy.types.Context) -> JobPlan:
        """A call with `filepath` ignores the panel. Any other call takes its unset options from the panel."""
        defaults = None if self.filepath else context.scene.setsolve
        footage_path, clip = (to_absolute_path(self.filepath), None) if self.filepath else get_selected_footage(context)
        request = SolveRequest.from_properties(footage_path, partial(self.get_option, defaults=defaults))
        if clip:
            request = adapt_request_to_clip(request, clip)
        return plan_solve(get_preferences(), context.scene, request, cameras_first=self.is_modal)


class SETSOLVE_OT_resolve(_SolveJobOperator):
    """Replace this solve with one that uses these settings and your manual tracks. Cached stages are reused"""

    bl_idname = "setsolve.resolve"
    bl_label = "Re-solve"

    def plan_job(self, context: bpy.types.Context) -> JobPlan:
        if (root := find_current_root(context)) is None:
            raise SetSolveError("There is no solve to repair. Select a solve's root, or solve the shot first.")
        request = build_resolve_request(root, partial(self.get_option, defaults=root.setsolve))
        return plan_solve(get_preferences(), context.scene, request)
