"""Seeded properties of image interpolation."""

import numpy as np
import pytest

from setsolve.inference.geometry.sampling import sample_image


@pytest.mark.parametrize("seed", range(5))
def test_sampling_has_its_origin_at_the_corner_and_is_exact_on_a_ramp(seed):
    ramp = np.tile(np.arange(100, dtype=np.float32) + 0.5, (80, 1))
    pixels = np.random.default_rng(seed).uniform(1, 79, (40_000, 2))
    np.testing.assert_allclose(sample_image(ramp, pixels), pixels[:, 0], atol=1e-3)
