"""A whole solve: the camera stages, then depth, fusion and the alignment to the world."""

from collections.abc import Callable
from dataclasses import replace

from ..common.diagnostics import Diagnostic, DiagnosticCode, Severity
from ..common.errors import SetSolveError
from ..common.progress import ProgressCallback, ProgressTracker, Stage, ignore_progress
from ..features.stage import detect_footage_kind
from ..formats.records import Result
from ..geometry.point_cloud import PointCloud, subsample_cloud
from ..media.gps import convert_gps_to_enu
from ..media.shot import Shot
from ..mvs.fusion import fuse_depth_maps
from ..mvs.options import DepthOptions
from ..mvs.stage import compute_depth_views
from ..mvs.views import DepthView
from ..sfm.alignment.gps_fit import fit_gps_positions
from ..sfm.alignment.gravity import WorldAlignment, align_to_gravity
from ..sfm.alignment.previous_solve import align_to_previous_solve
from ..sfm.sparse_cloud import build_sparse_cloud, has_triangulated_depth
from .auto_masks import AutoMasks
from .focal_fallback import solve_cameras_with_focal_fallback
from .job import SolveJob
from .line_analysis import LineAnalysis, analyze_lines
from .matchmove import (
    INITIALIZATION_STAGE,
    REFINEMENT_STAGE,
    TRACKING_STAGE,
    CameraSolve,
    get_network_stage,
)
from .results import build_raw_result, build_result
from .user_masks import add_user_masks

DEPTH_STAGE = Stage("depth", "Measuring depth")
FUSION_STAGE = Stage("fuse", "Fusing the cloud")


def solve_shot(
    job: SolveJob, progress: ProgressTracker, on_cameras_solved: Callable[[Result], None] | None = None
) -> Result:
    """`on_cameras_solved` receives a result with the sparse cloud before the depth stage. Its alignment is final."""
    options = job.options
    _plan_stages(job, progress)
    camera_solve, line_analysis = analyze_lines(job, solve_cameras_with_focal_fallback(job, progress))
    reconstruction = camera_solve.refinement.reconstruction
    sparse_cloud = subsample_cloud(build_sparse_cloud(reconstruction, options.sparse_cloud), job.max_point_count)
    has_sparse_depth = has_triangulated_depth(reconstruction, options.sparse_cloud)
    sparse_diagnostics = [] if has_sparse_depth else [Diagnostic(DiagnosticCode.NO_TRIANGULATED_DEPTH)]

    auto_masks = AutoMasks(job, camera_solve.tracking, camera_solve.has_used_segmenter)

    def align(dense_cloud: PointCloud | None) -> WorldAlignment:
        return _align_to_world(job, camera_solve, line_analysis, sparse_cloud, has_sparse_depth, dense_cloud)

    alignment = None
    if on_cameras_solved and not job.cameras_only and (has_sparse_depth or camera_solve.estimate.depth_maps):
        alignment = align(None)
        # A textureless floor has no tracks, but a few depth maps show it.
        if not alignment.has_floor and len(preview_cloud := _compute_preview_cloud(job, camera_solve)):
            alignment = align(preview_cloud)
        on_cameras_solved(build_result(job, camera_solve, alignment, sparse_cloud, sparse_diagnostics, progress))

    dense_cloud = _compute_dense_cloud(job, camera_solve, auto_masks, progress)
    if len(dense_cloud):
        result = build_result(job, camera_solve, alignment or align(dense_cloud), dense_cloud, [], progress)
    else:
        if has_sparse_depth and not job.cameras_only:
            sparse_diagnostics = [Diagnostic(DiagnosticCode.NO_DENSE_DEPTH)]
        result = build_result(job, camera_solve, alignment or align(None), sparse_cloud, sparse_diagnostics, progress)
    return add_user_masks(replace(result, mask_pngs=auto_masks.mask_pngs), job.shot)


def solve_shot_raw(job: SolveJob, progress: ProgressTracker) -> Result:
    """The network's output for every frame, without tracking, validation, refinement or alignment."""
    shot, network = job.shot, job.engine.network
    if network is None:
        raise SetSolveError("--raw needs a network, but the engine is tracks. Choose the turbovggt or online3r engine.")
    progress.plan_stages({get_network_stage(network): 1})
    with progress.run_stage(get_network_stage(network)) as report_progress:
        estimate, cloud = network.reconstruct_raw(shot, not job.cameras_only, report_progress, job.live)
    if estimate.last_image_before_stop is not None:
        shot = shot.slice_frames(0, estimate.last_image_before_stop + 1)
    footage_kind = job.kind or detect_footage_kind(shot, job.options.tracking)
    return build_raw_result(job, shot, footage_kind, estimate, subsample_cloud(cloud, job.max_point_count), progress)


