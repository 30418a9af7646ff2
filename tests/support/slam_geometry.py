"""Synthetic geometry for the SLAM tests."""

import numpy as np
import torch

POINTMAP_HEIGHT = 96
POINTMAP_WIDTH = 128


def compute_sim3_exponential(tangent):
    """The exact, differentiable exponential map, as a reference that is independent of `slam.sim3`."""
    tx, ty, tz, rx, ry, rz, log_scale = tangent
    rows = [log_scale, -rz, ry, tx], [rz, log_scale, -rx, ty], [-ry, rx, log_scale, tz], [0 * log_scale] * 4
    return torch.linalg.matrix_exp(torch.stack([torch.stack(row) for row in rows]))


def sample_points(rng, point_count):
    """Uniform in a box in front of the camera."""
    return rng.uniform([-1, -1, 3], [1, 1, 6], (point_count, 3))


def create_pixel_coordinates(offset_px=(0, 0)):
    """The x and y of each pixel centre of a pointmap, translated by `offset_px` (x, y)."""
    y, x = np.mgrid[:POINTMAP_HEIGHT, :POINTMAP_WIDTH] + 0.5
    return x + offset_px[0], y + offset_px[1]


def create_pinhole_pointmap(focal_px, offset_px=(0, 0)):
    """A smooth surface, sampled through a pinhole camera at `create_pixel_coordinates(offset_px)`."""
    x, y = create_pixel_coordinates(offset_px)
    rays = np.dstack([(x - POINTMAP_WIDTH / 2) / focal_px, (y - POINTMAP_HEIGHT / 2) / focal_px, np.ones_like(x)])
    return rays * (3 + np.sin(x / 40) + y / 100)[..., None]
