"""Repeats the camera stages without the focal length priors if those prevent a good solve."""

import logging
from dataclasses import replace

from ..common.diagnostics import Diagnostic, DiagnosticCode, Severity
from ..common.errors import UnsolvableError
from ..common.progress import ProgressTracker
from .job import SolveJob
from .matchmove import CameraSolve, solve_cameras

logger = logging.getLogger(__name__)

_GRADES = ("poor", "fair", "good")


def solve_cameras_with_focal_fallback(job: SolveJob, progress: ProgressTracker) -> CameraSolve:
    """The adjustment recovers from a prior that is wrong by a factor of 3, but not from an adapted lens's EXIF."""
    if job.constraints.is_focal_locked or not any(frame.focal_prior_px for frame in job.shot.frames):
        return solve_cameras(job, progress)
    try:
        camera_solve = solve_cameras(job, progress)
    except UnsolvableError:
        return _solve_without_focal_priors(job, progress)
    grade_report = camera_solve.grade_report
    has_mismatch = any(entry.code == DiagnosticCode.FOCAL_PRIOR_MISMATCH for entry in grade_report.diagnostics)
    # A weakly constrained lens fits the tracks, and would be weaker still without its prior.
    defect_codes = {entry.code for entry in grade_report.diagnostics if entry.severity == Severity.DEFECT}
    has_misfit = bool(defect_codes - {DiagnosticCode.WEAKLY_CONSTRAINED_PATH})
    # A far too long focal length is a local minimum of the adjustment, and so shows no mismatch.
    is_prior_suspect = grade_report.grade == "poor" or (has_misfit and has_mismatch)
    if not is_prior_suspect or camera_solve.has_stopped_early:
        return camera_solve
    try:
        return max(camera_solve, _solve_without_focal_priors(job, progress), key=_get_rank)
    except UnsolvableError:
        return camera_solve


def _solve_without_focal_priors(job: SolveJob, progress: ProgressTracker) -> CameraSolve:
    logger.info("Solving again without the focal length priors")
    frames = [replace(frame, focal_prior_px=None) for frame in job.shot.frames]
    camera_solve = solve_cameras(replace(job, shot=replace(job.shot, frames=frames)), progress)
    diagnostics = [*camera_solve.grade_report.diagnostics, Diagnostic(DiagnosticCode.FOCAL_PRIOR_IGNORED)]
    return replace(camera_solve, grade_report=replace(camera_solve.grade_report, diagnostics=diagnostics))


def _get_rank(camera_solve: CameraSolve) -> int:
    return _GRADES.index(camera_solve.grade_report.grade)