def _plan_stages(job: SolveJob, progress: ProgressTracker) -> None:
    network_costs = {get_network_stage(job.engine.network): 10} if job.engine.network else {}
    camera_costs = {TRACKING_STAGE: 3, **network_costs, INITIALIZATION_STAGE: 2, REFINEMENT_STAGE: 2}
    cloud_costs = {FUSION_STAGE: 0.1} if job.cameras_only else {DEPTH_STAGE: 8, FUSION_STAGE: 1.1}
    progress.plan_stages({**camera_costs, **cloud_costs})
    # A stage that comes from the cache is reported with 0 s.
    progress.stage_durations_s = {stage.key: 0.0 for stage in camera_costs}


def _compute_dense_cloud(
    job: SolveJob, camera_solve: CameraSolve, auto_masks: AutoMasks, progress: ProgressTracker
) -> PointCloud:
    """Empty if the job asks for cameras only, or if no depth can be measured."""
    views = []
    if not job.cameras_only:
        with progress.run_stage(DEPTH_STAGE) as report_progress:
            shot, report_depth_progress = auto_masks.prepare_depth_stage(report_progress)
            views = _compute_views(shot, camera_solve, report_depth_progress, job.options.depth)
    with progress.run_stage(FUSION_STAGE) as report_progress:
        return fuse_depth_maps(views, report_progress, job.max_point_count, job.options.fusion)


def _compute_preview_cloud(job: SolveJob, camera_solve: CameraSolve) -> PointCloud:
    depth_options = replace(job.options.depth, max_view_count=job.options.depth.min_view_count)
    views = _compute_views(camera_solve.tracking.slice_shot(job.shot), camera_solve, ignore_progress, depth_options)
    return fuse_depth_maps(views, ignore_progress, options=job.options.fusion)


def _compute_views(
    shot: Shot, camera_solve: CameraSolve, report_progress: ProgressCallback, options: DepthOptions
) -> list[DepthView]:
    return compute_depth_views(
        shot,
        camera_solve.refinement,
        camera_solve.estimate,
        camera_solve.frame_errors.reliable_image_ids,
        report_progress,
        options,
    )


def _align_to_world(
    job: SolveJob,
    camera_solve: CameraSolve,
    line_analysis: LineAnalysis,
    sparse_cloud: PointCloud,
    has_sparse_depth: bool,
    dense_cloud: PointCloud | None,
) -> WorldAlignment:
    """To the job's previous solve if it agrees with this one, and otherwise to gravity."""
    reconstruction = camera_solve.refinement.reconstruction
    image_ids = reconstruction.registered_image_ids
    cameras = reconstruction.cameras[image_ids]
    frames = camera_solve.tracking.slice_shot(job.shot).frames
    frame_indices = reconstruction.images.frame_index[image_ids]
    gps_positions_m = convert_gps_to_enu([frames[image_id].gps_position for image_id in image_ids.tolist()])
    gps_fit = fit_gps_positions(cameras.center, gps_positions_m, frame_indices, job.options.alignment)
    alignment = align_to_gravity(
        cameras,
        sparse_cloud if dense_cloud is None else dense_cloud,
        has_depth=has_sparse_depth or dense_cloud is not None,
        gps_from_solve=gps_fit.gps_from_solve,
        sparse_cloud=sparse_cloud if has_sparse_depth and dense_cloud is not None else None,
        vanishing_points=line_analysis.vanishing_points,
        log_focal_sigma=line_analysis.log_focal_sigma,
        options=job.options.alignment,
    )
    if not job.previous_poses:
        return replace(alignment, diagnostics=gps_fit.diagnostics)
    world_from_solve = align_to_previous_solve(
        alignment.world_from_solve, cameras, frame_indices, job.previous_poses, job.options.alignment
    )
    if world_from_solve is None:
        return replace(
            alignment, diagnostics=[*gps_fit.diagnostics, Diagnostic(DiagnosticCode.PREVIOUS_SOLVE_MISMATCH)]
        )
    return WorldAlignment(world_from_solve, Diagnostic(DiagnosticCode.SCALE_FROM_PREVIOUS_SOLVE, Severity.INFO))
