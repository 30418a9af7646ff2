"""Projective matching of two synthetic pointmaps."""

import numpy as np
import pytest
import torch

from setsolve.inference.slam.matching import get_sample_indices, match_pointmaps
from setsolve.inference.slam.options import SlamOptions
from support.slam_geometry import POINTMAP_HEIGHT, POINTMAP_WIDTH, create_pinhole_pointmap, create_pixel_coordinates


def create_descriptors(offset_px):
    frequencies = np.random.default_rng(0).normal(0, 0.08, (2, 12))
    phases = np.dstack(create_pixel_coordinates(offset_px)) @ frequencies
    return np.dstack([np.sin(phases), np.cos(phases)])


@pytest.mark.parametrize("ray_error_px", [0, 2])
def test_ray_search_finds_matches_and_descriptors_correct_the_ray_error(ray_error_px, fp32_backend):
    device = fp32_backend.device
    offset_x, offset_y = 41, -7
    points = [create_pinhole_pointmap(110), create_pinhole_pointmap(110, (offset_x + ray_error_px, offset_y))]
    descriptors = [create_descriptors((0, 0)), create_descriptors((offset_x, offset_y))]
    points, descriptors = (torch.tensor(np.array(views)).float().to(device) for views in (points, descriptors))
    sample_indices = get_sample_indices(POINTMAP_HEIGHT, POINTMAP_WIDTH, device, SlamOptions())

    matches = match_pointmaps(points, descriptors, torch.full_like(points[..., 0], 3), sample_indices, SlamOptions())
    is_accepted = matches.weights > 0
    expected_x = sample_indices % POINTMAP_WIDTH + offset_x
    expected_y = sample_indices // POINTMAP_WIDTH + offset_y
    assert torch.equal(is_accepted, (expected_x + ray_error_px <= POINTMAP_WIDTH - 2) & (expected_y >= 1))
    assert (matches.pixel_indices == expected_y * POINTMAP_WIDTH + expected_x)[is_accepted].float().mean() > 0.99
    assert matches.ratios.tolist() == pytest.approx([is_accepted.float().mean().item()] * 2, abs=0.01)
