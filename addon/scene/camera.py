"""Blender cameras with the solved poses and pinhole intrinsics. Distortion is applied in the compositor."""

from collections.abc import Sequence

import bpy
import numpy as np
from mathutils import Euler, Matrix

from ...inference.common.arrays import FloatArray, IntArray
from ...inference.formats.records import CamerasRecord, FrameRecord
from .keyframes import get_fcurves, read_keyframes, set_constant, set_keyframes

POSE_DATA_PATHS = ("location", "rotation_euler")
LENS_DATA_PATHS = ("lens", "shift_x", "shift_y")
CLIP_RANGE_M = (0.02, 1000.0)


def create_camera(name: str, meters_per_unit: float = 1.0) -> bpy.types.Object:
    camera_data = bpy.data.cameras.new(name)
    camera_data.clip_start, camera_data.clip_end = np.divide(CLIP_RANGE_M, meters_per_unit)
    camera_data.display_size = 0.3
    return bpy.data.objects.new(name, camera_data)


def set_camera_animation(
    camera: bpy.types.Object, frames: Sequence[FrameRecord], record: CamerasRecord, frame_start: int
) -> None:
    """Sets the pose and the lens, with keyframes if there are several frames. The user's other settings are kept."""
    world_from_camera = np.array([frame.transform_matrix for frame in frames])
    locations, eulers = world_from_camera[:, :3, 3], compute_continuous_eulers(world_from_camera, "XYZ")
    camera.rotation_mode = "XYZ"
    camera.location, camera.rotation_euler = locations[0], eulers[0]
    _set_camera_lens(camera.data, frames, record, frame_start)
    if len(frames) > 1:
        scene_frames = compute_scene_frames(frames, frame_start)
        set_keyframes(camera, "location", scene_frames, locations)
        set_keyframes(camera, "rotation_euler", scene_frames, eulers)


def _set_camera_lens(
    camera_data: bpy.types.Camera, frames: Sequence[FrameRecord], record: CamerasRecord, frame_start: int
) -> None:
    """Sets the sensor, focal length and shift, with keyframes only for values that vary."""
    camera_data.sensor_fit = "HORIZONTAL"
    camera_data.sensor_width = record.sensor_width_mm
    camera_data.sensor_height = compute_sensor_height_mm(frames[0], record)
    for data_path, values in zip(LENS_DATA_PATHS, compute_lens_values(frames, record).T, strict=True):
        if np.ptp(values) > 1e-6:
            setattr(camera_data, data_path, values[0])
            set_keyframes(camera_data, data_path, compute_scene_frames(frames, frame_start), values)
        else:
            set_constant(camera_data, data_path, values[0])


def compute_continuous_eulers(matrices: FloatArray, order: str) -> FloatArray:
    """Returns (N, 3) angles about X, Y and Z in radians. A wrapped angle would spin the camera in motion blur."""
    eulers: list[Euler] = []
    for matrix in matrices.tolist():
        eulers.append(Matrix(matrix).to_euler(order, *eulers[-1:]))
    return np.array(eulers, float)


def compute_lens_values(frames: Sequence[FrameRecord], record: CamerasRecord) -> FloatArray:
    """Returns the values of LENS_DATA_PATHS, (N, 3), for a horizontal sensor fit."""
    return np.array(
        [
            (
                compute_focal_mm(frame, record),
                (frame.w / 2 - frame.cx) / frame.w,
                (frame.cy - frame.h / 2) / frame.w / record.pixel_aspect,
            )
            for frame in frames
        ]
    )


def compute_sensor_height_mm(frame: FrameRecord, record: CamerasRecord) -> float:
    return record.sensor_width_mm * frame.h / frame.w / record.pixel_aspect


def read_keyframed_poses(camera: bpy.types.Object) -> dict[int, Matrix]:
    """Returns parent_from_camera for each scene frame that has a keyframe."""
    fcurves = sorted(get_fcurves(camera, *POSE_DATA_PATHS), key=lambda fcurve: (fcurve.data_path, fcurve.array_index))
    if len(fcurves) != 6:
        return {}
    poses = {}
    for scene_frame in read_keyframes(fcurves[0])[:, 0].tolist():
        values = [fcurve.evaluate(scene_frame) for fcurve in fcurves]
        poses[round(scene_frame)] = Matrix.LocRotScale(values[:3], Euler(values[3:]), None)
    return poses


def get_first_keyframe(camera: bpy.types.Object) -> int | None:
    fcurves = get_fcurves(camera, *POSE_DATA_PATHS)
    return min((round(fcurve.range()[0]) for fcurve in fcurves if fcurve.keyframe_points), default=None)


def compute_focal_mm(frame: FrameRecord, record: CamerasRecord) -> float:
    return frame.fl_x * record.sensor_width_mm / frame.w


def compute_scene_frames(frames: Sequence[FrameRecord], frame_start: int) -> IntArray:
    return np.array([frame_start + frame.frame_index for frame in frames])
