"""Reads a solve back from the scene: its cameras as Blender renders them, and its cloud with the user's edits."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import bpy
import numpy as np

from ...inference.common.arrays import FloatArray, normalize
from ...inference.common.errors import SetSolveError
from ...inference.formats.mask_images import read_mask_pngs
from ...inference.formats.records import CamerasRecord, FrameRecord, Report, Result
from ...inference.formats.result_directory import GENERATOR, is_result_directory, read_report, relocate_source
from ...inference.geometry.point_cloud import PointCloud
from ...inference.reconstruction.types import EngineType, MotionType
from ..properties.paths import to_absolute_path
from .cloud import read_point_cloud
from .evaluation import sample_object, sample_world_matrices
from .parts import CAMERA_ROLE, CLOUD_ROLE, PHOTO_ROLE_PREFIX, find_part, get_parts
from .scene_settings import get_meters_per_unit, get_plate_fps
from .stored_solve import find_plate, find_start_frame, get_frame_indices, has_camera_per_photo, read_stored_record

OutputSpace = Literal["world", "root"]
"""The world in metres, or the root's local space."""

_MAX_ORTHONORMALITY_ERROR = 1e-4


@dataclass(frozen=True)
class _CameraState:
    """An evaluated camera. The other fields are those of bpy.types.Camera."""

    world_from_camera: FloatArray
    type: str
    lens: float
    sensor_fit: str
    sensor_width: float
    sensor_height: float
    shift_x: float
    shift_y: float


def read_scene_result(scene: bpy.types.Scene, root: bpy.types.Object, space: OutputSpace, with_cloud: bool) -> Result:
    """The result's report has only the fields that `setsolve proxy` and `setsolve export` read.

    A result with a cloud pairs each camera with its image, so it has no cameras for the unsolved frames.
    """
    record = read_scene_cameras(scene, root, space, with_unsolved_frames=not with_cloud)
    cloud = _read_scene_cloud(scene, root, space) if with_cloud else PointCloud.concatenate([])
    camera_centers = np.array([frame.transform_matrix for frame in record.frames])[:, :3, 3]
    motion: MotionType = "free" if np.ptp(camera_centers, axis=0).any() else "tripod"
    frame_count = len(record.frames)
    report = Report(
        generator=GENERATOR,
        engine=_read_result_engine(root),
        engine_reason="",
        motion=motion,
        error_px=None,
        solved_frame_count=frame_count,
        total_frame_count=frame_count,
        point_count=len(cloud),
    )
    return Result(record, report, cloud, _read_masks(root) if with_cloud else {})


def read_scene_cameras(
    scene: bpy.types.Scene, root: bpy.types.Object, space: OutputSpace, with_unsolved_frames: bool = True
) -> CamerasRecord:
    """On an unsolved frame, the camera is interpolated or has the user's keyframes."""
    record = read_stored_record(root)
    parts = get_parts(root)
    if has_camera_per_photo(record):
        roles = [PHOTO_ROLE_PREFIX + Path(frame.file_path).name for frame in record.frames]
        pairs = [(parts[role], [frame]) for role, frame in zip(roles, record.frames, strict=True) if role in parts]
        footage = next((background.image for camera, _ in pairs for background in camera.data.background_images), None)
    else:
        stored_frames = _fill_unsolved_frames(record) if with_unsolved_frames else record.frames
        pairs = [(parts[CAMERA_ROLE], stored_frames)] if CAMERA_ROLE in parts else []
        footage = find_plate(root)
    if not pairs:
        raise SetSolveError(f'The camera of "{root.name}" was deleted. Press Re-solve to restore it.')

    frames, sensor_widths_mm = [], []
    for camera, stored_frames in pairs:
        scene_frames = _get_scene_frames(scene, root, record, stored_frames)
        states = sample_object(scene, camera, scene_frames, _read_camera_state)
        transforms = _sample_output_from_world(scene, root, space, scene_frames)
        for frame, scene_frame, state, transform in zip(stored_frames, scene_frames, states, transforms, strict=True):
            _check_camera_state(state, transform, f'"{camera.name}" on frame {scene_frame}')
            frames.append(_build_frame_record(frame, state, transform, record.pixel_aspect))
            sensor_widths_mm.append(state.lens * frame.w / frames[-1].fl_x)
    record = replace(
        record, frames=frames, sensor_width_mm=round(sensor_widths_mm[0], 6), fps=get_plate_fps(scene, root, record)
    )
    return relocate_source(record, to_absolute_path(footage.filepath, footage.library)) if footage else record


def read_static_transform(
    scene: bpy.types.Scene, root: bpy.types.Object, obj: bpy.types.Object, space: OutputSpace
) -> FloatArray:
    """Returns output_from_object on the first solved frame, for formats without animation."""
    record = read_stored_record(root)
    scene_frames = _get_scene_frames(scene, root, record, record.frames[:1])
    output_from_world = _sample_output_from_world(scene, root, space, scene_frames)[0]
    return output_from_world @ sample_world_matrices(scene, obj, scene_frames)[0]


