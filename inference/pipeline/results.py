"""Assembles a `Result`, and its report, from the outputs of the stages."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..common.diagnostics import Diagnostic, DiagnosticCode, Severity
from ..common.progress import ProgressTracker
from ..evaluation.frame_errors import FrameErrors
from ..evaluation.grade import add_up_axis_criterion
from ..formats.records import CamerasRecord, Report, Result
from ..formats.result_directory import GENERATOR
from ..geometry.point_cloud import PointCloud
from ..media.shot import Shot
from ..reconstruction.estimate import EngineEstimate
from ..reconstruction.types import EngineType, FootageKind, FrameStatus, Grade, MotionType
from ..sfm.alignment.gravity import Z_UP_FROM_OPENCV, WorldAlignment
from .camera_records import build_cameras_record, build_solved_record
from .job import SolveJob
from .matchmove import CameraSolve
from .messages import format_diagnostic, format_grade

logger = logging.getLogger(__name__)

_UNVERIFIED_STATUS_CODES: dict[FrameStatus, DiagnosticCode] = {
    "doubtful": DiagnosticCode.DOUBTFUL_FRAMES,
    "network": DiagnosticCode.UNVERIFIED_NETWORK_FRAMES,
}


def build_result(
    job: SolveJob,
    camera_solve: CameraSolve,
    alignment: WorldAlignment,
    cloud: PointCloud,
    cloud_diagnostics: Sequence[Diagnostic],
    progress: ProgressTracker,
) -> Result:
    shot = camera_solve.tracking.slice_shot(job.shot)
    refinement = camera_solve.refinement
    grade_report = add_up_axis_criterion(camera_solve.grade_report, alignment.up_sigma_deg, job.options.evaluation)
    record = build_solved_record(shot, camera_solve, alignment.world_from_solve, job.options)
    diagnostics = [
        *job.shot.diagnostics,
        *_diagnose_cuts(job.shot, shot, camera_solve.tracking.cut_indices),
        *camera_solve.initialization_diagnostics,
        *(_diagnose_early_stop(job.shot, shot) if camera_solve.has_stopped_early else []),
        *_diagnose_unsolved_frames(shot, record),
        *_diagnose_unverified_frames(shot, record),
        *grade_report.diagnostics,
        *alignment.diagnostics,
        *cloud_diagnostics,
        alignment.scale_source,
    ]
    report = _build_report(
        job,
        camera_solve.estimate.engine,
        camera_solve.network_note,
        refinement.reconstruction.motion,
        record,
        cloud,
        progress,
    )
    report = replace(
        _add_diagnostics(report, grade_report.grade, diagnostics, job.shot),
        error_px=camera_solve.frame_errors.rms_error_px,
        scale_description=format_diagnostic(alignment.scale_source, {}),
        up_sigma_deg=None if alignment.up_sigma_deg is None else round(alignment.up_sigma_deg, 2),
        focal_interval_px=(record.frames[0].fl_x * np.exp(grade_report.focal_uncertainty.log_bounds)).tolist(),
        readout_ms=round(1000 * abs(refinement.shutter.readout_frames) / shot.fps, 2),
        weak_link_frame_indices=refinement.reconstruction.images.frame_index[grade_report.weak_link_image_ids].tolist(),
    )
    return Result(record, report, alignment.world_from_solve.transform_cloud(cloud))


def build_raw_result(
    job: SolveJob,
    shot: Shot,
    footage_kind: FootageKind,
    estimate: EngineEstimate,
    cloud: PointCloud,
    progress: ProgressTracker,
) -> Result:
    """`shot` is the part of `job.shot` that the network processed."""
    count = len(estimate.image_ids)
    unverified = FrameErrors(estimate.image_ids, ["network"] * count, np.full(count, np.nan), np.zeros(count, int))
    record = build_cameras_record(shot, footage_kind, Z_UP_FROM_OPENCV.transform_cameras(estimate.cameras), unverified)
    diagnostics = [
        Diagnostic(DiagnosticCode.RAW_RESULT),
        *job.shot.diagnostics,
        *_diagnose_early_stop(job.shot, shot),
        *_diagnose_unsolved_frames(shot, record),
    ]
    report = _build_report(job, estimate.engine, estimate.note, "free", record, cloud, progress)
    report = _add_diagnostics(report, "unchecked", diagnostics, job.shot)
    return Result(record, report, Z_UP_FROM_OPENCV.transform_cloud(cloud))


def _build_report(
    job: SolveJob,
    engine: EngineType,
    network_note: str,
    motion: MotionType,
    record: CamerasRecord,
    cloud: PointCloud,
    progress: ProgressTracker,
) -> Report:
    return Report(
        generator=GENERATOR,
        engine=engine,
        engine_reason=f"{job.engine.reason} {network_note}".strip(),
        motion=motion,
        error_px=None,
        solved_frame_count=len(record.frames),
        total_frame_count=len(job.shot),
        point_count=len(cloud),
        stage_durations_s={key: round(duration_s, 2) for key, duration_s in progress.stage_durations_s.items()},
    )


def _add_diagnostics(report: Report, grade: Grade, diagnostics: list[Diagnostic], whole_shot: Shot) -> Report:
    frame_number_by_index = {frame.frame_index: frame.frame_number for frame in whole_shot.frames}
    messages: dict[Severity, list[str]] = {severity: [] for severity in Severity}
    for diagnostic in diagnostics:
        message = format_diagnostic(diagnostic, frame_number_by_index)
        logger.info("Diagnostic %s (%s): %s", diagnostic.code, diagnostic.severity, message)
        messages[diagnostic.severity].append(message)
    return replace(
        report,
        grade=grade,
        grade_description=format_grade(grade, messages[Severity.DEFECT]),
        warnings=messages[Severity.WARNING],
        diagnostics=diagnostics,
    )


def _diagnose_cuts(whole_shot: Shot, solved_shot: Shot, cut_indices: Sequence[int]) -> Iterator[Diagnostic]:
    """`cut_indices` are indices into `whole_shot.frames`."""
    if cut_indices:
        yield Diagnostic(
            DiagnosticCode.FOOTAGE_CUT,
            frame_indices=tuple(whole_shot.frames[index].frame_index for index in cut_indices),
            values={
                "first_frame_number": solved_shot.frames[0].frame_number,
                "last_frame_number": solved_shot.frames[-1].frame_number,
            },
        )


def _diagnose_early_stop(whole_shot: Shot, solved_shot: Shot) -> Iterator[Diagnostic]:
    last_index = solved_shot.frames[-1].frame_index
    if skipped := tuple(frame.frame_index for frame in whole_shot.frames if frame.frame_index > last_index):
        yield Diagnostic(DiagnosticCode.STOPPED_EARLY, frame_indices=skipped)


def _diagnose_unsolved_frames(shot: Shot, record: CamerasRecord) -> Iterator[Diagnostic]:
    solved = {frame.frame_index for frame in record.frames}
    if unsolved := tuple(frame.frame_index for frame in shot.frames if frame.frame_index not in solved):
        yield Diagnostic(DiagnosticCode.UNSOLVED_FRAMES, frame_indices=unsolved, values={"frame_count": len(shot)})


def _diagnose_unverified_frames(shot: Shot, record: CamerasRecord) -> Iterator[Diagnostic]:
    for status, code in _UNVERIFIED_STATUS_CODES.items():
        if frame_indices := tuple(frame.frame_index for frame in record.frames if frame.status == status):
            yield Diagnostic(code, frame_indices=frame_indices, values={"frame_count": len(shot)})
