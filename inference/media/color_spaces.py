"""Conversion of wide-gamut and HDR pixels to linear Rec.709, with OpenColorIO."""

from functools import cache

import numpy as np
import OpenImageIO as oiio

from ..common.arrays import FloatArray
from ..common.errors import SetSolveError

LINEAR_REC709 = "Linear Rec.709 (sRGB)"
HDR_SPACE_BY_TRANSFER_CODE = {16: "Rec.2100-PQ - Display", 18: "Rec.2100-HLG - Display"}
"""The codes are those of ITU-T H.273."""
HDR_GAIN = 100 / 203
"""OpenColorIO's unit is 100 nits, and the reference white of HDR is 203 (ITU-R BT.2408)."""

# Built into OpenColorIO, so that a studio's OCIO variable cannot change the names.
_CONFIG_URI = "ocio://studio-config-latest"
# x and y of red, green and blue.
_PRIMARIES_BY_SPACE = {
    "ACES2065-1": (0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077),
    "ACEScg": (0.713, 0.293, 0.165, 0.830, 0.128, 0.044),
    "Linear Rec.2020": (0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    "Linear P3-D65": (0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
    "Linear AdobeRGB": (0.64, 0.33, 0.21, 0.71, 0.15, 0.06),
    LINEAR_REC709: (0.64, 0.33, 0.30, 0.60, 0.15, 0.06),
}


def find_linear_color_space(spec: oiio.ImageSpec) -> str:
    """The space of a scene-linear image: the nearest to its chromaticities, or the one that it names, or Rec.709."""
    if chromaticities := spec.getattribute("chromaticities"):
        primaries = np.array(chromaticities[:6])
        return min(_PRIMARIES_BY_SPACE, key=lambda name: np.abs(primaries - _PRIMARIES_BY_SPACE[name]).sum())
    name = spec.get_string_attribute("oiio:ColorSpace")
    if name in ("", "lin_rec709_scene"):
        return LINEAR_REC709
    return next((space for space in _PRIMARIES_BY_SPACE if _load_config().equivalent(name, space)), LINEAR_REC709)


def convert_to_linear_rec709(pixels: FloatArray, color_space: str) -> FloatArray:
    """`pixels` is (height, width, channels) float32. A greyscale image has no primaries, and is returned as it is."""
    if color_space == LINEAR_REC709 or pixels.shape[2] < 3:
        return pixels
    converted = oiio.ImageBufAlgo.colorconvert(
        oiio.ImageBuf(np.ascontiguousarray(pixels)), color_space, LINEAR_REC709, colorconfig=_CONFIG_URI
    )
    if converted.has_error:
        raise SetSolveError(f"The colour space {color_space} cannot be converted: {converted.geterror()}")
    return converted.get_pixels()


@cache
def _load_config() -> oiio.ColorConfig:
    return oiio.ColorConfig(_CONFIG_URI)
