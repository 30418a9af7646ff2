"""Exclusion masks as PNG data: opaque red where a pixel is excluded, and transparent elsewhere."""

import cv2
import numpy as np

from ..common.arrays import BoolArray
from ..common.errors import SetSolveError

_EXCLUDED_BGRA = np.array([0, 0, 255, 255], np.uint8)


def encode_mask_png(mask: BoolArray) -> bytes:
    return cv2.imencode(".png", mask[..., None] * _EXCLUDED_BGRA, [cv2.IMWRITE_PNG_COMPRESSION, 3])[1].tobytes()


def decode_mask_png(png: bytes) -> BoolArray:
    image = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED) if png else None
    if image is None or image.shape[2:] != (len(_EXCLUDED_BGRA),):
        raise SetSolveError("A mask of the result is not an RGBA PNG image. Delete it, or solve the shot again.")
    return image[..., 3] > 0
