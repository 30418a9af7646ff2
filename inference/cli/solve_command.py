"""The solve command: builds a SolveJob from the arguments, and validates every input before the solve starts."""

import hashlib
import logging
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from ..common.arrays import FloatArray
from ..common.atomic_write import remove_staging_directories
from ..common.data_directory import get_cache_directory, get_data_directory
from ..common.errors import SetSolveError, UnreadableImageError
from ..common.progress import ProgressTracker
from ..common.stage_cache import StageCache
from ..engines.live_preview import LivePreview
from ..engines.selection import EngineRequest, select_engine
from ..formats.records import Report, Result
from ..formats.result_directory import CAMERAS_FILE_NAME, check_result_directory, has_finished_job, write_result
from ..formats.solve_inputs import read_manual_tracks, read_poses
from ..media.change_detection import FileChangeDetector
from ..media.loader import open_shot
from ..media.masks import attach_alpha_mask, attach_mask
from ..media.shot import FrameRange, Shot
from ..media.stills import remove_undecodable_frames
from ..pipeline.job import SolveJob
from ..reconstruction.constraints import CameraConstraints
from ..segmentation.selection import select_segmenter
from .arguments import format_solve_options
from .parent_watchdog import stop_requested

logger = logging.getLogger(__name__)

_MIN_STALE_STAGING_AGE_S = 600  # A newer staging directory may belong to a concurrent solve.


def solve_and_write_result(arguments: Namespace, progress: ProgressTracker) -> Report | None:
    """Returns None if --skip-finished found a result with the same job hash."""
    shot = _load_shot(arguments)
    change_detector = FileChangeDetector([*(frame.path for frame in shot.frames), *shot.mask_paths])
    constraints = _build_constraints(arguments, shot)
    manual_tracks = read_manual_tracks(arguments.tracks) if arguments.tracks else []
    previous_poses = read_poses(arguments.align_to) if arguments.align_to else {}
    for directory in filter(None, (arguments.output, arguments.cameras_first)):
        check_result_directory(directory)
    job_hash = _compute_job_hash(arguments, shot, previous_poses)
    logger.info(
        "Job %s: %d frames, %d manual tracks, %d previous poses, %s",
        job_hash,
        len(shot),
        len(manual_tracks),
        len(previous_poses),
        constraints,
    )
    if arguments.skip_finished and has_finished_job(arguments.output, job_hash):
        return None
    cache = StageCache(None if arguments.no_cache else get_cache_directory(get_data_directory()))
    job = SolveJob(
        shot,
        select_engine(_build_engine_request(arguments), requires_network=arguments.raw),
        kind=None if arguments.kind == "auto" else arguments.kind,
        cameras_only=arguments.cameras_only,
        live=LivePreview(arguments.live, stop_requested),
        constraints=constraints,
        manual_tracks=manual_tracks,
        previous_poses=previous_poses,
        max_point_count=arguments.points,
        cache=cache,
        segmenter=select_segmenter(arguments.auto_mask, arguments.device, arguments.precision, cache),
    )
    try:
        result = _run_job(job, arguments, progress, change_detector)
    except Exception:
        change_detector.check_unchanged()  # It would be the cause of the failure.
        raise
    change_detector.check_unchanged()
    remove_staging_directories(arguments.output, older_than_s=_MIN_STALE_STAGING_AGE_S)
    report = replace(
        result.report,
        job_hash=job_hash,
        movie_size_bytes=shot.source_path.stat().st_size if shot.is_movie else None,
        solve_options=format_solve_options(arguments),
    )
    write_result(arguments.output, replace(result, report=report))
    return result.report


