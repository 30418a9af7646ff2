"""Images that encode an integer, so that a test can identify a decoded frame."""

import numpy as np

COUNTER_IMAGE_SIZE = (256, 128)


def create_counter_image(value):
    """The top half shows the 8 bits of `value` as black and white blocks, and the bottom half is grey."""
    image = np.full((*COUNTER_IMAGE_SIZE[::-1], 3), 128, np.uint8)
    image[:64] = np.repeat((value >> np.arange(8) & 1) * 255, 32)[:, None]
    return image


def read_counter(image):
    """`image` has values from 0 to 1. Fails unless it is upright."""
    assert image.shape[1::-1] == COUNTER_IMAGE_SIZE
    assert 0.2 < image[96, 128, 0] < 0.8
    return int((image[32, 16::32, 0] > 0.5) @ (1 << np.arange(8)))


def create_gray_image(level, size=(96, 64)):
    width, height = size
    return np.full((height, width, 3), level, np.uint8)


def encode_as_gray(value):
    return create_gray_image(20 + 4 * value)


def read_gray_values(shot):
    """The inverse of `encode_as_gray`, for each frame of `shot`."""
    return [round((image.mean() - 20) / 4) for image in shot.read_images(range(len(shot)))]
