"""The panels that show a solve's quality and its Re-solve options."""

import bpy

from ..addon.drawing.text import draw_paragraph, get_region_width
from ..addon.jobs.job import get_running_job
from ..addon.scene.activation import list_scene_conflicts
from ..addon.scene.cloud import CLOUD_MODIFIER_NAME
from ..addon.scene.cloud_nodes import MODIFIER_INPUTS, get_modifier_input
from ..addon.scene.mask_overlay import can_show_masks, find_mask_overlay
from ..addon.scene.parts import CLOUD_ROLE, find_part, find_tracks_collection
from ..addon.scene.solve_review import ERROR_PROPERTY
from .tab import SolvePanel, create_editor_panels
from .widgets import draw_shot_constraints

_ICON_BY_GRADE = {"good": "CHECKMARK", "fair": "ERROR", "poor": "CANCEL"}
_MANUAL_TRACKS_HINT = "Manual tracks that you add to the solve's clip are used too."


class _ResultPanel(SolvePanel):
    bl_label = "Result"

    def draw_solve(self, context: bpy.types.Context, root: bpy.types.Object) -> None:
        layout = self.layout
        solve_info = root.setsolve
        width_px = get_region_width(context)
        if solve_info.verdict:
            draw_paragraph(layout.box(), solve_info.verdict, width_px - 10, _ICON_BY_GRADE[solve_info.grade])
        shutter_text = f" Rolling shutter: {solve_info.readout_ms:.1f} ms." if solve_info.readout_ms else ""
        draw_paragraph(layout, f"{solve_info.summary}.{shutter_text} {solve_info.engine_reason}", width_px, "INFO")
        for warning in solve_info.warnings.splitlines():
            draw_paragraph(layout, warning, width_px, "ERROR")
        if conflicts := list_scene_conflicts(context.scene, root):
            box = layout.box()
            for conflict in conflicts:
                draw_paragraph(box, conflict, width_px - 10, "ERROR")
            box.operator("setsolve.activate", icon="SCENE_DATA")
        if ERROR_PROPERTY in root:
            row = layout.row()
            row.label(text=f"Error: {root[ERROR_PROPERTY]:.2f} px")
            row.operator("setsolve.worst_frame")
            layout.prop(context.scene.setsolve, "show_graph")
        if can_show_masks(root):
            row = layout.row(align=True)
            row.operator("setsolve.next_mask", icon="MOD_MASK")
            if overlay := find_mask_overlay(root):
                row.prop(overlay, "show_background_image", text="", icon="HIDE_OFF")
        cloud_object = find_part(root, CLOUD_ROLE)
        _draw_visibility_toggles(
            layout, {"Cloud": cloud_object, "Tracks": find_tracks_collection(root), "Proxy": solve_info.proxy}
        )
        if cloud_object and not cloud_object.hide_viewport:
            _draw_cloud_inputs(layout, cloud_object)
        layout.operator("wm.path_open", text="Open Result Folder", icon="FILE_FOLDER").filepath = solve_info.folder


def _draw_visibility_toggles(layout: bpy.types.UILayout, data_blocks: dict[str, bpy.types.ID | None]) -> None:
    """The cloud occludes the plate, the proxy and the user's objects, so it must be easy to hide."""
    row = layout.row(align=True)
    for label, data_block in data_blocks.items():
        if data_block:
            row.prop(data_block, "hide_viewport", text=label, invert_checkbox=True, toggle=True)


def _draw_cloud_inputs(layout: bpy.types.UILayout, cloud_object: bpy.types.Object) -> None:
    if (modifier := cloud_object.modifiers.get(CLOUD_MODIFIER_NAME)) and modifier.node_group:
        column = layout.column(align=True)
        for name in MODIFIER_INPUTS:
            if name in modifier.node_group.interface.items_tree:
                column.prop(*get_modifier_input(modifier, name), text=name)


class _RepairPanel(SolvePanel):
    bl_label = "Repair"
    bl_options = {"DEFAULT_CLOSED"}

    def draw_solve(self, context: bpy.types.Context, root: bpy.types.Object) -> None:
        layout = self.layout
        layout.use_property_split = True
        layout.use_property_decorate = False
        layout.enabled = get_running_job() is None
        layout.prop(root.setsolve, "engine")
        layout.prop(root.setsolve, "dense_cloud")
        draw_shot_constraints(layout, root.setsolve, has_clip=bool(root.setsolve.clip))
        draw_paragraph(layout, _MANUAL_TRACKS_HINT, get_region_width(context), "TRACKER")
        layout.operator("setsolve.resolve", icon="FILE_REFRESH")


CLASSES = create_editor_panels({"SETSOLVE_PT_result": _ResultPanel, "SETSOLVE_PT_repair": _RepairPanel})
