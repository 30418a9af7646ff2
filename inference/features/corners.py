"""Shi-Tomasi corner detection on a grid: the strongest corner of each empty cell, so that tracks cover the image."""

import cv2
import numpy as np

from ..common.arrays import BoolArray, FloatArray
from ..geometry.sampling import get_image_size
from .options import TrackingOptions
from .patches import PATCH_RADIUS, Patches
from .tracking_image import TrackingImage


def detect_corners(image: TrackingImage, existing_pixels: FloatArray, options: TrackingOptions) -> Patches:
    """Patches at new corners, none of them near the full-resolution `existing_pixels` (N, 2)."""
    width, height = get_image_size(image.coarse)
    cell_size = max(round(np.sqrt(width * height / options.corner_cell_count)), options.min_corner_cell_size_px)
    response = cv2.cornerMinEigenVal(image.coarse, 5)
    is_local_maximum = response >= cv2.dilate(response, np.ones((5, 5), np.uint8))
    is_candidate = is_local_maximum & (response > options.min_corner_eigenvalue)
    existing_points = image.convert_to_coarse(existing_pixels)
    is_candidate &= ~_create_exclusion_mask(image, existing_points, cell_size)

    y, x = np.divmod(np.flatnonzero(is_candidate), width)
    corners = np.column_stack([x, y])[np.argsort(-response[y, x])]
    cell_ids = (corners // cell_size) @ [1, width]
    strongest_per_cell = np.unique(cell_ids, return_index=True)[1]
    occupied_cell_ids = (existing_points // cell_size).astype(int) @ [1, width]
    new_corners = corners[strongest_per_cell[~np.isin(cell_ids[strongest_per_cell], occupied_cell_ids)]]
    return Patches.from_image(image, image.convert_from_coarse(new_corners), options, corners_only=True)


def _create_exclusion_mask(image: TrackingImage, existing_points: FloatArray, cell_size: int) -> BoolArray:
    """True within half a cell of `existing_points`, and where a patch would cross the border. In coarse pixels."""
    width, height = get_image_size(image.coarse)
    mask = np.zeros((height, width), np.uint8)
    x, y = np.clip(existing_points.round().astype(int), 0, [width - 1, height - 1]).T
    mask[y, x] = 1
    mask = cv2.dilate(mask, np.ones((cell_size + 1, cell_size + 1), np.uint8))
    border = int(np.ceil((PATCH_RADIUS + 2) * image.sample_spacing_px / image.coarse_scale[0]))
    mask[:border] = mask[-border:] = mask[:, :border] = mask[:, -border:] = 1
    return mask != 0
