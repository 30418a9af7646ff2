"""Triangulation and outlier filtering on exact scenes."""

import numpy as np
import pytest

from setsolve.inference.optim.triangulation import triangulate_all_in_place
from support.bundles import create_exact_reconstruction, replace_track_fields

pytestmark = pytest.mark.parametrize("seed", range(3))


def test_triangulation_recovers_finite_and_infinite_points_and_rejects_an_outlier(seed):
    reconstruction = create_exact_reconstruction(seed)
    reconstruction.points[:] = [0, 0, 1, 0]
    reconstruction.observations.pixel[7] += 25
    triangulate_all_in_place(reconstruction, 2.0)
    assert np.flatnonzero(~reconstruction.is_inlier).tolist() == [7]
    assert reconstruction.compute_median_error_px() < 1e-6


def test_a_known_sigma_widens_the_inlier_threshold_of_its_track_only(seed):
    reconstruction = create_exact_reconstruction(seed)
    replace_track_fields(reconstruction, sigma_px=1.0 * (np.arange(len(reconstruction.tracks)) == 7))
    rows = reconstruction.observations.get_image_rows(3)[[7, 8]]
    reconstruction.observations.pixel[rows] += [0, 2]
    triangulate_all_in_place(reconstruction, 0.6)
    assert reconstruction.is_inlier[rows].tolist() == [True, False]
