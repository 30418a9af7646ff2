"""The base class of operators that modify the current solve without a job."""

from collections.abc import Iterable

import bpy

from ..addon.scene.parts import check_is_editable, find_current_root
from ..inference.common.errors import SetSolveError


def poll_current_solve(operator: type[bpy.types.Operator], context: bpy.types.Context) -> bool:
    operator.poll_message_set("Select a solve's root, or solve a shot first")
    return find_current_root(context) is not None


def report_warnings(operator: bpy.types.Operator, warnings: Iterable[str]) -> None:
    for warning in warnings:
        operator.report({"WARNING"}, warning)


class SolveOperator(bpy.types.Operator):
    bl_options = {"REGISTER", "UNDO"}
    modifies_solve = True

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return poll_current_solve(cls, context)

    def apply_to_solve(self, context: bpy.types.Context, root: bpy.types.Object) -> None:
        raise NotImplementedError

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            root = find_current_root(context)
            if self.modifies_solve:
                check_is_editable(root)
            self.apply_to_solve(context, root)
        except (SetSolveError, OSError) as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        return {"FINISHED"}
