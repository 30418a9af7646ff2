"""Image interpolation and resizing."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..common.arrays import FloatArray, IntArray

# cv2.remap rejects maps with a side over 32,767, so a list of pixels is reshaped into rows of this width.
_MAP_WIDTH = 1024


def sample_image(image: NDArray[Any], pixels: FloatArray, nearest: bool = False) -> NDArray[Any]:
    """Bilinear or nearest-neighbour values at `pixels` (..., 2), with the border replicated."""
    pixel_list = pixels.reshape(-1, 2)
    count = len(pixel_list)
    maps = np.zeros((2, count // _MAP_WIDTH + 1, _MAP_WIDTH), np.float32)
    for axis, axis_map in enumerate(maps):
        # OpenCV has pixel centres at integer coordinates.
        np.subtract(pixel_list[:, axis], 0.5, out=axis_map.ravel()[:count], casting="same_kind")
    interpolation = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
    values = cv2.remap(image, *maps, interpolation, borderMode=cv2.BORDER_REPLICATE)
    return values.reshape(-1, *image.shape[2:])[:count].reshape(*pixels.shape[:-1], *image.shape[2:])


def get_image_size(image: NDArray[Any]) -> IntArray:
    """(width, height)"""
    return np.array(image.shape[1::-1])


def limit_size(size: IntArray, max_pixel_count: int) -> IntArray:
    """`size` scaled down, never up, to about `max_pixel_count`."""
    return np.round(size * min(np.sqrt(max_pixel_count / size.prod()), 1)).astype(int)


def downscale_image(image: NDArray[Any], max_pixel_count: int) -> NDArray[Any]:
    """Returns `image` itself if it is within `max_pixel_count`."""
    size = get_image_size(image)
    if size.prod() <= max_pixel_count:
        return image
    return resize_image(image, limit_size(size, max_pixel_count))


def resize_image(image: NDArray[Any], size: IntArray) -> NDArray[Any]:
    # INTER_AREA is slow for a non-integer ratio, and gains little below a ratio of 2.
    while (get_image_size(image) >= 2 * size).all():
        image = cv2.resize(image, (get_image_size(image) // 2).tolist(), interpolation=cv2.INTER_AREA)
    return cv2.resize(image, size.tolist(), interpolation=cv2.INTER_LINEAR)
