"""Word-wrapped text, which Blender's labels do not provide."""

import textwrap

import bpy

_CHARACTER_WIDTH_PX = 6.3
_MARGIN_PX = 70
_MIN_LINE_LENGTH = 12


def get_region_width(context: bpy.types.Context) -> float:
    """In pixels before interface scaling."""
    return context.region.width / context.preferences.system.ui_scale


def draw_paragraph(layout: bpy.types.UILayout, text: str, width_px: float, icon: str = "NONE") -> None:
    column = layout.column(align=True)
    column.scale_y = 0.8
    line_length = max(int((width_px - _MARGIN_PX) / _CHARACTER_WIDTH_PX), _MIN_LINE_LENGTH)
    lines = [line for paragraph in text.splitlines() for line in textwrap.wrap(paragraph, line_length)]
    for index, line in enumerate(lines):
        column.label(text=line, icon=icon if index == 0 or icon == "NONE" else "BLANK1", translate=False)
