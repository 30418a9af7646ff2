"""Registers the add-on's classes, properties, handlers and menu entries with Blender."""

import bpy

from .addon.drawing import error_graph, preview_overlay
from .addon.jobs.job import cancel_running_job, last_outcomes
from .addon.properties.property_groups import SceneSettings, SolveInfo, SolvePart
from .operators import alignment, cancel, hand_off, review, setup, solve, tune
from .panels import hand_off as hand_off_panels
from .panels import result as result_panels
from .panels import sidebar as sidebar_panels
from .panels.setup import PreferencesPanel

_register_classes, _unregister_classes = bpy.utils.register_classes_factory(
    (
        PreferencesPanel,
        SceneSettings,
        SolvePart,
        SolveInfo,
        solve.SETSOLVE_OT_solve,
        solve.SETSOLVE_OT_resolve,
        review.SETSOLVE_OT_worst_frame,
        review.SETSOLVE_OT_next_mask,
        tune.SETSOLVE_OT_tune,
        cancel.SETSOLVE_OT_cancel,
        *alignment.CLASSES,
        *hand_off.CLASSES,
        *setup.CLASSES,
        *sidebar_panels.CLASSES,
        *result_panels.CLASSES,
        *hand_off_panels.CLASSES,
    )
)


@bpy.app.handlers.persistent
def _reset_jobs_before_load(*_: object) -> None:
    """A job refers to data-blocks of the .blend file in which it started."""
    cancel_running_job()
    last_outcomes.pop("solve", None)
    last_outcomes.pop("hand-off", None)


def register() -> None:
    _register_classes()
    bpy.types.Scene.setsolve = bpy.props.PointerProperty(type=SceneSettings)
    bpy.types.Object.setsolve = bpy.props.PointerProperty(type=SolveInfo)
    bpy.app.handlers.load_pre.append(_reset_jobs_before_load)
    bpy.types.TOPBAR_MT_file_import.append(hand_off_panels.draw_import_menu_entry)
    preview_overlay.register()
    error_graph.register()


def unregister() -> None:
    cancel_running_job()
    bpy.types.TOPBAR_MT_file_import.remove(hand_off_panels.draw_import_menu_entry)
    preview_overlay.unregister()
    error_graph.unregister()
    bpy.app.handlers.load_pre.remove(_reset_jobs_before_load)
    del bpy.types.Scene.setsolve, bpy.types.Object.setsolve
    _unregister_classes()