def _get_scene_frames(
    scene: bpy.types.Scene, root: bpy.types.Object, record: CamerasRecord, frames: list[FrameRecord]
) -> list[int]:
    if has_camera_per_photo(record):
        return [scene.frame_current] * len(frames)
    frame_start = find_start_frame(root)
    return [frame_start + frame.frame_index for frame in frames]


def _fill_unsolved_frames(record: CamerasRecord) -> list[FrameRecord]:
    """An unsolved frame has the size and the distortion of the previous solved frame, or else of the first."""
    frame_by_index = {frame.frame_index: frame for frame in record.frames}
    frames = []
    source = record.frames[0]
    for index in get_frame_indices(record):
        source = frame_by_index.get(index, source)
        if offset := index - source.frame_index:
            number = source.frame_number + offset
            frames.append(replace(source, frame_index=index, frame_number=number, status="doubtful", error_px=None))
        else:
            frames.append(source)
    return frames


def _read_scene_cloud(scene: bpy.types.Scene, root: bpy.types.Object, space: OutputSpace) -> PointCloud:
    if (cloud_object := find_part(root, CLOUD_ROLE)) is None:
        raise SetSolveError(f'The point cloud of "{root.name}" was deleted. Press Re-solve to restore it.')
    cloud_object.update_from_editmode()
    cloud = read_point_cloud(cloud_object)
    output_from_cloud = read_static_transform(scene, root, cloud_object, space).astype(np.float32)
    return replace(
        cloud,
        positions=cloud.positions @ output_from_cloud[:3, :3].T + output_from_cloud[:3, 3],
        normals=normalize(cloud.normals @ output_from_cloud[:3, :3].T),
    )


def _read_masks(root: bpy.types.Object) -> dict[int, bytes]:
    """The .blend file does not store them, so there are none if the result directory is gone."""
    directory = Path(root.setsolve.folder)
    has_masks = root.setsolve.mask_count and is_result_directory(directory)
    return read_mask_pngs(directory, read_report(directory).mask_paths) if has_masks else {}


def _read_result_engine(root: bpy.types.Object) -> EngineType:
    # Up to 0.4, a root stored the engine only in parentheses at the end of its summary.
    return root.setsolve.result_engine or root.setsolve.summary.rpartition("(")[2].removesuffix(")")


def _sample_output_from_world(
    scene: bpy.types.Scene, root: bpy.types.Object, space: OutputSpace, scene_frames: list[int]
) -> FloatArray:
    """Returns (N, 4, 4)."""
    if space == "root":
        return np.linalg.pinv(sample_world_matrices(scene, root, scene_frames))
    return np.tile(np.diag([get_meters_per_unit(scene)] * 3 + [1]), (len(scene_frames), 1, 1))


def _read_camera_state(camera: bpy.types.Object) -> _CameraState:
    data = camera.data
    return _CameraState(
        np.array(camera.matrix_world, float),
        data.type,
        data.lens,
        data.sensor_fit,
        data.sensor_width,
        data.sensor_height,
        data.shift_x,
        data.shift_y,
    )


def _check_camera_state(state: _CameraState, output_from_world: FloatArray, description: str) -> None:
    if state.type != "PERSP":
        raise SetSolveError(f"The camera {description} has the type {state.type}. Set its type to Perspective.")
    axes = normalize((output_from_world @ state.world_from_camera)[:3, :3].T)
    if not np.abs(axes @ axes.T - np.eye(3)).max() <= _MAX_ORTHONORMALITY_ERROR or np.linalg.det(axes) < 0:
        raise SetSolveError(
            f"The camera {description} is sheared or mirrored, which other programs cannot represent. "
            "Give its root and its other parents the same positive scale on all axes."
        )


def _build_frame_record(
    frame: FrameRecord, state: _CameraState, output_from_world: FloatArray, pixel_aspect: float
) -> FrameRecord:
    output_from_camera = output_from_world @ state.world_from_camera
    output_from_camera[:3, :3] /= np.linalg.norm(output_from_camera[:3, :3], axis=0)
    output_from_camera[3] = (0, 0, 0, 1)
    # The sensor size and the shift refer to one side of the image, here measured in pixel widths.
    height = frame.h / pixel_aspect
    fitted_side = {"HORIZONTAL": frame.w, "VERTICAL": height, "AUTO": max(frame.w, height)}[state.sensor_fit]
    sensor_size_mm = state.sensor_height if state.sensor_fit == "VERTICAL" else state.sensor_width
    focal_px = state.lens * fitted_side / sensor_size_mm
    return replace(
        frame,
        transform_matrix=output_from_camera.tolist(),
        fl_x=focal_px,
        fl_y=focal_px * pixel_aspect,
        cx=frame.w / 2 - state.shift_x * fitted_side,
        cy=frame.h / 2 + state.shift_y * fitted_side * pixel_aspect,
    )
