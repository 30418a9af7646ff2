"""The fit of a solve to GPS positions, some of which are wrong or missing."""

import numpy as np
import pytest

from setsolve.inference.common.diagnostics import DiagnosticCode
from setsolve.inference.media.gps import convert_gps_to_enu
from setsolve.inference.sfm.alignment.gps_fit import fit_gps_positions
from setsolve.inference.sfm.alignment.options import AlignmentOptions

TRUE_POSITIONS_M = np.array([[30.0 * east, 25.0 * north, 0] for east, north in np.ndindex(6, 3)])
TRUE_SCALE = 50


def fit_positions(positions_m):
    return fit_gps_positions(TRUE_POSITIONS_M / TRUE_SCALE, positions_m, np.arange(18), AlignmentOptions())


def add_noise(sigma_m):
    return TRUE_POSITIONS_M + np.random.default_rng(0).normal(0, sigma_m, TRUE_POSITIONS_M.shape)


@pytest.mark.parametrize("outlier_indices", [(), (0, 7), (0, 1, 2, 3, 9, 10, 17)])
@pytest.mark.parametrize("wrong_position_m", [[np.nan] * 3, [4e6, -5e6, 0], [60, 25, 40]])
def test_wrong_and_missing_positions_are_named_and_do_not_change_scale_or_up(outlier_indices, wrong_position_m):
    positions_m = add_noise(0.7)
    positions_m[list(outlier_indices)] = wrong_position_m
    gps_fit = fit_positions(positions_m)
    assert gps_fit.gps_from_solve.scale == pytest.approx(TRUE_SCALE, rel=0.01)
    assert gps_fit.gps_from_solve.rotation[2, 2] > np.cos(np.radians(1))
    expected = [(DiagnosticCode.GPS_OUTLIERS, outlier_indices)] if outlier_indices else []
    assert [(entry.code, entry.frame_indices) for entry in gps_fit.diagnostics] == expected


def test_noisy_positions_are_rejected_with_a_warning():
    gps_fit = fit_positions(add_noise(10))
    assert gps_fit.gps_from_solve is None
    assert [entry.code for entry in gps_fit.diagnostics] == [DiagnosticCode.GPS_REJECTED]


@pytest.mark.parametrize("position", [None, (48.0, 11.0, 500.0)])
def test_absent_or_constant_positions_give_no_fit_and_no_warning(position):
    gps_fit = fit_positions(convert_gps_to_enu([position] * 18))
    assert (gps_fit.gps_from_solve, gps_fit.diagnostics) == (None, ())


def test_a_wrong_first_position_does_not_distort_the_projection():
    positions_m = convert_gps_to_enu([(1.0, 1.0, 0.0), (60.0, 11.0, 0.0), (60.0, 11.001, 0.0)])
    np.testing.assert_allclose(positions_m[2] - positions_m[1], [55.6, 0, 0], atol=0.1)
