"""The camera that a composite renders through: a child of the solved camera with a wider view."""

import bpy

from .camera import LENS_DATA_PATHS, create_camera
from .keyframes import make_action_single_user, remove_keyframes
from .parts import find_referenced_object
from .plate import add_clip_background, find_clip_background

# The exponent of the overscan factor by which each driven property differs from the solved camera's.
_EXPONENT_BY_LENS_DATA_PATH = {
    "lens": 0,
    "clip_start": 0,
    "clip_end": 0,
    "sensor_fit": 0,
    "sensor_width": 1,
    "sensor_height": 1,
    "shift_x": -1,
    "shift_y": -1,
}
_DEPTH_OF_FIELD_PROPERTIES = (
    "use_dof",
    "focus_distance",
    "aperture_fstop",
    "aperture_blades",
    "aperture_rotation",
    "aperture_ratio",
)


def update_overscan_camera(
    root: bpy.types.Object, camera: bpy.types.Object, plate: bpy.types.MovieClip, overscan_factor: float
) -> None:
    """Creates the camera if the lens needs overscan. Drivers make it follow later edits to `camera`."""
    if not (overscan_camera := find_referenced_object(root, "render_camera")):
        if overscan_factor == 1:
            return
        overscan_camera = root.setsolve.render_camera = create_camera(f"{camera.name} Overscan")
        root.users_collection[0].objects.link(overscan_camera)
    if overscan_camera.parent != camera:
        overscan_camera.parent = camera
        overscan_camera.matrix_basis.identity()
    if overscan_camera.data.users > 1:
        overscan_camera.data = overscan_camera.data.copy()
    data = overscan_camera.data
    # Up to 0.5, the lens had its own keyframes.
    make_action_single_user(data)
    for data_path in LENS_DATA_PATHS:
        remove_keyframes(data, data_path)
    for data_path, exponent in _EXPONENT_BY_LENS_DATA_PATH.items():
        _drive_property(data, camera, data_path, overscan_factor**exponent)
    _link_depth_of_field(data, camera)

    background = find_clip_background(overscan_camera) or add_clip_background(overscan_camera, plate)
    background.clip = plate
    background.scale = 1 / overscan_factor


def _link_depth_of_field(data: bpy.types.Camera, camera: bpy.types.Object) -> None:
    """Keeps a depth of field that the user set on the overscan camera itself."""
    if data.dof.use_dof and not (data.animation_data and data.animation_data.drivers.find("dof.use_dof")):
        return
    for name in _DEPTH_OF_FIELD_PROPERTIES:
        _drive_property(data, camera, f"dof.{name}", 1.0)
    # A pointer cannot be driven.
    if camera.data.dof.focus_object:
        data.dof.focus_object = camera.data.dof.focus_object
        data.dof.focus_subtarget = camera.data.dof.focus_subtarget


def _drive_property(data: bpy.types.Camera, camera: bpy.types.Object, data_path: str, factor: float) -> None:
    drivers = data.animation_data_create().drivers
    if previous_fcurve := drivers.find(data_path):
        drivers.remove(previous_fcurve)
    driver = drivers.new(data_path).driver
    variable = driver.variables.new()
    variable.name = "value"
    variable.targets[0].id = camera
    variable.targets[0].data_path = f"data.{data_path}"
    # Blender evaluates such a simple expression itself, so it works with Python scripts disabled.
    driver.type = "SCRIPTED"
    driver.expression = f"value * {factor:.9f}"
