"""Draws the current solve's per-frame solve error as a bar graph over the Timeline."""

import blf
import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

from ..scene.solve_review import get_error_keyframes

_BAR_COLORS = np.array([(0.3, 0.8, 0.35, 0.5), (1.0, 0.75, 0.15, 0.6), (1.0, 0.25, 0.2, 0.7)], np.float32)
_COLOR_THRESHOLDS_PX = (0.8, 1.5)  # Solve errors above which a bar is amber, and red.
_UNIT_BAR_VERTICES = np.array([(-0.5, 0), (0.5, 0), (0.5, 1), (-0.5, 0), (0.5, 1), (-0.5, 1)], np.float32)
# Screen pixels before interface scaling.
_RULER_HEIGHT_PX = 26
_MIN_LABELED_HEIGHT_PX = 25
_MAX_HEIGHT_PX = 90

_draw_handler: object = None


def register() -> None:
    global _draw_handler
    _draw_handler = bpy.types.SpaceDopeSheetEditor.draw_handler_add(_draw_graph, (), "WINDOW", "POST_PIXEL")


def unregister() -> None:
    bpy.types.SpaceDopeSheetEditor.draw_handler_remove(_draw_handler, "WINDOW")


def _draw_graph() -> None:
    context = bpy.context
    if context.space_data.mode != "TIMELINE" or not context.scene.setsolve.show_graph:
        return
    if not len(keyframes := get_error_keyframes(context)):
        return
    frames, errors_px = keyframes.T
    region = context.region
    ui_scale = context.preferences.system.ui_scale
    left_frame, right_frame = (region.view2d.region_to_view(x, 0)[0] for x in (0, region.width))
    graph_height = min(region.height - _RULER_HEIGHT_PX * ui_scale, _MAX_HEIGHT_PX * ui_scale)
    max_error_px = max(errors_px.max(), 1.0)
    x = (frames[:, None] + _UNIT_BAR_VERTICES[:, 0] - left_frame) / (right_frame - left_frame) * region.width
    y = errors_px[:, None] / max_error_px * graph_height * _UNIT_BAR_VERTICES[:, 1]
    vertices = np.stack([x, y], axis=-1).reshape(-1, 2).astype(np.float32)
    colors = _BAR_COLORS[np.searchsorted(_COLOR_THRESHOLDS_PX, errors_px)].repeat(len(_UNIT_BAR_VERTICES), axis=0)
    shader = gpu.shader.from_builtin("FLAT_COLOR")
    gpu.state.blend_set("ALPHA")
    batch_for_shader(shader, "TRIS", {"pos": vertices, "color": colors}).draw(shader)
    gpu.state.blend_set("NONE")
    if graph_height < _MIN_LABELED_HEIGHT_PX * ui_scale:
        return
    blf.size(0, 10 * ui_scale)
    blf.color(0, 0.8, 0.8, 0.8, 1)
    blf.position(0, max(x.min(), 0) + 4 * ui_scale, graph_height - 11 * ui_scale, 0)
    blf.draw(0, f"Solve error, 0 to {max_error_px:.1f} px")
