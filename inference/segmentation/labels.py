"""The segmentation of one image."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ..common.arrays import BoolArray, ByteArray, FloatArray, IntArray


class Category(IntEnum):
    """Where objects overlap, the higher value labels the pixel."""

    BACKGROUND = 0
    VEHICLE = 1
    ANIMAL = 2
    PERSON = 3


@dataclass(frozen=True)
class Detections:
    boxes: FloatArray  # (N, 4) left, top, right and bottom, as fractions of the image's width and height
    categories: IntArray  # (N,) Category
    probabilities: FloatArray  # (N,)

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def total_area_ratio(self) -> float:
        return float((self.boxes[:, 2:] - self.boxes[:, :2]).prod(axis=1).sum())

    def count_category(self, category: Category) -> int:
        return int(np.count_nonzero(self.categories == category))


@dataclass(frozen=True)
class Segmentation:
    detections: Detections
    labels: ByteArray
    """(height, width) The dilated Category of each pixel. It spans the plate, at a lower resolution."""
    has_mattes: bool
    """False if `labels` shows the detections' boxes."""

    def compute_exclusion_mask(self) -> BoolArray:
        """People and animals. A vehicle may be parked, so only its motion excludes it."""
        return self.labels >= Category.ANIMAL
