"""The formats that Blender writes: USD, Alembic, FBX and glTF. Its exporters get a temporary scene, not the user's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import bpy
from mathutils import Matrix

from ...inference.common.atomic_write import create_atomically
from ...inference.common.errors import SetSolveError
from ..scene.builder import group_frames_by_role
from ..scene.camera import compute_lens_values, create_camera, set_camera_animation
from ..scene.parts import find_referenced_object, get_parts
from ..scene.readback import read_scene_cameras, read_static_transform
from ..scene.scene_settings import apply_fps, apply_frame_range, apply_resolution, get_frame_range
from ..scene.stored_solve import has_camera_per_photo
from .fbx import write_fbx
from .usd import write_usd


def export_cameras(source_scene: bpy.types.Scene, root: bpy.types.Object, format_id: str, output_path: Path) -> None:
    """Exports without parent or scale, in the world and on the frame numbers of the Nuke script."""
    record = read_scene_cameras(source_scene, root, "world")
    parts = get_parts(root)
    frames_by_name = {parts[role].name: frames for role, frames in group_frames_by_role(record).items()}
    if format_id == "USD":
        with create_atomically(output_path) as staging_path:
            write_usd(staging_path, frames_by_name, record)
        return
    first_frame = record.frames[0]
    is_animated = not has_camera_per_photo(record)
    frame_range = (first_frame.frame_number, record.frames[-1].frame_number) if is_animated else (1, 1)
    with create_atomically(output_path) as staging_path, _create_temporary_scene() as scene:
        apply_resolution(scene, record)
        apply_fps(scene, record.fps)
        apply_frame_range(scene, frame_range)
        if get_frame_range(scene) != frame_range:
            raise SetSolveError(
                f"The frame number {frame_range[1]} is past Blender's last frame, {scene.frame_end}. "
                "Export USD or Nuke, or renumber the footage."
            )
        for name, frames in frames_by_name.items():
            camera = create_camera(f"{name} Export")
            scene.collection.objects.link(camera)
            set_camera_animation(camera, frames, record, first_frame.frame_number - first_frame.frame_index)
        # Only the context's dependency graph writes world matrices to the objects, where the FBX exporter reads them.
        bpy.context.evaluated_depsgraph_get()
        scene.frame_set(scene.frame_start)
        if format_id == "ALEMBIC":
            bpy.ops.wm.alembic_export(
                filepath=str(staging_path), start=scene.frame_start, end=scene.frame_end, as_background_job=False
            )
        else:
            film_offsets_mm = compute_lens_values(record.frames, record)[:, 1:] * record.sensor_width_mm
            write_fbx(staging_path, film_offsets_mm if is_animated else None)


def export_proxy(source_scene: bpy.types.Scene, root: bpy.types.Object, output_path: Path) -> None:
    if not (proxy := find_referenced_object(root, "proxy")):
        raise SetSolveError(f'"{root.name}" has no proxy. Press Make Proxy first.')
    proxy.update_from_editmode()
    world_from_proxy = Matrix(read_static_transform(source_scene, root, proxy, "world").tolist())
    with create_atomically(output_path) as staging_path, _create_temporary_scene() as scene:
        proxy_copy = proxy.copy()
        scene.collection.objects.link(proxy_copy)
        proxy_copy.animation_data_clear()
        proxy_copy.constraints.clear()
        proxy_copy.parent = None
        proxy_copy.hide_viewport = False
        proxy_copy.matrix_world = world_from_proxy
        bpy.ops.export_scene.gltf(
            filepath=str(staging_path), export_format="GLB", use_active_scene=True, export_apply=True
        )


@contextmanager
def _create_temporary_scene() -> Iterator[bpy.types.Scene]:
    """Yields an empty context scene in metres, then deletes its contents."""
    scene = bpy.data.scenes.new("SetSolve Export")
    window_scenes = [(window, window.scene) for window in bpy.context.window_manager.windows]
    try:
        with bpy.context.temp_override(scene=scene, view_layer=scene.view_layers[0], active_object=None):
            yield scene
    finally:
        # The glTF exporter leaves the window on the scene that it exported.
        for window, original_scene in window_scenes:
            window.scene = original_scene
        data_blocks = [*scene.objects, *(obj.data for obj in scene.objects if obj.type == "CAMERA")]
        actions = [data_block.animation_data.action for data_block in data_blocks if data_block.animation_data]
        bpy.data.batch_remove([*data_blocks, scene])
        bpy.data.batch_remove([action for action in actions if action and not action.users])
