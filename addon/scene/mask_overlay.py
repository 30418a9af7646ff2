"""Shows one of a solve's automatic masks over its plate, as a second background image of the camera."""

from pathlib import Path

import bpy

from ...inference.common.errors import SetSolveError
from ...inference.formats.mask_images import parse_mask_paths
from ...inference.formats.result_directory import read_report
from .parts import CAMERA_ROLE, find_part, list_cameras
from .plate import find_clip_background
from .stored_solve import find_plate, find_start_frame

_OVERLAY_PROPERTY = "setsolve_mask"  # Marks the overlay's image. It is stored in .blend files.
_OVERLAY_ALPHA = 0.5


def can_show_masks(root: bpy.types.Object) -> bool:
    return bool(root.setsolve.mask_count and find_part(root, CAMERA_ROLE) and find_plate(root))


def show_next_mask(scene: bpy.types.Scene, root: bpy.types.Object) -> None:
    """Jumps to the next frame that has a mask, or from the last such frame to the first."""
    cameras = list_cameras(root)
    camera = scene.camera if scene.camera in cameras else cameras[0]
    path_by_scene_frame = _list_mask_paths(Path(root.setsolve.folder), find_start_frame(root))
    later_frames = (scene_frame for scene_frame in path_by_scene_frame if scene_frame > scene.frame_current)
    scene_frame = min(later_frames, default=min(path_by_scene_frame))
    remove_mask_overlay(root)
    image = bpy.data.images.load(str(path_by_scene_frame[scene_frame]), check_existing=False)
    image[_OVERLAY_PROPERTY] = True
    image.pack()  # The result directory does not move with the .blend file.
    background = camera.data.background_images.new()
    background.image = image
    background.display_depth = "FRONT"
    background.frame_method = "STRETCH"
    if plate_background := find_clip_background(camera):
        background.scale = plate_background.scale
    # Blender evaluates such a simple expression itself, so it works with Python scripts disabled.
    background.driver_add("alpha").driver.expression = f"{_OVERLAY_ALPHA} if frame == {scene_frame} else 0"
    scene.frame_set(scene_frame)


def find_mask_overlay(root: bpy.types.Object) -> bpy.types.CameraBackgroundImage | None:
    backgrounds = (background for camera in list_cameras(root) for background in camera.data.background_images)
    return next((entry for entry in backgrounds if entry.image and entry.image.get(_OVERLAY_PROPERTY)), None)


def remove_mask_overlay(root: bpy.types.Object) -> None:
    if background := find_mask_overlay(root):
        image = background.image
        background.driver_remove("alpha")
        background.image = None
        background.id_data.background_images.remove(background)
        if not image.users:
            bpy.data.images.remove(image)


def _list_mask_paths(result_directory: Path, frame_start: int) -> dict[int, Path]:
    """By scene frame, and never empty."""
    try:
        relative_paths = read_report(result_directory).mask_paths
    except OSError:
        relative_paths = []
    paths = parse_mask_paths(result_directory, relative_paths)
    if not (existing_paths := {frame_start + index: path for index, path in paths.items() if path.is_file()}):
        raise SetSolveError(f"The masks in {result_directory} are missing. Press Re-solve to restore them.")
    return existing_paths
