"""The panels that select the footage, set the options and start a solve."""

import bpy

from ..addon.drawing.text import get_region_width
from ..addon.jobs.job import get_running_job, last_outcomes
from ..addon.jobs.setup import is_set_up
from ..addon.properties.preferences import ADDON_ID, get_preferences
from .setup import draw_install_prompt
from .tab import SidebarPanel, create_editor_panels
from .widgets import draw_outcome, draw_progress, draw_shot_constraints


class _ShotPanel(SidebarPanel):
    bl_label = "SetSolve"

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        if not is_set_up(get_preferences()):
            draw_install_prompt(layout, context)
            return
        settings = context.scene.setsolve
        job = get_running_job()
        form = layout.column()
        form.enabled = job is None
        form.row().prop(settings, "source", expand=True)
        if settings.source == "FILE":
            form.prop(settings, "filepath", text="", placeholder="Movie, sequence or photos")
        else:
            editor_clip = getattr(context.space_data, "clip", None)
            form.prop(settings, "clip", text="", placeholder=editor_clip.name if editor_clip else "Clip")
        form.separator()
        form.use_property_split = True
        form.use_property_decorate = False
        range_column = form.column(align=True)
        range_column.prop(settings, "start", text="Frame Start")
        range_column.prop(settings, "end", text="End" if settings.end else "End (0: last)")
        engine_row = form.row(align=True)
        engine_row.prop(settings, "engine")
        engine_row.operator("preferences.addon_show", text="", icon="PREFERENCES").module = ADDON_ID

        if job:
            draw_progress(layout, job)
            return
        solve_row = layout.row()
        solve_row.scale_y = 1.5
        solve_row.operator("setsolve.solve", icon="CON_CAMERASOLVER")
        if (outcome := last_outcomes.get("solve")) and outcome.failed:
            draw_outcome(layout, outcome, get_region_width(context))


class _OptionsPanel(SidebarPanel):
    bl_label = "Options"
    bl_options = {"DEFAULT_CLOSED"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return is_set_up(get_preferences())

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        settings = context.scene.setsolve
        layout.use_property_split = True
        layout.use_property_decorate = False
        layout.enabled = get_running_job() is None
        layout.prop(settings, "kind")
        layout.prop(settings, "dense_cloud")
        if settings.dense_cloud:
            layout.prop(settings, "points")
        draw_shot_constraints(layout, settings, has_clip=settings.source == "CLIP")
        if settings.engine == "ONLINE3R":
            layout.prop(settings, "learning")
        elif settings.engine != "TRACKS":
            layout.prop(settings, "attention", text="Compare")
            layout.prop(settings, "adapter", placeholder="Automatic")
            layout.operator("setsolve.tune", icon="MODIFIER")
            if outcome := last_outcomes.get("tune"):
                draw_outcome(layout, outcome, get_region_width(context))


CLASSES = create_editor_panels({"SETSOLVE_PT_shot": _ShotPanel, "SETSOLVE_PT_options": _OptionsPanel})
