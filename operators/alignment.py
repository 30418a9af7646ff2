"""bpy.ops.setsolve.set_floor, .set_origin, .set_x_axis and .set_scale"""

# Blender declares properties with calls in type annotations.
# mypy: disable-error-code="valid-type"

import bpy
from bpy.props import FloatProperty

from ..addon.scene.alignment import get_selected_points, set_floor, set_origin, set_scale, set_x_axis
from .solve_operator import SolveOperator


class _AlignmentOperator(SolveOperator):
    def execute(self, context: bpy.types.Context) -> set[str]:
        status = super().execute(context)
        if status == {"FINISHED"} and context.mode == "EDIT_MESH":
            # An undo step in Edit Mode records only the mesh, and could not restore the root's transform.
            bpy.ops.object.mode_set(mode="OBJECT")
        return status


class SETSOLVE_OT_set_floor(_AlignmentOperator):
    """Transform the solve so that three or more selected points lie on Z = 0"""

    bl_idname = "setsolve.set_floor"
    bl_label = "Set Floor"

    def apply_to_solve(self, context: bpy.types.Context, root: bpy.types.Object) -> None:
        set_floor(root, get_selected_points(context, root))


class SETSOLVE_OT_set_origin(_AlignmentOperator):
    """Move the solve so that the selected point is at the origin"""

    bl_idname = "setsolve.set_origin"
    bl_label = "Set Origin"

    def apply_to_solve(self, context: bpy.types.Context, root: bpy.types.Object) -> None:
        set_origin(root, get_selected_points(context, root))


class SETSOLVE_OT_set_x_axis(_AlignmentOperator):
    """Rotate the solve about Z so that two selected points lie along X"""

    bl_idname = "setsolve.set_x_axis"
    bl_label = "Set X Axis"

    def apply_to_solve(self, context: bpy.types.Context, root: bpy.types.Object) -> None:
        set_x_axis(root, get_selected_points(context, root))


class SETSOLVE_OT_set_scale(_AlignmentOperator):
    """Scale the solve so that two selected points are the given distance apart"""

    bl_idname = "setsolve.set_scale"
    bl_label = "Set Scale"
    bl_options = {"UNDO"}

    length: FloatProperty(name="Length", unit="LENGTH", min=1e-6, default=1.0)

    def apply_to_solve(self, context: bpy.types.Context, root: bpy.types.Object) -> None:
        set_scale(root, get_selected_points(context, root), self.length)


CLASSES = (SETSOLVE_OT_set_floor, SETSOLVE_OT_set_origin, SETSOLVE_OT_set_x_axis, SETSOLVE_OT_set_scale)
