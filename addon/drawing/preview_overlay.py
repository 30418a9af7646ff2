"""Draws a running solve's camera path and points in the 3D View. An overlay is neither saved nor undone."""

from dataclasses import dataclass

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

from ...inference.formats.preview import Preview
from ..jobs.job import get_running_job

_PATH_COLOR = (1.0, 0.55, 0.1, 1.0)
_POINT_SIZE_PX = 2.5
_LINE_WIDTH_PX = 2.0
_FRUSTUM_EDGE_INDICES = [0, 1, 0, 2, 0, 3, 0, 4, 1, 2, 2, 3, 3, 4, 4, 1]
_POINT_SHADER_NAME = "POINT_FLAT_COLOR"
_LINE_SHADER_NAME = "POLYLINE_UNIFORM_COLOR"


@dataclass(frozen=True)
class _PreviewBatches:
    preview: Preview
    points: gpu.types.GPUBatch
    lines: gpu.types.GPUBatch


_cached_batches: _PreviewBatches | None = None
_draw_handler: object = None


def register() -> None:
    global _draw_handler
    _draw_handler = bpy.types.SpaceView3D.draw_handler_add(_draw_preview, (), "WINDOW", "POST_VIEW")


def unregister() -> None:
    global _cached_batches
    bpy.types.SpaceView3D.draw_handler_remove(_draw_handler, "WINDOW")
    _cached_batches = None


def _draw_preview() -> None:
    global _cached_batches
    job = get_running_job()
    if not (job and (preview := job.preview)):
        _cached_batches = None
        return
    point_shader = gpu.shader.from_builtin(_POINT_SHADER_NAME)
    line_shader = gpu.shader.from_builtin(_LINE_SHADER_NAME)
    if _cached_batches is None or _cached_batches.preview is not preview:
        rgba = np.pad(preview.colors / np.float32(255), ((0, 0), (0, 1)), constant_values=1)
        line_vertices = np.vstack([preview.camera_path.repeat(2, axis=0)[1:-1], preview.frustum[_FRUSTUM_EDGE_INDICES]])
        _cached_batches = _PreviewBatches(
            preview,
            points=batch_for_shader(point_shader, "POINTS", {"pos": preview.points, "color": rgba}),
            lines=batch_for_shader(line_shader, "LINES", {"pos": line_vertices}),
        )
    ui_scale = bpy.context.preferences.system.ui_scale
    gpu.state.depth_test_set("LESS_EQUAL")
    gpu.state.depth_mask_set(True)
    gpu.state.point_size_set(_POINT_SIZE_PX * ui_scale)
    _cached_batches.points.draw(point_shader)
    gpu.state.depth_mask_set(False)
    gpu.state.depth_test_set("NONE")
    line_shader.bind()
    line_shader.uniform_float("viewportSize", gpu.state.viewport_get()[2:])
    line_shader.uniform_float("lineWidth", _LINE_WIDTH_PX * ui_scale)
    line_shader.uniform_float("color", _PATH_COLOR)
    _cached_batches.lines.draw(line_shader)
