"""The removal of a network's unreliable depth, on an image with a uniform blue top third."""

import numpy as np
import pytest

from setsolve.inference.mvs.network_depth import compute_reference_odds, remove_unreliable_depth
from setsolve.inference.mvs.options import DepthOptions
from setsolve.inference.reconstruction.estimate import DepthMap


def compute_kept_bands(network_confidences, top_depth=5.0):
    """Whether the middle of each of the three horizontal bands keeps its depth."""
    image = np.random.default_rng(0).integers(0, 255, (90, 120, 3), np.uint8)
    image[:30] = 40, 90, 220
    depth, confidence = (
        np.tile(np.repeat(np.array(values, np.float32), 30)[:, None], 120)
        for values in ((top_depth, 5, 5), network_confidences)
    )
    depth_map, options = DepthMap(depth, 1 - 1 / confidence), DepthOptions()
    reference_odds = compute_reference_odds([depth_map], options)
    kept_map = remove_unreliable_depth(depth_map, image, np.full(20, 5.0), reference_odds, options)
    return (kept_map.depth[15::30, 60] > 0).tolist()


@pytest.mark.parametrize(
    ("network_confidences", "top_depth", "expected_bands"),
    [
        ((8, 8, 8), 5, [True, True, True]),
        ((8, 8, 8), 20, [False, True, True]),
        ((3, 3, 8), 5, [False, True, True]),
        ((8, 1.3, 8), 5, [True, False, True]),
        ((1.01, 1.3, 1.5), 5, [False, True, True]),
    ],
    ids=["blue_screen", "distant_sky", "uncertain_sky", "low_confidence", "low_confidence_throughout"],
)
def test_only_the_sky_and_low_confidence_depth_are_removed(network_confidences, top_depth, expected_bands):
    assert compute_kept_bands(network_confidences, top_depth) == expected_bands
