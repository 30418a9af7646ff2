"""A COLMAP data set as Gaussian-splatting trainers read it: undistorted images and a binary PINHOLE model."""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ..common.arrays import IntArray
from ..common.progress import ProgressCallback
from ..formats.frame_cameras import build_cameras
from ..formats.records import Result
from ..geometry.cameras import Cameras
from ..geometry.intrinsics import Intrinsics
from ..geometry.point_cloud import PointCloud, subsample_cloud
from .dataset_images import MAX_POINT_COUNT, select_dataset_frames, write_dataset_images
from .undistortion import compute_pinhole_intrinsics, iterate_undistortion_maps
from .visibility import CloudObservations, observe_cloud

_PINHOLE_MODEL_ID = 1
# The records of COLMAP's binary files. Each file and each list starts with its length. IDs count from 1.
_LENGTH = struct.Struct("<Q")
_CAMERA = struct.Struct("<IiQQ4d")  # camera ID, model ID, width, height, fx, fy, cx, cy
_IMAGE = struct.Struct("<I4d3dI")  # image ID, camera_from_world as a wxyz quaternion and a translation, camera ID
_POINT_2D_DTYPE = np.dtype([("pixel", "<f8", (2,)), ("point_id", "<u8")])
_POINT_3D = struct.Struct("<Q3d3Bd")  # point ID, position, colour, reprojection error


def write_colmap(result: Result, output_directory: Path, report_progress: ProgressCallback) -> None:
    """Writes images/, sparse/0/ and, if the result has masks, masks/."""
    indices = select_dataset_frames(result.cameras.frames)
    distorted = build_cameras(result.cameras.frames)[indices]
    cameras = Cameras(distorted.rotation, distorted.center, compute_pinhole_intrinsics(distorted.intrinsics))
    undistortion_maps = iterate_undistortion_maps(distorted.intrinsics, cameras.intrinsics)
    images = write_dataset_images(result, indices, output_directory, report_progress, undistortion_maps)
    cloud = subsample_cloud(result.cloud, MAX_POINT_COUNT)
    observations = observe_cloud(cloud, cameras)

    model_directory = output_directory / "sparse" / "0"
    model_directory.mkdir(parents=True)
    camera_ids = _write_cameras(model_directory / "cameras.bin", cameras.intrinsics)
    image_names = [image.image_name for image in images]
    point_2d_indices = _write_images(model_directory / "images.bin", cameras, camera_ids, image_names, observations)
    _write_points(model_directory / "points3D.bin", cloud, observations, point_2d_indices)


def _write_cameras(path: Path, intrinsics: Intrinsics) -> IntArray:
    """Writes the distinct rows of `intrinsics`, and returns each row's camera ID."""
    rows = np.hstack([intrinsics.size, intrinsics.focal_px, intrinsics.principal_point_px])
    distinct_rows, camera_indices = np.unique(rows, axis=0, return_inverse=True)
    with path.open("wb") as file:
        file.write(_LENGTH.pack(len(distinct_rows)))
        for camera_id, (width, height, *parameters) in enumerate(distinct_rows.tolist(), 1):
            file.write(_CAMERA.pack(camera_id, _PINHOLE_MODEL_ID, int(width), int(height), *parameters))
    return camera_indices.ravel() + 1


def _write_images(
    path: Path, cameras: Cameras, camera_ids: IntArray, image_names: Sequence[str], observations: CloudObservations
) -> IntArray:
    """Returns each observation's index among the 2D points of its image."""
    points_2d = np.empty(len(observations.pixel), _POINT_2D_DTYPE)
    points_2d["pixel"], points_2d["point_id"] = observations.pixel, observations.point_index + 1
    point_2d_indices = np.empty(len(points_2d), int)
    with path.open("wb") as file:
        file.write(_LENGTH.pack(len(cameras)))
        for index, image_name in enumerate(image_names):
            camera_from_world = Rotation.from_matrix(cameras.rotation[index].T)
            quaternion = camera_from_world.as_quat(scalar_first=True)
            translation = camera_from_world.apply(-cameras.center[index])
            rows = np.flatnonzero(observations.image_index == index)
            point_2d_indices[rows] = np.arange(len(rows))
            file.write(_IMAGE.pack(index + 1, *quaternion, *translation, camera_ids[index]))
            file.write(image_name.encode() + b"\0" + _LENGTH.pack(len(rows)) + points_2d[rows].tobytes())
    return point_2d_indices


def _write_points(path: Path, cloud: PointCloud, observations: CloudObservations, point_2d_indices: IntArray) -> None:
    """Writes the points that have observations. Those are projections, so their reprojection error is 0."""
    track_elements = np.column_stack([observations.image_index + 1, point_2d_indices]).astype("<u4")
    indices, starts, lengths = np.unique(observations.point_index, return_index=True, return_counts=True)
    columns = indices, cloud.positions[indices], cloud.colors[indices], starts, lengths
    with path.open("wb") as file:
        file.write(_LENGTH.pack(len(indices)))
        for index, position, color, start, length in zip(*(column.tolist() for column in columns), strict=True):
            file.write(_POINT_3D.pack(index + 1, *position, *color, 0.0))
            file.write(_LENGTH.pack(length) + track_elements[start : start + length].tobytes())
