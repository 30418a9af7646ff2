"""Conversion of a result's frame records to Cameras."""

from collections.abc import Sequence

import numpy as np

from ..geometry.axes import flip_camera_axes
from ..geometry.camera_models.base import CameraModel
from ..geometry.camera_models.brown import BrownCameraModel
from ..geometry.camera_models.fisheye import FisheyeCameraModel
from ..geometry.cameras import Cameras
from ..geometry.intrinsics import DEFAULT_CAMERA_MODEL, Intrinsics
from .records import FrameRecord


def build_cameras(frames: Sequence[FrameRecord]) -> Cameras:
    """One camera per frame, with OpenCV's camera axes."""
    world_from_camera = flip_camera_axes(np.array([frame.transform_matrix for frame in frames]))
    return Cameras(world_from_camera[:, :3, :3], world_from_camera[:, :3, 3], build_intrinsics(frames))


def build_intrinsics(frames: Sequence[FrameRecord]) -> Intrinsics:
    """With the simplest camera model that holds the distortion of all frames."""
    model: CameraModel = DEFAULT_CAMERA_MODEL
    distortion = np.array([(frame.k1, frame.k2, frame.k3, frame.p1, frame.p2) for frame in frames], float)
    if all(frame.fisheye for frame in frames):
        model, distortion = FisheyeCameraModel(), np.array([frame.fisheye for frame in frames], float)
    elif distortion[:, 3:].any():
        model = BrownCameraModel()
    return Intrinsics(
        size=np.array([(frame.w, frame.h) for frame in frames], int),
        focal_px=np.array([(frame.fl_x, frame.fl_y) for frame in frames], float),
        principal_point_px=np.array([(frame.cx, frame.cy) for frame in frames], float),
        distortion=distortion[:, : len(model.parameter_names)],
        model=model,
    )
