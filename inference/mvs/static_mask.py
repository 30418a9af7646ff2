"""The static pixels of an image: outside the user's mask, and not assigned to dynamic tracks by a k-NN vote."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from ..common.arrays import BoolArray, IntArray
from ..geometry.intrinsics import create_pixel_grid
from ..reconstruction.observations import Observations
from ..reconstruction.reconstruction import Reconstruction
from .options import DepthOptions


def compute_static_mask(
    reconstruction: Reconstruction,
    dynamic_observations: Observations,
    image_id: int,
    user_mask: BoolArray,
    size: IntArray,
    options: DepthOptions,
) -> BoolArray:
    """(height, width) at `size`. `user_mask` is True where the user excludes the image, and may have any size."""
    excluded = cv2.resize(user_mask.view(np.uint8) * np.uint8(255), size.tolist(), interpolation=cv2.INTER_AREA)
    static_pixels = reconstruction.observations.pixel[reconstruction.get_inlier_rows(image_id)]
    dynamic_pixels = dynamic_observations.pixel[dynamic_observations.get_image_rows(image_id)]
    if len(dynamic_pixels) >= options.mask_neighbor_count:
        plate_size = reconstruction.cameras.intrinsics.size[image_id]
        grid_size = np.maximum(plate_size * options.mask_cell_count // plate_size.max(), 1)
        cell_centers = create_pixel_grid(grid_size) * plate_size / grid_size
        tree = KDTree(np.vstack([dynamic_pixels, static_pixels]))
        distances_px, neighbors = tree.query(cell_centers, options.mask_neighbor_count)
        is_in_range = distances_px < options.mask_max_distance_ratio * plate_size.max()
        dynamic_vote_count = ((neighbors < len(dynamic_pixels)) & is_in_range).sum(axis=2)
        is_dynamic = 2 * dynamic_vote_count > options.mask_neighbor_count
        excluded |= cv2.resize(is_dynamic.view(np.uint8), size.tolist(), interpolation=cv2.INTER_NEAREST)
    kernel_size_px = 2 * int(options.mask_dilation_ratio * size.max()) + 3
    return cv2.dilate(excluded, np.ones((kernel_size_px, kernel_size_px), np.uint8)) == 0
