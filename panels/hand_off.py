"""The panels for aligning a solve and for its proxy, composite and exports, and the File > Import entry."""

import bpy

from ..addon.drawing.text import draw_paragraph, get_region_width
from ..addon.jobs.job import get_running_job, last_outcomes
from ..addon.scene.composite_nodes import OUTPUT_DIRECTORY_PROPERTY, find_file_output_node
from .tab import SolvePanel, create_editor_panels
from .widgets import draw_outcome, draw_progress

_SELECTION_HINT = "Select tracker empties, or vertices in Edit Mode."


class _AlignmentPanel(SolvePanel):
    bl_label = "Floor and Scale"
    bl_options = {"DEFAULT_CLOSED"}

    def draw_solve(self, context: bpy.types.Context, root: bpy.types.Object) -> None:
        layout = self.layout
        settings = context.scene.setsolve
        draw_paragraph(layout, f"{root.setsolve.scale} {_SELECTION_HINT}", get_region_width(context), "INFO")
        row = layout.row(align=True)
        row.operator("setsolve.set_floor", text="Floor")
        row.operator("setsolve.set_origin", text="Origin")
        row.operator("setsolve.set_x_axis", text="X Axis")
        row = layout.row(align=True)
        row.operator("setsolve.set_scale").length = settings.scale_length
        row.prop(settings, "scale_length", text="")


class _HandOffPanel(SolvePanel):
    bl_label = "Proxy, Composite, Export"
    bl_options = {"DEFAULT_CLOSED"}

    def draw_solve(self, context: bpy.types.Context, root: bpy.types.Object) -> None:
        layout = self.layout
        settings = context.scene.setsolve
        row = layout.row(align=True)
        row.operator("setsolve.make_proxy", icon="MESH_ICOSPHERE").faces = settings.proxy_faces
        row.prop(settings, "proxy_faces")
        layout.operator("setsolve.set_up_composite", icon="NODE_COMPOSITING")
        if output_node := find_file_output_node(context.scene):
            layout.prop(output_node, OUTPUT_DIRECTORY_PROPERTY, text="At Plate Size")
        layout.operator_menu_enum("setsolve.export", "format", icon="EXPORT")
        if (job := get_running_job()) and job.plan.category == "hand-off":
            draw_progress(layout, job)
        elif outcome := last_outcomes.get("hand-off"):
            draw_outcome(layout, outcome, get_region_width(context))


def draw_import_menu_entry(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    menu.layout.operator("setsolve.import_result", text="SetSolve Result")


CLASSES = create_editor_panels({"SETSOLVE_PT_place": _AlignmentPanel, "SETSOLVE_PT_deliver": _HandOffPanel})
