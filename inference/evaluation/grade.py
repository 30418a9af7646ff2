"""Grades a solve as good, fair or poor, with a diagnostic for each reason."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..common.arrays import IntArray
from ..common.diagnostics import Diagnostic, DiagnosticCode, Severity
from ..media.shot import Shot
from ..reconstruction.reconstruction import Reconstruction
from ..reconstruction.types import Grade
from ..sfm.mapping.zoom_detection import predict_zoom_cost_reduction
from ..sfm.refinement.stage import RefinementResult
from .focal_uncertainty import FocalUncertainty, estimate_focal_uncertainties
from .frame_errors import FrameErrors
from .metrics import compute_correlated_error_px, compute_coverage_ratio, find_weak_links, has_low_parallax
from .options import EvaluationOptions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GradeReport:
    grade: Grade
    diagnostics: list[Diagnostic]
    """A defect for each failed criterion, then warnings about unobservable parameters and corrections to the input."""
    weak_link_image_ids: IntArray
    """The later image of each weak link."""
    focal_uncertainty: FocalUncertainty
    """Of the first registered image."""


@dataclass(frozen=True)
class _QualityMetrics:
    tracked_frame_count: int
    frame_count: int
    error_px: float
    """The RMS validation error. 0 if no frame has inliers."""
    max_good_error_px: float
    correlated_error_px: float
    weak_links: IntArray  # (N, 2) image IDs
    coverage_ratio: float
    inlier_ratio: float
    is_static_set_ambiguous: bool
    has_low_parallax: bool
    log_focal_error: float
    """Of the best-constrained camera."""


def compute_grade(
    refinement: RefinementResult,
    frame_errors: FrameErrors,
    shot: Shot,
    is_static_set_ambiguous: bool,
    has_cut: bool,
    options: EvaluationOptions,
) -> GradeReport:
    """A solve is good if it meets every criterion, poor if it exceeds a limit for "fair", and otherwise fair.

    `is_static_set_ambiguous`: a large part of the image moves against the solve, and could as well be the set.
    `has_cut`: `shot` is the part of the footage on one side of a cut.
    """
    reconstruction, keyframes = refinement.reconstruction, refinement.keyframe_reconstruction
    focal_uncertainties = estimate_focal_uncertainties(keyframes, refinement.priors, options)
    metrics = _QualityMetrics(
        tracked_frame_count=frame_errors.status.count("tracked"),
        frame_count=len(shot),
        error_px=frame_errors.rms_error_px or 0.0,
        max_good_error_px=min(
            options.max_good_error_px * reconstruction.pixel_scale,
            options.max_good_error_ratio * float(shot.frame_sizes.max()),
        ),
        correlated_error_px=compute_correlated_error_px(reconstruction, options),
        weak_links=find_weak_links(keyframes, options),
        coverage_ratio=compute_coverage_ratio(reconstruction, options),
        inlier_ratio=keyframes.compute_inlier_ratio(),
        # No camera follows an object so exactly that it stands still in the image.
        is_static_set_ambiguous=is_static_set_ambiguous and keyframes.motion != "locked",
        has_low_parallax=has_low_parallax(keyframes, options),
        log_focal_error=min(uncertainty.max_log_error for uncertainty in focal_uncertainties),
    )
    defects = [Diagnostic(DiagnosticCode.PARTIAL_SHOT, Severity.DEFECT)] if has_cut else []
    defects += _check_criteria(metrics, reconstruction, options)
    if _has_suppressed_zoom(refinement, options):
        defects.append(Diagnostic(DiagnosticCode.ZOOM_NOT_MODELED, Severity.DEFECT))
    grade: Grade = "poor" if _is_poor(metrics, defects, options) else "fair" if defects else "good"
    logger.info("Grade: %s, with %d failed criteria, from %s", grade, len(defects), metrics)
    diagnostics = [
        *defects,
        *_find_motion_warnings(refinement, metrics, options),
        *_find_lens_warnings(keyframes, shot, metrics.log_focal_error > options.max_good_log_focal_error, options),
        *_find_rejected_manual_tracks(reconstruction, options),
    ]
    return GradeReport(grade, diagnostics, metrics.weak_links[:, 1], focal_uncertainties[0])


def add_up_axis_criterion(report: GradeReport, up_sigma_deg: float | None, options: EvaluationOptions) -> GradeReport:
    """The last criterion, since the alignment follows the camera stages."""
    if up_sigma_deg is None or up_sigma_deg <= options.max_good_up_sigma_deg:
        return report
    defect = Diagnostic(DiagnosticCode.UP_AXIS_UNCERTAIN, Severity.DEFECT, values={"sigma_deg": up_sigma_deg})
    return replace(
        report, grade="poor" if report.grade == "poor" else "fair", diagnostics=[*report.diagnostics, defect]
    )


def _check_criteria(
    metrics: _QualityMetrics, reconstruction: Reconstruction, options: EvaluationOptions
) -> Iterator[Diagnostic]:
    """Yields one diagnostic for each criterion of the grade "good" that the solve fails."""

    def create_defect(code: DiagnosticCode, **values: float) -> Diagnostic:
        return Diagnostic(code, Severity.DEFECT, values=values)

    if metrics.tracked_frame_count < metrics.frame_count:
        yield create_defect(
            DiagnosticCode.UNTRACKED_FRAMES,
            tracked_frame_count=metrics.tracked_frame_count,
            frame_count=metrics.frame_count,
        )
    if metrics.error_px > metrics.max_good_error_px:
        yield create_defect(DiagnosticCode.HIGH_VALIDATION_ERROR, error_px=metrics.error_px)
    max_correlated_px = options.max_good_correlated_error_px * reconstruction.pixel_scale
    relative_limit_px = max(options.max_good_correlated_error_ratio * metrics.error_px, max_correlated_px / 2)
    if metrics.correlated_error_px > min(max_correlated_px, relative_limit_px):
        yield create_defect(DiagnosticCode.CORRELATED_ERROR, error_px=metrics.correlated_error_px)
    if len(metrics.weak_links):
        frame_indices = reconstruction.images.frame_index[metrics.weak_links.ravel()]
        yield Diagnostic(DiagnosticCode.WEAK_LINKS, Severity.DEFECT, frame_indices=tuple(frame_indices.tolist()))
    if metrics.error_px and metrics.coverage_ratio < options.min_good_coverage_ratio:
        yield create_defect(DiagnosticCode.LOW_COVERAGE, coverage_ratio=metrics.coverage_ratio)
    if metrics.is_static_set_ambiguous or (metrics.error_px and metrics.inlier_ratio < options.min_good_inlier_ratio):
        yield create_defect(DiagnosticCode.LARGE_MOVING_REGION, inlier_ratio=metrics.inlier_ratio)
    # With parallax, the focal length also determines the shape of the set and of the path.
    has_parallax = reconstruction.motion == "free" and not metrics.has_low_parallax
    if has_parallax and metrics.log_focal_error > options.max_good_log_focal_error:
        yield create_defect(DiagnosticCode.WEAKLY_CONSTRAINED_PATH)


def _has_suppressed_zoom(refinement: RefinementResult, options: EvaluationOptions) -> bool:
    """A dolly absorbs most of a zoom, so the errors stay small while the path is wrong."""
    keyframes, priors = refinement.keyframe_reconstruction, refinement.priors
    if priors.constraints.allows_zoom or keyframes.motion != "free":
        return False
    return predict_zoom_cost_reduction(keyframes, priors) > options.max_good_zoom_cost_reduction_ratio


def _is_poor(metrics: _QualityMetrics, defects: list[Diagnostic], options: EvaluationOptions) -> bool:
    # Untracked frames accompany most other defects, and have their own limit.
    defect_count = sum(defect.code != DiagnosticCode.UNTRACKED_FRAMES for defect in defects)
    return (
        defect_count > options.max_fair_defect_count
        or 1 - metrics.tracked_frame_count / metrics.frame_count > options.max_fair_untracked_ratio
        or metrics.error_px > options.max_fair_error_factor * metrics.max_good_error_px
        # The solve then probably follows a moving object.
        or (metrics.is_static_set_ambiguous and metrics.coverage_ratio < options.min_good_coverage_ratio)
    )


def _find_motion_warnings(
    refinement: RefinementResult, metrics: _QualityMetrics, options: EvaluationOptions
) -> Iterator[Diagnostic]:
    skew_px = refinement.shutter_skew_rms_px
    if skew_px > options.min_reported_skew_px * refinement.reconstruction.pixel_scale:
        yield Diagnostic(DiagnosticCode.ROLLING_SHUTTER_SKEW, values={"skew_px": skew_px})
    if metrics.has_low_parallax:
        yield Diagnostic(DiagnosticCode.LOW_PARALLAX)


def _find_lens_warnings(
    keyframes: Reconstruction, shot: Shot, is_focal_uncertain: bool, options: EvaluationOptions
) -> Iterator[Diagnostic]:
    if keyframes.motion == "locked":
        if not shot.frames[0].focal_prior_px:
            yield Diagnostic(DiagnosticCode.FOCAL_UNOBSERVABLE)
    elif is_focal_uncertain:
        yield Diagnostic(DiagnosticCode.FOCAL_UNCERTAIN)
    first_image_id = keyframes.registered_image_ids[0]
    focal_px = keyframes.cameras.intrinsics.focal_px[first_image_id]
    focal_prior_px = shot.frames[first_image_id].focal_prior_px
    if focal_prior_px and not keyframes.has_zoom:
        deviation_ratio = focal_px[0] / focal_prior_px - 1
        if abs(deviation_ratio) > options.max_focal_deviation_ratio:
            yield Diagnostic(DiagnosticCode.FOCAL_PRIOR_MISMATCH, values={"deviation_ratio": float(deviation_ratio)})
    aspect = focal_px[1] / focal_px[0]
    if not np.isclose(aspect, shot.pixel_aspect):
        yield Diagnostic(DiagnosticCode.PIXEL_ASPECT_ESTIMATED, values={"pixel_aspect": float(aspect)})
    if keyframes.has_principal_point_drift:
        yield Diagnostic(DiagnosticCode.STABILIZED_FOOTAGE)


def _find_rejected_manual_tracks(reconstruction: Reconstruction, options: EvaluationOptions) -> Iterator[Diagnostic]:
    rejected_names = []
    for track_id in reconstruction.tracks.manual_track_ids.tolist():
        rows = reconstruction.get_registered_rows(np.array([track_id]))
        if len(rows) >= 2 and reconstruction.is_inlier[rows].mean() < options.min_manual_track_inlier_ratio:
            rejected_names.append(reconstruction.tracks.names[track_id])
    if rejected_names:
        yield Diagnostic(DiagnosticCode.MANUAL_TRACKS_REJECTED, track_names=tuple(rejected_names))
