"""Sets up a shadow catcher, an overscan camera, and compositor nodes that put the distorted render over the plate.

A scene has one composite, which shows its active solve.
"""

import bpy

from ...inference.formats.frame_cameras import build_intrinsics
from ...inference.geometry.overscan import compute_overscan_factor
from .camera import compute_scene_frames
from .composite_nodes import find_composite_plate, update_composite_nodes
from .distortion import create_distortion_group
from .overscan_camera import update_overscan_camera
from .parts import CAMERA_ROLE, find_part, get_parts, list_cameras, list_other_roots
from .shadow_catcher import update_render_visibility
from .stored_solve import find_plate, find_start_frame, read_stored_record


def has_composite_plate(root: bpy.types.Object) -> bool:
    return bool(find_part(root, CAMERA_ROLE) and find_plate(root))


def configure_render(scene: bpy.types.Scene, plate: bpy.types.MovieClip) -> None:
    scene.render.engine = "CYCLES"  # The only engine with shadow catchers.
    scene.render.film_transparent = True
    scene.render.use_compositing = True
    if plate.source == "MOVIE" or not plate.colorspace_settings.name.startswith(("Linear", "ACES")):
        # Any other view transform would alter a display-referred plate.
        scene.view_settings.view_transform = "Standard"


def update_composite(scene: bpy.types.Scene, root: bpy.types.Object, reset_visibility: bool) -> float:
    """Makes the composite show `root`, and sets the scene's camera. Returns the overscan factor."""
    frame = read_stored_record(root).frames[0]
    plate = find_plate(root)
    if reset_visibility or find_composite_plate(scene) != plate:
        update_render_visibility(scene, root)
    overscan_factor = update_composite_lens(root)
    update_composite_nodes(scene, root.setsolve.distortion, plate, (frame.w, frame.h), overscan_factor > 1)
    cameras = list_cameras(root)
    scene.camera = cameras[-1]
    for marker in scene.timeline_markers:
        if marker.camera in cameras:
            marker.camera = scene.camera
    return overscan_factor


def update_composite_lens(root: bpy.types.Object) -> float:
    """Rebuilds the distortion group and the overscan camera for the solved lens. Returns the overscan factor."""
    solve_info = root.setsolve
    camera = get_parts(root)[CAMERA_ROLE]
    record = read_stored_record(root)
    intrinsics = build_intrinsics(record.frames)
    overscan_factor = compute_overscan_factor(intrinsics)
    scene_frames = compute_scene_frames(record.frames, find_start_frame(root))
    distortion_group = create_distortion_group(f"{camera.name} Distortion", intrinsics, scene_frames, overscan_factor)
    previous_group = solve_info.distortion
    # A duplicated solve shares the group.
    if previous_group and all(other.setsolve.distortion != previous_group for other in list_other_roots(root)):
        previous_group.user_remap(distortion_group)
    solve_info.distortion = distortion_group
    update_overscan_camera(root, camera, find_plate(root), overscan_factor)
    return overscan_factor
