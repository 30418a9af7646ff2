"""Converts an image file's pixels to 8-bit sRGB, according to their encoding."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import OpenImageIO as oiio

from ..common.arrays import ByteArray, FloatArray, sample_evenly
from ..common.errors import UnreadableImageError
from .color_spaces import HDR_GAIN, HDR_SPACE_BY_TRANSFER_CODE, convert_to_linear_rec709, find_linear_color_space
from .image_reader import ImageHeader, read_color_channels, read_header
from .linear_color import convert_linear_to_srgb, estimate_exposure_gain

logger = logging.getLogger(__name__)

_FLOAT_TYPES = (oiio.HALF, oiio.FLOAT, oiio.DOUBLE)
_BIT_DEPTH_SAMPLE_COUNT = 7
_SENSOR_BIT_DEPTHS = (8, 10, 12, 14, 16)


def estimate_shot_gain(paths: Sequence[Path]) -> float:
    """For all frames: the exposure of scene-linear files, or the scale of 16-bit files with unused high bits."""
    max_value = 0
    sample_indices = sample_evenly(np.arange(len(paths)), _BIT_DEPTH_SAMPLE_COUNT).tolist()
    for index in dict.fromkeys([len(paths) // 2, *sample_indices]):
        try:
            header = read_header(paths[index])
            if _is_linear(header):
                return estimate_exposure_gain(_read_linear_pixels(header))
            if not _is_16_bit(header):
                return 1.0
            max_value = max(max_value, int(read_color_channels(header, oiio.UINT16).max()))
        except UnreadableImageError:
            continue
        if max_value.bit_length() > _SENSOR_BIT_DEPTHS[-2]:
            return 1.0
    bit_depth = next(depth for depth in _SENSOR_BIT_DEPTHS if max_value.bit_length() <= depth)
    logger.info("The 16-bit files hold %d-bit data: the largest sampled value is %d", bit_depth, max_value)
    return (2**16 - 1) / (2**bit_depth - 1) if max_value else 1.0


def read_srgb_image(header: ImageHeader, gain: float) -> ByteArray:
    """(height, width, 3). `gain` is that of `estimate_shot_gain`."""
    _, transfer_code, *_ = header.spec.getattribute("CICP") or (0, 0)
    if _is_linear(header):
        pixels = convert_linear_to_srgb(_read_linear_pixels(header), gain)
    elif hdr_space := HDR_SPACE_BY_TRANSFER_CODE.get(transfer_code):
        linear_pixels = convert_to_linear_rec709(read_color_channels(header, oiio.FLOAT), hdr_space)
        pixels = convert_linear_to_srgb(linear_pixels, HDR_GAIN)
    elif _is_16_bit(header) and gain != 1:
        pixels = np.rint(np.minimum(read_color_channels(header, oiio.FLOAT) * (255 * gain), 255)).astype(np.uint8)
    else:
        pixels = read_color_channels(header, oiio.UINT8)
    return np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)), np.uint8)


def _is_linear(header: ImageHeader) -> bool:
    return header.spec.format.basetype in _FLOAT_TYPES


def _is_16_bit(header: ImageHeader) -> bool:
    """OpenImageIO itself scales a file that declares fewer bits."""
    return header.spec.format.basetype == oiio.UINT16 and header.spec.get_int_attribute("oiio:BitsPerSample", 16) == 16


def _read_linear_pixels(header: ImageHeader) -> FloatArray:
    return convert_to_linear_rec709(read_color_channels(header, oiio.FLOAT), find_linear_color_space(header.spec))
