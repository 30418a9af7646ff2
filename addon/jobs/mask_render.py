"""Renders a Blender Mask to images for the worker. Only the compositor evaluates feathering, layers and parents."""

import time
from collections.abc import Iterator
from pathlib import Path

import bpy

from ...inference.common.errors import SetSolveError
from ...inference.common.progress import ProgressEvent
from ...inference.media.image_files import IMAGE_SUFFIXES
from ...inference.media.image_listing import list_images
from ...inference.media.shot import FrameRange
from ..scene.compositor import add_output_node, ensure_compositor_tree, remove_scene_and_compositor
from ..scene.data_blocks import find_by_session_uid
from ..scene.nodes import NodeTreeBuilder

_MAX_LONG_SIDE_PX = 640
_STEP_BUDGET_S = 0.025  # A step overruns this by at most one frame, and so blocks the interface for under 50 ms.


def prepare_mask_render(
    mask: bpy.types.Mask, footage_path: Path, frame_range: FrameRange, frame_start: int, output_directory: Path
) -> Iterator[ProgressEvent]:
    """Returns an iterator that renders a few frames per step. `frame_start` is the scene frame of frame_index 0.

    No step leaves data-blocks behind, so the user can undo or save between steps.
    """
    footage_size, frame_numbers = _probe_footage(footage_path)
    selected_indices = frame_range.get_frame_indices(max(frame_numbers) + 1)
    pending_frames = [(index, number) for index, number in frame_numbers.items() if index in selected_indices]
    mask_uid = mask.session_uid

    def render_steps() -> Iterator[ProgressEvent]:
        frame_count = len(pending_frames)
        while pending_frames:
            if not (current_mask := find_by_session_uid(bpy.data.masks, mask_uid)):
                raise SetSolveError("The mask was deleted while it was being rendered. Choose another and solve again.")
            scene = _create_mask_scene(current_mask, footage_size)
            start_time = time.perf_counter()
            try:
                while pending_frames and time.perf_counter() - start_time < _STEP_BUDGET_S:
                    frame_index, frame_number = pending_frames.pop()
                    _render_frame(scene, frame_start + frame_index, output_directory / f"mask.{frame_number:06d}.png")
            finally:
                remove_scene_and_compositor(scene)
            yield ProgressEvent(f"Rendering the mask: {frame_count - len(pending_frames)} of {frame_count}")

    return render_steps()


def _render_frame(scene: bpy.types.Scene, scene_frame: int, path: Path) -> None:
    scene.frame_current = scene_frame
    # Braces delimit a template in Blender's output paths.
    scene.render.filepath = str(path).replace("{", "{{").replace("}", "}}")
    # With its `scene` argument, the operator would still take the current frame from the context's scene.
    with bpy.context.temp_override(scene=scene):
        bpy.ops.render.render(write_still=True)


def _probe_footage(footage_path: Path) -> tuple[tuple[int, int], dict[int, int]]:
    """Returns (width, height), and the frame number of each frame index."""
    is_image_footage = footage_path.is_dir() or footage_path.suffix.lower() in IMAGE_SUFFIXES
    images = list_images(footage_path).images if is_image_footage else []
    try:
        clip = bpy.data.movieclips.load(str(images[0].path if images else footage_path), check_existing=False)
    except RuntimeError as error:
        raise SetSolveError(
            f"Blender cannot open {footage_path.name}, so it cannot render a Mask for it. Use mask images."
        ) from error
    size = (clip.size[0], clip.size[1])
    frame_count = clip.frame_duration
    bpy.data.movieclips.remove(clip)
    if images:
        return size, {image.frame_index: image.frame_number for image in images}
    # One extra frame, since Blender rounds a movie's duration.
    return size, {index: index + 1 for index in range(frame_count + 1)}


def _create_mask_scene(mask: bpy.types.Mask, footage_size: tuple[int, int]) -> bpy.types.Scene:
    scene = bpy.data.scenes.new("SetSolve Mask")
    scale = min(_MAX_LONG_SIDE_PX / max(*footage_size, 1), 1)
    scene.render.resolution_x, scene.render.resolution_y = (round(side * scale) for side in footage_size)
    scene.render.compositor_device = "CPU"
    scene.render.image_settings.color_mode = "BW"
    scene.view_settings.view_transform = "Standard"
    builder = NodeTreeBuilder(ensure_compositor_tree(scene))
    add_output_node(builder, builder.add_node("CompositorNodeMask", mask=mask)[0])
    return scene
