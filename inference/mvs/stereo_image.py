"""A greyscale image with its camera, and the derived data that stereo matching needs."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..common.arrays import ByteArray, FloatArray, IntArray
from ..geometry.cameras import Cameras
from ..geometry.intrinsics import Intrinsics, create_pixel_grid
from ..geometry.sampling import get_image_size, limit_size, sample_image

_RAY_GRID_STEP_PX = 4  # Distortion is smooth, so rays are interpolated from a coarse grid.


@dataclass(frozen=True)
class StereoImage:
    camera: Cameras
    gray: ByteArray

    @cached_property
    def rays(self) -> FloatArray:
        """(height, width, 3) through the pixel centres, in camera space, with z = 1."""
        intrinsics = self.camera.intrinsics
        if intrinsics.is_pinhole:
            return intrinsics.compute_ray_grid()
        size = get_image_size(self.gray)
        step = _RAY_GRID_STEP_PX
        coarse_rays = intrinsics.unproject((create_pixel_grid(size // step + 3) - 1) * step)
        return cv2.resize(coarse_rays, None, fx=step, fy=step)[step : step + size[1], step : step + size[0]].copy()

    def downscale(self, max_pixel_count: int) -> "StereoImage":
        size = limit_size(get_image_size(self.gray), max_pixel_count)
        return StereoImage(self.camera.resize(size), cv2.resize(self.gray, size.tolist(), interpolation=cv2.INTER_AREA))

    def undistort(self) -> "StereoImage":
        """Resamples to a pinhole camera, with enough overscan to keep the whole image."""
        intrinsics = self.camera.intrinsics
        half_extent_px = np.abs(self.rays[..., :2]).max(axis=(0, 1)) * intrinsics.focal_px
        size: IntArray = np.ceil(2 * np.minimum(half_extent_px, intrinsics.size)).astype(int) + 2
        pinhole = Intrinsics.create_centered(size, intrinsics.focal_px)
        gray = sample_image(self.gray, intrinsics.project(pinhole.compute_ray_grid()))
        return StereoImage(Cameras(self.camera.rotation, self.camera.center, pinhole), gray)

    def transform_rays_from(self, reference: "StereoImage") -> tuple[FloatArray, FloatArray]:
        """The rays and the centre of `reference`, in this camera's space.

        Up to scale, the point of a reference pixel is at `rays + inverse_depth * center`.
        """
        source_from_reference = (self.camera.rotation.T @ reference.camera.rotation).astype(np.float32)
        center = self.camera.transform_to_camera(reference.camera.center).astype(np.float32)
        return cv2.transform(reference.rays, source_from_reference), center
