"""Marginal covariances against the scatter of repeated adjustments."""

from dataclasses import replace

import numpy as np
import pytest

from setsolve.inference.optim.bundle_adjustment import bundle_adjust_in_place
from setsolve.inference.optim.covariance import compute_lens_posterior, compute_marginal_covariances
from setsolve.inference.optim.parameters import TRANSLATION, FreeParameters, LensParameter
from setsolve.inference.optim.priors import Priors
from support.bundles import IMAGE_COUNT, create_cameras, create_exact_reconstruction

# The two constant images fix the gauge.
FREE = FreeParameters(np.arange(1, IMAGE_COUNT - 1), [LensParameter.FOCAL, LensParameter.K1])


@pytest.fixture
def exact():
    return create_exact_reconstruction(0, point_count=60, cameras=create_cameras(0, "orbit"), far_stride=0)


def test_sigmas_match_a_monte_carlo_estimate(exact):
    rng, noise_px = np.random.default_rng(0), 0.05
    priors = Priors.from_intrinsics(exact.cameras, 1.0)
    samples = []
    for _ in range(200):
        noisy = exact.copy()
        pixels = exact.observations.pixel + rng.normal(0, noise_px, exact.observations.pixel.shape)
        noisy.observations = replace(exact.observations, pixel=pixels)
        bundle_adjust_in_place(noisy, FREE, priors, 1.0, max_iterations=2, is_near_optimum=True)
        log_focal = np.log(noisy.cameras.intrinsics.focal_px[0, 0])
        samples.append([log_focal, *noisy.cameras.center[3], *noisy.points[5, :3] / noisy.points[5, 3]])
    covariances = compute_marginal_covariances(exact, FREE, priors, noise_px, image_ids=[3, 0], track_ids=[5])
    predicted = np.r_[
        covariances.get_lens_sigmas(LensParameter.FOCAL),
        np.sqrt(covariances.images[0].diagonal()[TRANSLATION]),
        np.sqrt(covariances.points[0].diagonal()),
    ]
    np.testing.assert_allclose(predicted, np.std(samples, axis=0), rtol=0.2)
    assert not covariances.images[1].any()
    assert not covariances.get_lens_sigmas(LensParameter.K2).any()


def test_a_sigma_without_observations_is_infinite(exact):
    exact.is_inlier[:] = False
    priors = Priors.from_intrinsics(exact.cameras, 1.0)
    assert compute_lens_posterior(exact, FREE, priors, 1.0, LensParameter.FOCAL) is None


def test_a_track_outside_the_problem_is_an_error(exact):
    exact.is_inlier[exact.observations.track_id == 5] = False
    with pytest.raises(ValueError, match=r"\[5\]"):
        compute_marginal_covariances(exact, FREE, Priors.from_intrinsics(exact.cameras, 1.0), 1.0, track_ids=[5])
