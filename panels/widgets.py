"""Layout elements that several panels use."""

import bpy

from ..addon.drawing.text import draw_paragraph
from ..addon.jobs.job import Job
from ..addon.jobs.plan import JobOutcome


def draw_shot_constraints(layout: bpy.types.UILayout, options: bpy.types.PropertyGroup, has_clip: bool) -> None:
    """Draws the camera, lens and mask properties of StoredShotOptions."""
    camera_column = layout.column(align=True)
    for identifier in ("motion", "lens", "shutter"):
        camera_column.prop(options, identifier)
    lens_column = layout.column(align=True)
    lens_column.prop(options, "focal_length", text="Focal, mm" if options.focal_length else "Focal (0: solve)")
    if options.focal_length:
        lens_column.prop(options, "sensor_width")
    lens_column.prop(options, "pixel_aspect", text="Pixel Aspect" if options.pixel_aspect else "Aspect (0: auto)")
    lens_column.prop(options, "lock_focal", text="Lock Focal")
    mask_column = layout.column(align=True)
    mask_column.prop(options, "auto_mask")
    mask_column.prop(options, "mask")
    mask_column.prop(options, "mask_file", text="or Images")
    row = mask_column.row()
    row.prop(options, "alpha_mask")
    row.prop(options, "invert_mask")
    if has_clip:
        layout.prop(options, "clip_tracks")


def draw_progress(layout: bpy.types.UILayout, job: Job) -> None:
    event = job.progress
    layout.progress(factor=event.fraction, text=f"{event.stage}  {event.fraction:.0%}")
    row = layout.row()
    row.label(text=_format_remaining_time(event.remaining_s))
    if job.has_imported_partial_result:
        button_text = "Skip Cloud"
    elif job.keepable_frame_count:
        button_text = "Stop..."
    else:
        button_text = "Cancel"
    row.operator("setsolve.cancel", text=button_text, icon="X")


def draw_outcome(layout: bpy.types.UILayout, outcome: JobOutcome, width_px: float) -> None:
    box = layout.box()
    box.alert = outcome.failed
    draw_paragraph(box, outcome.message, width_px, "ERROR" if outcome.failed else "INFO")


def _format_remaining_time(remaining_s: float | None) -> str:
    if remaining_s is None:
        return ""
    return f"{remaining_s / 60:.0f} min left" if remaining_s >= 90 else f"{remaining_s:.0f} s left"
