"""Tone mapping of scene-linear images to 8-bit sRGB."""

import logging

import numpy as np

from ..common.arrays import ByteArray, FloatArray

logger = logging.getLogger(__name__)

_MIDDLE_GRAY = 0.18
# A shot whose median linear value is in this range keeps its exposure.
_MIN_MEDIAN, _MAX_MEDIAN = 0.02, 0.5
# Values above this are compressed instead of clipped, so that highlights can still be tracked.
_SHOULDER_START = 0.75


def estimate_exposure_gain(linear_image: FloatArray) -> float:
    """The gain that maps the median to middle grey if the image is severely under- or overexposed, else 1."""
    samples = linear_image[::8, ::8]
    valid_samples = samples[np.isfinite(samples) & (samples > 0)]
    median = float(np.median(valid_samples)) if len(valid_samples) else _MIDDLE_GRAY
    gain = 1.0 if _MIN_MEDIAN <= median <= _MAX_MEDIAN else _MIDDLE_GRAY / median
    logger.info(
        "Exposure gain %.3g: median linear value %.3g (unchanged from %g to %g)", gain, median, _MIN_MEDIAN, _MAX_MEDIAN
    )
    return gain


def convert_linear_to_srgb(linear_image: FloatArray, gain: float) -> ByteArray:
    with np.errstate(over="ignore"):
        half_image = (linear_image * np.float32(gain)).astype(np.float16)
    return _SRGB_LOOKUP_TABLE[half_image.view(np.uint16)]


def _build_srgb_lookup_table() -> ByteArray:
    """(65536,) indexed by the bit pattern of a half float."""
    with np.errstate(invalid="ignore"):
        linear = np.clip(np.nan_to_num(np.arange(2**16, dtype=np.uint16).view(np.float16).astype(float)), 0, 1e6)
    excess = np.maximum(linear - _SHOULDER_START, 0)
    linear += excess / (1 + excess / (1 - _SHOULDER_START)) - excess
    srgb = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.round(255 * srgb).astype(np.uint8)


_SRGB_LOOKUP_TABLE = _build_srgb_lookup_table()
