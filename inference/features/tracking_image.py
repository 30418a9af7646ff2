"""Image preprocessing for the tracker: a smoothed full-resolution image and a contrast-normalised coarse one."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..common.arrays import ByteArray, FloatArray, IntArray
from ..geometry.sampling import get_image_size, resize_image
from .options import TrackingOptions


def compute_sample_spacing_px(image_size: IntArray, options: TrackingOptions) -> float:
    """The distance between the samples of a patch, in full-resolution pixels."""
    return max(1.0, float(image_size.max()) / options.patch_reference_long_side_px)


@dataclass(frozen=True)
class TrackingImage:
    fine: FloatArray
    """Greyscale at full resolution, smoothed for bilinear interpolation."""
    coarse: ByteArray
    """Downscaled greyscale with normalised local contrast, which makes optical flow robust to exposure changes."""
    coarse_scale: FloatArray
    """Full-resolution pixels per coarse pixel, in x and y."""
    sample_spacing_px: float

    @classmethod
    def from_image(cls, rgb_image: ByteArray, options: TrackingOptions) -> "TrackingImage":
        gray = cv2.cvtColor(rgb_image, cv2.COLOR_RGB2GRAY)
        size = get_image_size(rgb_image)
        spacing_px = compute_sample_spacing_px(size, options)
        kernel = cv2.getGaussianKernel(2 * round(2 * spacing_px) + 1, 0.8 * spacing_px, cv2.CV_32F)
        fine = cv2.sepFilter2D(gray, cv2.CV_32F, kernel, kernel)
        downscaled = resize_image(fine, size // int(np.ceil(size.max() / options.max_coarse_long_side_px)))
        return cls(
            fine=fine,
            coarse=_normalize_local_contrast(downscaled, options),
            coarse_scale=size / get_image_size(downscaled),
            sample_spacing_px=spacing_px,
        )

    @cached_property
    def orb_features(self) -> tuple[FloatArray, ByteArray]:
        """Keypoints (N, 2) in coarse pixels, and their binary descriptors (N, 32)."""
        detector = cv2.ORB_create(nfeatures=1000, nlevels=3, edgeThreshold=19, fastThreshold=10)
        keypoints, descriptors = detector.detectAndCompute(self.coarse, None)
        return np.array(cv2.KeyPoint_convert(keypoints), float).reshape(-1, 2), descriptors

    def is_blank(self, options: TrackingOptions) -> bool:
        """Whether it shows only noise, as a black frame or a flash does."""
        return bool(self.fine[::4, ::4].std() < options.max_blank_sigma_levels)

    def convert_to_coarse(self, pixels: FloatArray) -> FloatArray:
        """Coarse coordinates follow OpenCV's convention, in which pixel centres are at integers."""
        return (pixels / self.coarse_scale - 0.5).astype(np.float32)

    def convert_from_coarse(self, points: FloatArray | IntArray) -> FloatArray:
        return (points + 0.5) * self.coarse_scale


def _normalize_local_contrast(gray: FloatArray, options: TrackingOptions) -> ByteArray:
    window = (options.contrast_window_px, options.contrast_window_px)
    high_pass = gray - cv2.blur(gray, window)
    high_pass /= cv2.blur(np.abs(high_pass), window) + options.contrast_floor
    # convertScaleAbs would reflect values below black.
    np.maximum(high_pass, -128 / options.normalized_contrast, out=high_pass)
    return cv2.convertScaleAbs(high_pass, alpha=options.normalized_contrast, beta=128)
