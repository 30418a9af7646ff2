"""Pointmap fusion."""

import numpy as np
import torch

from setsolve.inference.slam.keyframes import FusedPointmap


def test_fused_pointmap_is_the_confidence_weighted_mean_of_its_predictions():
    points = torch.randn(5, 4, 6, 3)
    confidence = 1 + torch.rand(5, 4, 6)
    fused_pointmap = FusedPointmap(points[0], confidence[0])
    for prediction in zip(points[1:], confidence[1:], strict=True):
        fused_pointmap.add_prediction(*prediction)
    mean_points, mean_confidence = fused_pointmap.copy_to_host()
    expected_points = (points * confidence[..., None]).sum(0) / confidence.sum(0)[..., None]
    np.testing.assert_allclose(mean_points, expected_points, atol=1e-6)
    np.testing.assert_allclose(mean_confidence, confidence.mean(0), rtol=1e-3)
