"""bpy.ops.setsolve.install, .download, .self_test, .clear_cache and .copy_report"""

# Blender declares properties with calls in type annotations.
# mypy: disable-error-code="valid-type"

import bpy
from bpy.props import EnumProperty, StringProperty

from ..addon.drawing.text import draw_paragraph
from ..addon.jobs.diagnostic_report import build_diagnostic_report
from ..addon.jobs.plan import JobPlan
from ..addon.jobs.setup import plan_download, plan_install, plan_self_test
from ..addon.properties.preferences import get_preferences
from ..inference.common.data_directory import get_cache_directory
from ..inference.common.stage_cache import StageCache
from ..inference.networks.weights.catalog import CATALOG
from .job_operator import JobOperator

_DIALOG_WIDTH_PX = 440
_DIALOG_WRAP_WIDTH_PX = 480  # A dialog has smaller margins than draw_paragraph assumes.


class SETSOLVE_OT_install(JobOperator):
    """Install SetSolve's libraries into a private environment. Blender's Python is not changed"""

    bl_idname = "setsolve.install"
    bl_label = "Install"

    def plan_job(self, context: bpy.types.Context) -> JobPlan:
        return plan_install(get_preferences())


class SETSOLVE_OT_download(JobOperator):
    """Show the licence, then download these weights and test them"""

    bl_idname = "setsolve.download"
    bl_label = "Download"

    weights: EnumProperty(name="Weights", items=[(key, weights.title, "") for key, weights in CATALOG.items()])
    # Without the REGISTER option, this operator's arguments reach neither the Info log nor the undo history.
    token: StringProperty(
        name="Token",
        description="A Hugging Face read token. It is not stored",
        subtype="PASSWORD",
        options={"SKIP_SAVE"},
    )

    def plan_job(self, context: bpy.types.Context) -> JobPlan:
        token = self.token
        self.token = ""
        return plan_download(get_preferences(), CATALOG[self.weights], token)

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        return context.window_manager.invoke_props_dialog(
            self, width=_DIALOG_WIDTH_PX, title=CATALOG[self.weights].title, confirm_text="Accept and Download"
        )

    def execute(self, context: bpy.types.Context) -> set[str]:
        # Confirming the dialog calls execute.
        return self.start_modal(context) if self.options.is_invoke else super().execute(context)

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        weights = CATALOG[self.weights]
        layout.label(text=f"{weights.license_name}, {weights.size_bytes / 1e9:.1f} GB")
        icon = "INFO" if weights.allows_commercial_use else "ERROR"
        draw_paragraph(layout, weights.license_terms, _DIALOG_WRAP_WIDTH_PX, icon)
        for url in weights.page_urls:
            text = "Read the Licence" if len(weights.page_urls) == 1 else f"Read the Licence of {url.split('/')[-1]}"
            layout.operator("wm.url_open", text=text, icon="URL").url = url
        if weights.is_gated:
            hint = "Request access on that page, then paste a read token for your account."
            draw_paragraph(layout, hint, _DIALOG_WRAP_WIDTH_PX)
            layout.prop(self, "token")


class SETSOLVE_OT_self_test(JobOperator):
    """Run the network on a small synthetic shot, and show its errors against the ground truth"""

    bl_idname = "setsolve.self_test"
    bl_label = "Self-Test"

    engine: EnumProperty(
        name="Engine", items=(("TURBOVGGT", "TurboVGGT", ""), ("ONLINE3R", "Online3R", "")), options={"SKIP_SAVE"}
    )

    def plan_job(self, context: bpy.types.Context) -> JobPlan:
        return plan_self_test(get_preferences(), self.engine.lower())


class SETSOLVE_OT_clear_cache(bpy.types.Operator):
    """Delete the cached stages that speed up a repeated solve. Existing solves are not changed"""

    bl_idname = "setsolve.clear_cache"
    bl_label = "Clear Cache"

    def execute(self, context: bpy.types.Context) -> set[str]:
        StageCache(get_cache_directory(get_preferences().get_data_directory())).evict_to_size(0)
        return {"FINISHED"}


class SETSOLVE_OT_copy_report(bpy.types.Operator):
    """Copy versions, settings and the latest logs to the clipboard, with tokens redacted"""

    bl_idname = "setsolve.copy_report"
    bl_label = "Copy Diagnostics"

    def execute(self, context: bpy.types.Context) -> set[str]:
        context.window_manager.clipboard = build_diagnostic_report(get_preferences())
        self.report({"INFO"}, "Copied the report to the clipboard")
        return {"FINISHED"}


CLASSES = (
    SETSOLVE_OT_install,
    SETSOLVE_OT_download,
    SETSOLVE_OT_self_test,
    SETSOLVE_OT_clear_cache,
    SETSOLVE_OT_copy_report,
)
