"""VGGT's outputs, in its input resolution and conventions. This module does not import torch."""

from dataclasses import dataclass
from typing import Protocol

from ...common.arrays import ByteArray, FloatArray
from ...common.progress import ProgressCallback


@dataclass(frozen=True)
class VggtPrediction:
    pose_encoding: FloatArray
    """(frames, 9): camera_from_world translation and quaternion (x, y, z, w); vertical, horizontal field of view."""
    depth: FloatArray
    """(frames, height, width), along the camera's z axis."""
    confidence: FloatArray
    """(frames, height, width), at least 1."""
    adapter_name: str = ""
    """File name of the adapter that was used, or empty."""


class MultiViewNetwork(Protocol):
    """The interface through which the engine calls the network."""

    @property
    def image_size(self) -> int:
        """Long side of the input images, in pixels."""

    def predict_geometry(self, images: ByteArray, report_progress: ProgressCallback) -> VggtPrediction:
        """`images` is 8-bit RGB, (frames, height, width, 3)."""
