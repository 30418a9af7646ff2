"""What separates real footage from a clean render. Images are float32 (height, width, 3), from 0 to 255."""

from typing import Literal

import cv2
import numpy as np

from ...common.arrays import FloatArray
from ...geometry.intrinsics import create_pixel_grid

Overlay = Literal["none", "logo", "watermark", "bonnet"]

_HAZE_COLOR = np.array([196, 208, 226], np.float32)
_WATERMARK_OPACITY = 0.4
_BLUR_SAMPLE_COUNT = 32


def add_haze(image: FloatArray, depth: FloatArray, visibility_m: float) -> FloatArray:
    """Also paints the sky, where no ray hits."""
    transmittance = np.exp(-depth / visibility_m)[..., None]
    return _HAZE_COLOR + transmittance * (image - _HAZE_COLOR)


def add_defocus(image: FloatArray, depth: FloatArray, sigma_px: float) -> FloatArray:
    """The lens is focused on the image centre. `sigma_px` is the blur at infinity."""
    focus_depth = depth[depth.shape[0] // 2, depth.shape[1] // 2]
    weight = np.minimum(np.abs(1 - focus_depth / depth), 1)[..., None]
    return image + weight * (cv2.GaussianBlur(image, (0, 0), sigma_px) - image)


def add_motion_blur(image: FloatArray, displacement_px: FloatArray) -> FloatArray:
    """`displacement_px` (2,) is the image motion during the exposure."""
    radius = int(np.abs(displacement_px).max() / 2) + 1
    samples = np.linspace(-0.5, 0.5, _BLUR_SAMPLE_COUNT)[:, None] * displacement_px
    offsets = create_pixel_grid(np.full(2, 2 * radius + 1)) - radius - 0.5
    kernel = np.maximum(1 - np.abs(offsets[:, :, None] - samples), 0).prod(axis=-1).mean(axis=-1)
    return cv2.filter2D(image, -1, kernel.astype(np.float32))


def add_overlay(image: FloatArray, overlay: Overlay, pattern: FloatArray) -> FloatArray:
    """Content that is fixed in the image. `pattern` is an image of the same size that textures the bonnet."""
    height, width = image.shape[:2]
    alpha = np.zeros((height, width), np.uint8)

    def draw_text(x_ratio: float, y_ratio: float, width_ratio: float) -> None:
        origin, scale = (int(x_ratio * width), int(y_ratio * height)), width_ratio * width / 230
        cv2.putText(alpha, "PREVIEW 0123", origin, cv2.FONT_HERSHEY_DUPLEX, scale, 255, int(2 * scale) + 1, cv2.LINE_AA)

    match overlay:
        case "logo":
            draw_text(0.04, 0.12, 0.3)
            draw_text(0.66, 0.94, 0.3)
        case "watermark":
            for y_ratio in (0.25, 0.55, 0.85):
                draw_text(0.08, y_ratio, 0.84)
        case "bonnet":
            cv2.ellipse(alpha, (width // 2, height), (3 * width // 4, height // 4), 0, 0, 360, 255, -1, cv2.LINE_AA)
    opacity = alpha[..., None] * np.float32((_WATERMARK_OPACITY if overlay == "watermark" else 1) / 255)
    return image + opacity * ((pattern if overlay == "bonnet" else 255) - image)
