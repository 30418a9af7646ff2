"""Manhattan-world heading: the rotation about the up axis that aligns the walls with the horizontal axes."""

import logging

import numpy as np

from ...common.arrays import FloatArray
from ...geometry.point_cloud import PointCloud
from .options import AlignmentOptions

logger = logging.getLogger(__name__)

_COARSE_STEP_COUNT = 90
_FINE_STEP_COUNT = 201
_MEAN_SHIFT_MIN_COSINE = 0.94  # of the quadrupled angle: a window of 5 degrees of heading to either side


def estimate_manhattan_heading(
    right: FloatArray, up: FloatArray, cloud: PointCloud, plane_thickness: float, options: AlignmentOptions
) -> FloatArray | None:
    """`right`, rotated about `up` by up to 45 degrees onto the walls. None if there are no orthogonal walls."""
    normals = cloud.normals.astype(float)
    is_wall = np.abs(normals @ up) < options.max_wall_up_cosine
    min_wall_count = options.min_wall_point_ratio * len(normals)
    if is_wall.sum() <= min_wall_count:
        logger.info("No walls: %d points lie on vertical surfaces (min %.0f)", is_wall.sum(), min_wall_count)
        return None
    # Horizontal coordinates are complex numbers.
    forward = np.cross(up, right)
    wall_positions = cloud.positions.astype(float)[is_wall] @ (right + 1j * forward)
    azimuths_rad = np.angle(normals[is_wall] @ (right + 1j * forward))

    # Quadrupling the azimuth maps all four sides of a room to one direction, whose mode mean shift then finds.
    directions = np.exp(4j * azimuths_rad)
    seeds = np.exp(1j * np.linspace(-np.pi, np.pi, _COARSE_STEP_COUNT))
    mode = seeds[np.argmax(((directions[::4, None] / seeds).real > _MEAN_SHIFT_MIN_COSINE).sum(axis=0))]
    for _ in range(5):
        mode = np.exp(1j * np.angle(directions[(directions / mode).real > _MEAN_SHIFT_MIN_COSINE].sum()))
    threshold_deg = options.manhattan_inlier_threshold_deg
    is_inlier = (directions / mode).real > np.cos(np.radians(4 * threshold_deg))
    inlier_ratio = is_inlier.mean()
    if inlier_ratio <= options.min_manhattan_inlier_ratio:
        logger.info(
            "Walls are not orthogonal: inlier ratio %.2f (min %.2f)", inlier_ratio, options.min_manhattan_inlier_ratio
        )
        return None

    # Normals are biased towards the camera by a few degrees, and positions are not. The fine search therefore
    # maximises the sharpness of the histogram of the positions along each side's normal.
    coarse_heading_rad = np.angle(mode) / 4
    side_indices = np.round((azimuths_rad[is_inlier] - coarse_heading_rad) / (np.pi / 2)).astype(int) % 4
    side_normals = 1j**side_indices * np.exp(1j * coarse_heading_rad)
    bin_coordinates = wall_positions[is_inlier] / (side_normals * plane_thickness / 2)

    def compute_histogram_sharpness(offset_rad: float) -> float:
        bins = np.floor((bin_coordinates * np.exp(-1j * offset_rad)).real)
        _, counts = np.unique(4 * bins + side_indices, return_counts=True)
        return float(counts @ counts)

    offsets_rad = np.radians(np.linspace(-threshold_deg, threshold_deg, _FINE_STEP_COUNT))
    heading_rad = coarse_heading_rad + max(offsets_rad, key=compute_histogram_sharpness)
    logger.info(
        "Heading from the walls: %+.1f degrees, inlier ratio %.2f (min %.2f) of %d wall points",
        np.degrees(heading_rad),
        inlier_ratio,
        options.min_manhattan_inlier_ratio,
        len(is_inlier),
    )
    return np.cos(heading_rad) * right + np.sin(heading_rad) * forward
