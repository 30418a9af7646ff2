"""Undistortion to a pinhole camera with a centred principal point, for any camera model.

Gaussian-splatting trainers read only a camera's size and focal lengths, and train on every pixel. So the principal
point must be the image centre, and no pixel may lie outside the plate.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import cv2
import numpy as np

from ..common.arrays import ByteArray, FloatArray, IntArray
from ..common.errors import SetSolveError
from ..geometry.intrinsics import Intrinsics
from ..geometry.overscan import BORDER_UV

_MAX_SIZE_FACTOR = 1.5  # Of the plate's size. The undistorted image of a fisheye lens is unbounded.


@dataclass(frozen=True)
class UndistortionMap:
    plate_coordinates: FloatArray
    """(height, width, 2) with pixel centres at integers, as cv2.remap takes them."""

    def resample(self, plate: ByteArray, interpolation: int) -> ByteArray:
        image = cv2.remap(plate, self.plate_coordinates, None, interpolation, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(image, np.uint8)


def compute_pinhole_intrinsics(intrinsics: Intrinsics) -> Intrinsics:
    """For each row, with its focal lengths. Plates of one size get one size: the largest that all of them fill."""
    sizes = np.array([_find_largest_filled_size(intrinsics[row]) for row in range(len(intrinsics.size))])
    for plate_size in np.unique(intrinsics.size, axis=0):
        has_size = (intrinsics.size == plate_size).all(axis=1)
        sizes[has_size] = sizes[has_size].min(axis=0)
    return Intrinsics.create_centered(sizes, intrinsics.focal_px)


def iterate_undistortion_maps(distorted: Intrinsics, pinhole: Intrinsics) -> Iterator[UndistortionMap]:
    """One for each row. Consecutive rows with equal parameters share a map."""
    parameters = np.hstack([distorted.size, distorted.focal_px, distorted.principal_point_px, distorted.distortion])
    for _, group in groupby(range(len(parameters)), key=lambda row: parameters[row].tolist()):
        rows = list(group)
        plate_pixels = distorted[rows[0]].project(pinhole[rows[0]].compute_ray_grid())
        yield from [UndistortionMap(np.ascontiguousarray(plate_pixels - 0.5, np.float32))] * len(rows)


def _find_largest_filled_size(lens: Intrinsics) -> IntArray:
    """Of the centred pinhole images with the plate's aspect ratio."""

    def compute_size(width: int) -> IntArray:
        return np.maximum(np.round(lens.size * width / lens.size[0]), 1).astype(int)

    def exceeds_plate(width: int) -> bool:
        size = compute_size(width)
        rays = Intrinsics.create_centered(size, lens.focal_px).unproject(0.5 + BORDER_UV * (size - 1))
        return not lens.is_visible(rays, lens.project(rays)).all()

    max_width = bisect_left(range(1, int(_MAX_SIZE_FACTOR * lens.size[0]) + 1), True, key=exceeds_plate)
    if not max_width:
        cx, cy = lens.principal_point_px
        raise SetSolveError(
            f"The principal point ({cx:.0f}, {cy:.0f}) is outside the {lens.size[0]}x{lens.size[1]} plate, so the "
            "images cannot be centred on it. Reduce the camera's shift, or export to Nerfstudio."
        )
    return compute_size(max_width)
