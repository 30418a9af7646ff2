"""Keyframes and pointmap fusion. Only the latest keyframe is on the device, so device memory is constant."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..common.arrays import ByteArray, FloatArray, IntArray


@dataclass
class Keyframe:
    image_id: int
    image: ByteArray
    global_descriptor: FloatArray
    world_from_camera: FloatArray  # (4, 4) Sim(3)
    points: FloatArray  # (height, width, 3) in camera coordinates
    confidence: FloatArray  # (height, width) the mean over the fused predictions

    def get_points(self, pixel_indices: IntArray) -> FloatArray:
        """`pixel_indices` are flat and row-major."""
        return self.points.reshape(-1, 3).take(pixel_indices, axis=0)


class FusedPointmap:
    """The running confidence-weighted mean of all pointmaps predicted for one keyframe."""

    def __init__(self, points: Tensor, confidence: Tensor) -> None:
        self.points = points.clone()
        self._confidence_sum = confidence.clone()
        self._prediction_count = 1

    def add_prediction(self, points: Tensor, confidence: Tensor) -> None:
        self._confidence_sum += confidence
        self._prediction_count += 1
        self.points.lerp_(points, (confidence / self._confidence_sum)[..., None])

    def copy_to_host(self) -> tuple[FloatArray, FloatArray]:
        """Returns the points, and their mean confidence in float16."""
        confidence = (self._confidence_sum / self._prediction_count).clamp(max=np.finfo(np.float16).max.item())
        return self.points.to("cpu", copy=True).numpy(), confidence.to("cpu", torch.float16).numpy()
