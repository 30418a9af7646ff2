"""The mapping between a plate and a network's input image: a resize followed by padding, without cropping."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..common.arrays import ByteArray, IntArray


@dataclass(frozen=True)
class Letterbox:
    """The region that a resized plate occupies on the input canvas. Fields are (width, height) or (x, y) in pixels."""

    plate_size: IntArray
    content_size: IntArray
    offset: IntArray
    canvas_size: IntArray

    def resize_and_pad(self, image: ByteArray, resampling: Image.Resampling, padding_value: int | None) -> ByteArray:
        """Uses Pillow's filters, as the networks' training did. A `padding_value` of None replicates the border."""
        content = np.asarray(Image.fromarray(image).resize(self.content_size.tolist(), resampling))
        left, top = self.offset
        right, bottom = self.canvas_size - self.content_size - self.offset
        pad_widths = (top, bottom), (left, right), (0, 0)
        if padding_value is None:
            return np.pad(content, pad_widths, mode="edge")
        return np.pad(content, pad_widths, constant_values=padding_value)

    def crop_padding(self, canvas: NDArray[Any]) -> NDArray[Any]:
        left, top = self.offset
        right, bottom = self.offset + self.content_size
        return canvas[top:bottom, left:right]
