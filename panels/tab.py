"""Base classes for the SetSolve sidebar tab, which is the same in the 3D View and the Clip Editor."""

from collections.abc import Mapping

import bpy

from ..addon.scene.parts import find_current_root


class SidebarPanel(bpy.types.Panel):
    bl_region_type = "UI"
    bl_category = "SetSolve"


class SolvePanel(SidebarPanel):
    """Visible only while there is a current solve."""

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return find_current_root(context) is not None

    def draw(self, context: bpy.types.Context) -> None:
        if root := find_current_root(context):
            self.draw_solve(context, root)

    def draw_solve(self, context: bpy.types.Context, root: bpy.types.Object) -> None:
        raise NotImplementedError


def create_editor_panels(panels_by_id_prefix: Mapping[str, type[SidebarPanel]]) -> tuple[type, ...]:
    """Returns a subclass of each panel for each editor. A .blend file stores a panel's state under its ID."""
    return tuple(
        type(f"{id_prefix}_{space_type.lower()}", (panel,), {"bl_space_type": space_type})
        for space_type in ("VIEW_3D", "CLIP_EDITOR")
        for id_prefix, panel in panels_by_id_prefix.items()
    )
