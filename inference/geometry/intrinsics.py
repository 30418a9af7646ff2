"""Camera intrinsics: a camera model and its parameters. The origin of pixel coordinates is the top-left corner."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..common.arrays import BoolArray, FloatArray, IntArray, dot, gather_rows
from .camera_models.base import CameraModel, Coordinates
from .camera_models.radial import RadialCameraModel

FULL_FRAME_WIDTH_MM = 36.0
DEFAULT_CAMERA_MODEL = RadialCameraModel()
_RADIUS_SAMPLE_COUNT = 64
_REFERENCE_LONG_SIDE_PX = 1280


@dataclass(frozen=True)
class Intrinsics:
    """Of one camera, or a batch with one row per image or observation."""

    size: IntArray  # (..., 2) width, height
    focal_px: FloatArray  # (..., 2) fx, fy
    principal_point_px: FloatArray  # (..., 2)
    distortion: FloatArray  # (..., K) in the order of model.parameter_names
    model: CameraModel = DEFAULT_CAMERA_MODEL

    @classmethod
    def create_centered(
        cls, size: IntArray, focal_px: FloatArray, model: CameraModel = DEFAULT_CAMERA_MODEL
    ) -> "Intrinsics":
        """With the principal point at the image centre and zero distortion parameters."""
        distortion = np.zeros((*size.shape[:-1], len(model.parameter_names)))
        return cls(size.copy(), focal_px.astype(float), size / 2, distortion, model)

    def __getitem__(self, index: Any) -> "Intrinsics":
        return Intrinsics(
            gather_rows(self.size, index),
            gather_rows(self.focal_px, index),
            gather_rows(self.principal_point_px, index),
            gather_rows(self.distortion, index),
            self.model.select_rows(index),
        )

    def __setitem__(self, index: Any, other: "Intrinsics") -> None:
        """Copies the parameters. The rows keep their size and model."""
        self.focal_px[index] = other.focal_px
        self.principal_point_px[index] = other.principal_point_px
        self.distortion[index] = other.distortion

    @property
    def is_pinhole(self) -> bool:
        return self.model.is_pinhole(self.distortion)

    def resize(self, size: IntArray) -> "Intrinsics":
        """The same intrinsics for the image scaled to `size`."""
        scale = size / self.size
        return replace(
            self, size=size, focal_px=self.focal_px * scale, principal_point_px=self.principal_point_px * scale
        )

    def project(self, camera_points: FloatArray) -> FloatArray:
        """Camera-space points (..., 3) to pixels (..., 2)."""
        x, y = _divide_by_depth(camera_points)
        focal, principal_point, distortion = self._cast_parameters(x.dtype)
        x, y = self.model.project(distortion, x, y)
        pixels = np.empty_like(camera_points, shape=(*x.shape, 2))
        pixels[..., 0] = x * focal[..., 0] + principal_point[..., 0]
        pixels[..., 1] = y * focal[..., 1] + principal_point[..., 1]
        return pixels

    def unproject(self, pixels: FloatArray) -> FloatArray:
        """Pixels (..., 2) to camera-space rays (..., 3) with z = 1."""
        focal, principal_point, distortion = self._cast_parameters(pixels.dtype)
        x, y = ((pixels[..., axis] - principal_point[..., axis]) / focal[..., axis] for axis in range(2))
        rays = np.ones_like(pixels, x.dtype, shape=(*x.shape, 3))
        rays[..., 0], rays[..., 1] = self.model.unproject(distortion, x, y)
        return rays

    def compute_ray_grid(self) -> FloatArray:
        """The rays (height, width, 3) through one camera's pixel centres."""
        return self.unproject(create_pixel_grid(self.size))

    @cached_property
    def max_valid_radius_squared(self) -> float:
        """For one camera, in undistorted normalised coordinates: the image corner, or where the model folds."""
        corners = self.unproject(np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]]) * self.size)[:, :2]
        radii_squared = np.linspace(0, dot(corners, corners).max(), _RADIUS_SAMPLE_COUNT)
        is_folded = ~self.model.is_invertible(self.distortion, np.sqrt(radii_squared))
        return float(radii_squared[is_folded.argmax() - 1])

    def is_visible(self, camera_points: FloatArray, pixels: FloatArray) -> BoolArray:
        """Whether `camera_points`, which one camera projects to `pixels`, lie in its field of view."""
        x, y = _divide_by_depth(camera_points)
        # A distortion polynomial folds points from far outside the field of view back into the image.
        is_valid = (camera_points[..., 2] > 0) & (x * x + y * y <= self.max_valid_radius_squared)
        u, v = pixels[..., 0], pixels[..., 1]
        return is_valid & (u >= 0) & (v >= 0) & (u < self.size[0]) & (v < self.size[1])

    def _cast_parameters(self, dtype: np.dtype[Any]) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Keeps float32 input from being promoted to float64."""
        return (
            self.focal_px.astype(dtype, copy=False),
            self.principal_point_px.astype(dtype, copy=False),
            self.distortion.astype(dtype, copy=False),
        )


def compute_pixel_scale(image_sizes: IntArray) -> float:
    """The factor on pixel thresholds, which are stated for a long side of up to 1,280 pixels.

    `image_sizes` is (2,), or (N, 2), of which the median long side counts.
    """
    return max(1.0, float(np.median(image_sizes.max(axis=-1))) / _REFERENCE_LONG_SIDE_PX)


def create_pixel_grid(size: IntArray) -> FloatArray:
    """The pixel centres, (height, width, 2)."""
    return np.stack(np.meshgrid(*(np.arange(side, dtype=np.float32) + 0.5 for side in size)), axis=-1)


def clamp_depth(camera_points: FloatArray) -> FloatArray:
    """z, raised so that points beside or behind the camera project to finite pixels far outside the image."""
    x, y, z = camera_points[..., 0], camera_points[..., 1], camera_points[..., 2]
    return np.maximum(z, 0.02 * (np.abs(x) + np.abs(y)) + 1e-20)


def _divide_by_depth(camera_points: FloatArray) -> Coordinates:
    z = clamp_depth(camera_points)
    return camera_points[..., 0] / z, camera_points[..., 1] / z
