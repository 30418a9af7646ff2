"""The camera stages of a solve: tracking, network prediction, initialisation, refinement and evaluation."""

import logging
from dataclasses import dataclass, replace

from ..common.diagnostics import Diagnostic
from ..common.errors import UnsolvableError
from ..common.progress import ProgressCallback, ProgressTracker, Stage
from ..common.stage_cache import StageCache
from ..engines.initializers import Initializer, NetworkInitializer, TracksInitializer
from ..engines.network_engine import NetworkEngine
from ..evaluation.frame_errors import FrameErrors, compute_frame_errors
from ..evaluation.grade import GradeReport, compute_grade
from ..features.stage import TrackingResult, track_shot
from ..reconstruction.estimate import EngineEstimate
from ..sfm.refinement.stage import RefinementResult, run_refinement
from .job import SolveJob
from .keyframe_initialization import initialize_keyframes

logger = logging.getLogger(__name__)

TRACKING_STAGE = Stage("tracks", "Tracking")
INITIALIZATION_STAGE = Stage("engine", "Solving cameras")
REFINEMENT_STAGE = Stage("refine", "Refining cameras")


@dataclass(frozen=True)
class CameraSolve:
    """Image IDs are indices into the frames of `tracking.slice_shot(job.shot)`."""

    tracking: TrackingResult
    estimate: EngineEstimate
    """The one that initialised the refinement."""
    refinement: RefinementResult
    frame_errors: FrameErrors
    grade_report: GradeReport
    initialization_diagnostics: tuple[Diagnostic, ...]
    network_note: str
    has_stopped_early: bool
    has_used_segmenter: bool


def get_network_stage(network: NetworkEngine) -> Stage:
    return Stage("network", f"Running {network.title}")


def solve_cameras(job: SolveJob, progress: ProgressTracker) -> CameraSolve:
    shot = job.shot
    cache_key = (
        "cameras",
        shot.cache_key,
        shot.mask_cache_key,
        [frame.focal_prior_px for frame in shot.frames],
        shot.pixel_aspect,
        job.constraints,
        job.kind,
        list(job.manual_tracks),
        job.engine.cache_key,
        job.options,
        job.segmenter and job.segmenter.cache_key,
    )
    return _get_engine_cache(job).get_or_compute(
        cache_key, lambda: _run_camera_stages(job, progress), should_store=lambda solve: not solve.has_stopped_early
    )


def _run_camera_stages(job: SolveJob, progress: ProgressTracker) -> CameraSolve:
    options = job.options
    with progress.run_stage(TRACKING_STAGE) as report_progress:
        tracking = track_shot(job.shot, job.kind, job.manual_tracks, job.cache, report_progress, options.tracking)

    initializer: Initializer = TracksInitializer(options.mapping)
    network_note, has_stopped_early = "", False
    if network := job.engine.network:
        with progress.run_stage(get_network_stage(network)) as report_progress:
            prediction = _run_network(job, network, tracking, report_progress)
        initializer = NetworkInitializer(prediction, options.initialization, options.mapping)
        network_note = prediction.note
        if prediction.last_image_before_stop is not None:
            tracking, has_stopped_early = tracking.truncate_after(prediction.last_image_before_stop), True
    job = replace(job, shot=tracking.slice_shot(job.shot))

    with progress.run_stage(INITIALIZATION_STAGE) as report_progress:
        initialization, tracking = initialize_keyframes(job, initializer, tracking, report_progress)
    if initialization is None:
        raise _create_unsolvable_error(job, 0)

    with progress.run_stage(REFINEMENT_STAGE) as report_progress:
        refinement = run_refinement(
            initialization, job.shot, tracking, report_progress, options.refinement, options.initialization
        )
        frame_errors = compute_frame_errors(refinement, options.evaluation)
        reliable_count = len(frame_errors.reliable_image_ids)
        min_reliable_count = max(options.min_reliable_frame_ratio * len(job.shot), 2)
        logger.info("Reliable frames: %d of %d (minimum %.1f)", reliable_count, len(job.shot), min_reliable_count)
        if reliable_count < min_reliable_count:
            raise _create_unsolvable_error(job, reliable_count)
        grade_report = compute_grade(
            refinement,
            frame_errors,
            job.shot,
            is_static_set_ambiguous=initialization.estimate.is_static_set_ambiguous,
            has_cut=bool(tracking.cut_indices),
            options=options.evaluation,
        )
    return CameraSolve(
        tracking=tracking,
        estimate=initialization.estimate,
        refinement=refinement,
        frame_errors=frame_errors,
        grade_report=grade_report,
        initialization_diagnostics=initialization.diagnostics,
        network_note=network_note,
        has_stopped_early=has_stopped_early,
        has_used_segmenter=initialization.has_used_segmenter,
    )


def _get_engine_cache(job: SolveJob) -> StageCache:
    """The output of a network without a cache key is not cached."""
    return StageCache() if job.engine.network and not job.engine.cache_key else job.cache


def _run_network(
    job: SolveJob, network: NetworkEngine, tracking: TrackingResult, report_progress: ProgressCallback
) -> EngineEstimate:
    shot, keyframe_ids = tracking.slice_shot(job.shot), tracking.keyframe_ids
    focal_priors_px = [frame.focal_prior_px for frame in shot.frames] if network.uses_focal_prior else None
    return _get_engine_cache(job).get_or_compute(
        (job.engine.cache_key, shot.cache_key, keyframe_ids.tolist(), shot.pixel_aspect, focal_priors_px),
        lambda: network.estimate_cameras(shot, keyframe_ids, report_progress, job.live),
        should_store=lambda estimate: estimate.last_image_before_stop is None,
    )


def _create_unsolvable_error(job: SolveJob, solved_frame_count: int) -> UnsolvableError:
    remedies = []
    if job.constraints.motion or job.constraints.is_focal_locked or job.shot.decode_masks:
        remedies.append("Check the motion, lens and mask options.")
    if not job.engine.network:
        remedies.append("Try the TurboVGGT engine, which handles textureless surfaces and wide baselines.")
    return UnsolvableError(
        f"The shot cannot be solved: only {solved_frame_count} of its {len(job.shot)} frames share enough static "
        f"features to be registered. {' '.join([*remedies, 'A shorter frame range may be solvable.'])}"
    )
