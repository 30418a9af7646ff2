"""Vanishing points of a solved shot, and the focal length that they give a locked camera."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..common.arrays import sample_evenly
from ..common.diagnostics import Diagnostic, DiagnosticCode
from ..evaluation.focal_uncertainty import FocalUncertainty
from ..features.line_segments import detect_line_segments
from ..geometry.sampling import downscale_image, get_image_size
from ..sfm.alignment.vanishing_focal import estimate_focal_scale, rescale_locked_reconstruction
from ..sfm.alignment.vanishing_points import VanishingPoint, find_vanishing_points, rescale_vanishing_points
from .job import SolveJob
from .matchmove import CameraSolve


@dataclass(frozen=True)
class LineAnalysis:
    vanishing_points: Sequence[VanishingPoint]
    log_focal_sigma: float = 0.0
    """The uncertainty of the focal length with which they were unprojected; 0 for a free camera."""


def analyze_lines(job: SolveJob, camera_solve: CameraSolve) -> tuple[CameraSolve, LineAnalysis]:
    """Also returns `camera_solve`, with a new focal length if it had a default and the lines determine one."""
    points = _detect_vanishing_points(job, camera_solve)
    reconstruction = camera_solve.refinement.reconstruction
    log_focal_sigma = camera_solve.grade_report.focal_uncertainty.log_sigma
    codes = {diagnostic.code for diagnostic in camera_solve.grade_report.diagnostics}
    if DiagnosticCode.FOCAL_UNOBSERVABLE not in codes or job.constraints.is_focal_locked:
        return camera_solve, LineAnalysis(points, 0.0 if reconstruction.motion == "free" else log_focal_sigma)

    rotation = reconstruction.cameras.rotation[reconstruction.registered_image_ids[0]]
    estimate = estimate_focal_scale(points, rotation, job.options.alignment)
    if estimate is None or not reconstruction.cameras.intrinsics.is_pinhole:
        return camera_solve, LineAnalysis(points, log_focal_sigma)
    refinement = replace(
        camera_solve.refinement,
        reconstruction=rescale_locked_reconstruction(reconstruction, estimate.scale),
        keyframe_reconstruction=rescale_locked_reconstruction(
            camera_solve.refinement.keyframe_reconstruction, estimate.scale
        ),
    )
    replacement = Diagnostic(DiagnosticCode.FOCAL_FROM_VANISHING_POINTS, values={"sigma_ratio": estimate.log_sigma})
    diagnostics = [
        replacement if diagnostic.code == DiagnosticCode.FOCAL_UNOBSERVABLE else diagnostic
        for diagnostic in camera_solve.grade_report.diagnostics
    ]
    grade_report = replace(
        camera_solve.grade_report, diagnostics=diagnostics, focal_uncertainty=FocalUncertainty(estimate.log_sigma)
    )
    analysis = LineAnalysis(rescale_vanishing_points(points, rotation, estimate.scale), estimate.log_sigma)
    return replace(camera_solve, refinement=refinement, grade_report=grade_report), analysis


def _detect_vanishing_points(job: SolveJob, camera_solve: CameraSolve) -> list[VanishingPoint]:
    options = job.options.alignment
    shot = camera_solve.tracking.slice_shot(job.shot)
    image_ids = camera_solve.frame_errors.reliable_image_ids
    if shot.is_movie:
        max_frame_span = options.max_decoded_pixel_count / np.prod(shot.frames[0].size)
        image_ids = image_ids[image_ids <= image_ids[0] + max_frame_span]
    image_ids = sample_evenly(image_ids, options.line_image_count)
    segments = []
    for image_id, image, mask in zip(image_ids, shot.read_images(image_ids), shot.read_masks(image_ids), strict=True):
        # A rolling shutter shears the vertical lines of a pan, which would read as roll.
        small_image = camera_solve.refinement.rectify_image(
            image_id, downscale_image(image, options.max_line_image_pixel_count)
        )
        endpoints = detect_line_segments(small_image, mask, options.min_segment_length_ratio)
        segments.append(endpoints * get_image_size(image) / get_image_size(small_image))
    return find_vanishing_points(camera_solve.refinement.reconstruction.cameras[image_ids], segments, options)
