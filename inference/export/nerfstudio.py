"""A Nerfstudio data set: the distorted images, transforms.json and a point cloud."""

import json
from pathlib import Path

from ..common.progress import ProgressCallback
from ..formats.frame_cameras import build_intrinsics
from ..formats.json_codec import JsonObject
from ..formats.ply import write_ply
from ..formats.records import Result
from ..formats.schema import encode_frame
from ..geometry.camera_models.fisheye import FisheyeCameraModel
from ..geometry.point_cloud import subsample_cloud
from .dataset_images import (
    IMAGE_DIRECTORY_NAME,
    MASK_DIRECTORY_NAME,
    MAX_POINT_COUNT,
    DatasetImage,
    select_dataset_frames,
    write_dataset_images,
)

_CAMERA_KEYS = ("transform_matrix", "w", "h", "fl_x", "fl_y", "cx", "cy", "k1", "k2", "k3", "p1", "p2")


def write_nerfstudio(result: Result, output_directory: Path, report_progress: ProgressCallback) -> None:
    """Writes images/, points.ply, transforms.json and, if the result has masks, masks/."""
    indices = select_dataset_frames(result.cameras.frames)
    images = write_dataset_images(result, indices, output_directory, report_progress)
    write_ply(output_directory / "points.ply", subsample_cloud(result.cloud, MAX_POINT_COUNT))
    is_fisheye = isinstance(build_intrinsics(result.cameras.frames).model, FisheyeCameraModel)
    transforms = {
        "camera_model": "OPENCV_FISHEYE" if is_fisheye else "OPENCV",
        "ply_file_path": "points.ply",
        "frames": [_encode_image(image, is_fisheye) for image in images],
    }
    (output_directory / "transforms.json").write_text(json.dumps(transforms, indent=1))


def _encode_image(image: DatasetImage, is_fisheye: bool) -> JsonObject:
    entry: JsonObject = {"file_path": f"{IMAGE_DIRECTORY_NAME}/{image.image_name}"}
    if image.mask_name:
        entry["mask_path"] = f"{MASK_DIRECTORY_NAME}/{image.mask_name}"
    entry |= {key: value for key, value in encode_frame(image.frame).items() if key in _CAMERA_KEYS}
    if is_fisheye and image.frame.fisheye:
        k1, k2, k3 = image.frame.fisheye
        entry |= {"k1": k1, "k2": k2, "k3": k3, "k4": 0.0, "p1": 0.0, "p2": 0.0}
    return entry