def _run_job(
    job: SolveJob, arguments: Namespace, progress: ProgressTracker, change_detector: FileChangeDetector
) -> Result:
    from ..pipeline.solve import solve_shot, solve_shot_raw  # Deferred, so that invalid input fails fast.

    def write_early_result(result: Result) -> None:
        change_detector.check_unchanged()
        write_result(arguments.cameras_first, result)

    on_cameras_solved = write_early_result if arguments.cameras_first else None
    solve = solve_shot_raw if arguments.raw else partial(solve_shot, on_cameras_solved=on_cameras_solved)
    try:
        return solve(job, progress)
    except UnreadableImageError:
        # Decoding every image in advance would slow down each solve of intact footage.
        decodable_shot = remove_undecodable_frames(job.shot)
        if len(decodable_shot) == len(job.shot):  # The image is a mask.
            raise
    return solve(replace(job, shot=decodable_shot), progress)


def _compute_job_hash(arguments: Namespace, shot: Shot, previous_poses: Mapping[int, FloatArray]) -> str:
    """Hashes the solve options, the poses of --align-to, and each input file's name, size and modification time.

    The footage's directory is excluded, because render farm workers mount it at different paths.
    """
    paths = [*(frame.path for frame in shot.frames), *shot.mask_paths]
    paths += [path for path in (arguments.tracks, arguments.weights, arguments.adapter) if path and path.exists()]
    fingerprints = [(path.name, path.stat().st_size, int(path.stat().st_mtime)) for path in dict.fromkeys(paths)]
    options = [option for option in format_solve_options(arguments) if option != "--no-cache"]
    # A result that is aligned to the one that it replaces changes these poses itself.
    if previous_poses and not _is_aligned_to_output(arguments):
        options.append(repr([(index, pose.tolist()) for index, pose in previous_poses.items()]))
    return hashlib.sha256(repr((fingerprints, options)).encode()).hexdigest()[:16]


def _is_aligned_to_output(arguments: Namespace) -> bool:
    return arguments.align_to.resolve() in (arguments.output.resolve(), arguments.output.resolve() / CAMERAS_FILE_NAME)


def _load_shot(arguments: Namespace) -> Shot:
    shot = open_shot(arguments.input, FrameRange(arguments.start, arguments.end), as_photos=arguments.kind == "photos")
    if arguments.pixel_aspect:
        shot = replace(shot, pixel_aspect=arguments.pixel_aspect)
    if arguments.focal_length:
        shot = shot.override_lens(arguments.focal_length, arguments.sensor_width)
    if arguments.mask:
        return attach_mask(shot, arguments.mask, arguments.invert_mask)
    if arguments.alpha_mask:
        return attach_alpha_mask(shot, arguments.invert_mask)
    return shot


def _build_engine_request(arguments: Namespace) -> EngineRequest:
    return EngineRequest(
        engine=arguments.engine,
        weights=arguments.weights,
        device=arguments.device,
        precision=arguments.precision,
        attention=arguments.attention,
        adapter=arguments.adapter,
        learning=arguments.learning,
    )


def _build_constraints(arguments: Namespace, shot: Shot) -> CameraConstraints:
    if arguments.lock_focal and not all(frame.focal_prior_px for frame in shot.frames):
        raise SetSolveError(
            f"--lock-focal needs a focal length, but the EXIF metadata of {arguments.input.name} has none. "
            "Set the focal length."
        )
    if arguments.lens == "zoom" and arguments.lock_focal:
        raise SetSolveError(
            "--lens zoom conflicts with --lock-focal. Unlock the focal length, or set the lens to fixed."
        )
    if arguments.lens == "zoom" and arguments.motion == "locked":
        raise SetSolveError(
            "--lens zoom conflicts with --motion locked. Set the motion to tripod, or set the lens to fixed."
        )
    return CameraConstraints(
        motion=None if arguments.motion == "auto" else arguments.motion,
        has_zoom=None if arguments.lens == "auto" else arguments.lens == "zoom",
        has_rolling_shutter=None if arguments.shutter == "auto" else arguments.shutter == "rolling",
        is_focal_locked=arguments.lock_focal,
        is_aspect_locked=bool(arguments.pixel_aspect) or shot.pixel_aspect != 1,
    )
