"""Fits a solve's camera centres to the GPS positions of its photos, robustly against wrong and missing positions."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...common.arrays import BoolArray, FloatArray, IntArray, norm
from ...common.diagnostics import Diagnostic, DiagnosticCode
from ...geometry.similarity import Sim3, estimate_sim3_from_points
from .options import AlignmentOptions

logger = logging.getLogger(__name__)

_SAMPLE_COUNT = 100
_SAMPLE_SIZE = 3


@dataclass(frozen=True)
class GpsFit:
    gps_from_solve: Sim3 | None = None
    """None unless the positions determine scale and tilt: their extent in two axes far exceeds their noise."""
    diagnostics: Sequence[Diagnostic] = ()


def fit_gps_positions(
    centers: FloatArray, positions_m: FloatArray, frame_indices: IntArray, options: AlignmentOptions
) -> GpsFit:
    """`positions_m` (N, 3) holds each camera's east, north and up coordinates, or NaN if it has none."""
    is_inlier = np.isfinite(positions_m.sum(axis=1))
    if is_inlier.sum() < options.min_gps_position_count:
        return GpsFit()
    is_inlier[is_inlier] = _find_inliers(centers[is_inlier], positions_m[is_inlier], options)
    centers, positions_m = centers[is_inlier], positions_m[is_inlier]
    singular_values = np.linalg.svd(positions_m - positions_m.mean(axis=0), compute_uv=False)
    major_sigma_m, minor_sigma_m = singular_values[:2] / np.sqrt(len(positions_m))
    gps_from_solve = estimate_sim3_from_points(centers, positions_m)
    residual_m = float(np.sqrt(np.mean(norm(gps_from_solve.transform_points(centers) - positions_m) ** 2)))
    max_residual_m = options.max_gps_residual_ratio * minor_sigma_m
    logger.info(
        "GPS fit: %d of %d positions, extent %.1f m (min %.1f m), RMS residual %.2f m (max %.2f m)",
        len(positions_m),
        len(is_inlier),
        2 * major_sigma_m,
        options.min_gps_extent_m,
        residual_m,
        max_residual_m,
    )
    if 2 * major_sigma_m <= options.min_gps_extent_m:
        return GpsFit()
    if residual_m >= max_residual_m or len(positions_m) < options.min_gps_position_count:
        values = {"residual_m": residual_m, "width_m": 2 * float(minor_sigma_m)}
        return GpsFit(diagnostics=[Diagnostic(DiagnosticCode.GPS_REJECTED, values=values)])
    outliers = Diagnostic(DiagnosticCode.GPS_OUTLIERS, frame_indices=tuple(frame_indices[~is_inlier].tolist()))
    return GpsFit(gps_from_solve, [] if is_inlier.all() else [outliers])


def _find_inliers(centers: FloatArray, positions_m: FloatArray, options: AlignmentOptions) -> BoolArray:
    """Least median of squares (Rousseeuw 1984), which tolerates just under half of the positions being wrong."""

    def compute_residuals_m(rows: IntArray) -> FloatArray:
        return norm(estimate_sim3_from_points(centers[rows], positions_m[rows]).transform_points(centers) - positions_m)

    rng = np.random.default_rng(0)
    # A sample fits itself, so the median's rank is raised by half of its size.
    rank = (len(centers) + _SAMPLE_SIZE) // 2
    candidates = (compute_residuals_m(rng.permutation(len(centers))[:_SAMPLE_SIZE]) for _ in range(_SAMPLE_COUNT))
    residuals_m = min(candidates, key=lambda candidate: np.sort(candidate)[rank])
    residuals_m = compute_residuals_m(np.argsort(residuals_m)[: rank + 1])
    threshold_m = options.gps_threshold_to_median_ratio * np.sort(residuals_m)[rank]
    return residuals_m <= max(threshold_m, options.min_gps_inlier_threshold_m)
