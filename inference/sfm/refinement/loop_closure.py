"""Loop closure by guided matching.

A track ends when its feature leaves the image, and the poses then drift. When the camera returns, the reconstruction
predicts the feature's pixel, and the tracker finds it again there. For a loop that the engine has detected, the
engine's cameras and depth maps make the prediction, which is then independent of the drift.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
from scipy import sparse

from ...common.arrays import FloatArray, IntArray, dot, norm, normalize, sample_evenly, split_into_batches
from ...common.parallel import map_in_threads
from ...features.frame_step import track_guided_points
from ...features.options import TrackingOptions
from ...features.tracking_image import TrackingImage
from ...geometry.cameras import Cameras
from ...media.shot import Shot
from ...optim.bundle_adjustment import bundle_adjust_in_place
from ...optim.parameters import FreeParameters
from ...optim.priors import Priors
from ...optim.robust_refinement import ANNEALING_LOSS_SCALES_PX, adjust_with_annealing_in_place
from ...reconstruction.estimate import EngineEstimate
from ...reconstruction.observations import Observations
from ...reconstruction.reconstruction import Reconstruction
from .options import RefinementOptions

logger = logging.getLogger(__name__)

_VERIFICATION_BATCH_SIZE = 16


@dataclass(frozen=True)
class _LoopCandidate:
    """The features of a source image that are predicted to be visible in a later, target image."""

    source_image_id: int
    target_image_id: int
    source_rows: IntArray  # (N,) observations
    predicted_pixels: FloatArray  # (N, 2) in the target image

    @property
    def feature_count(self) -> int:
        return len(self.source_rows)


@dataclass(frozen=True)
class _LoopMatches:
    """The new observations in a candidate's target image, rectified for the rolling shutter."""

    image_id: int
    track_ids: IntArray  # (N,)
    pixels: FloatArray  # (N, 2)
    skew_px: FloatArray  # (N, 2)
    min_inlier_count: float


def close_loops(
    reconstruction: Reconstruction,
    shot: Shot,
    estimate: EngineEstimate,
    free_parameters: FreeParameters,
    priors: Priors,
    compute_skew: Callable[[Observations], FloatArray],
    options: RefinementOptions,
) -> Reconstruction:
    """Returns a copy that is adjusted to the verified loop matches, or `reconstruction` itself if there are none."""
    max_image_count = min(options.max_loop_image_count, options.max_loop_pixel_count // int(shot.frame_sizes[0].prod()))
    covisibility = reconstruction.observations.compute_covisibility()
    pose_candidates = _find_pose_candidates(reconstruction, covisibility, max_image_count, options)
    engine_candidates = _find_engine_candidates(reconstruction, estimate, covisibility, max_image_count, options)
    # Two calls, since each list of candidates may need `max_image_count` images in memory.
    loops = _match_candidates(reconstruction, shot, pose_candidates, compute_skew, options)
    loops += _match_candidates(reconstruction, shot, engine_candidates, compute_skew, options)
    verified_loops = _verify_loops(reconstruction, loops, options) if loops else []
    logger.info(
        "Loop candidates: %d from the poses, %d from the engine; %d matched, %d verified with %d observations",
        len(pose_candidates),
        len(engine_candidates),
        len(loops),
        len(verified_loops),
        sum(len(loop.track_ids) for loop in verified_loops),
    )
    if not verified_loops:
        return reconstruction
    closed = _merge_loop_matches(reconstruction, verified_loops)
    adjust_with_annealing_in_place(closed, free_parameters, priors)
    return closed


def _find_pose_candidates(
    reconstruction: Reconstruction, covisibility: sparse.csr_array, max_image_count: int, options: RefinementOptions
) -> list[_LoopCandidate]:
    """Image pairs that share few tracks, although the current poses predict that they overlap."""
    image_ids = sample_evenly(reconstruction.registered_image_ids, max_image_count)
    cameras = {image_id: reconstruction.cameras[image_id] for image_id in image_ids.tolist()}
    rotation = reconstruction.cameras.rotation
    candidates = []
    for source_id in cameras:
        rows = reconstruction.get_inlier_rows(source_id)
        max_shared_count = options.max_loop_covisibility_ratio * len(rows)
        is_target = image_ids > source_id
        is_target &= covisibility[[source_id]].toarray()[0][image_ids] <= max_shared_count
        is_target &= rotation[image_ids, :, 2] @ rotation[source_id, :, 2] > options.min_loop_axis_cosine
        points = reconstruction.points[reconstruction.observations.track_id[rows]]
        source_center = reconstruction.cameras.center[source_id]
        predictions = [
            _predict_candidate(source_id, target_id, rows, points, source_center, cameras[target_id], options)
            for target_id in image_ids[is_target].tolist()
        ]
        selected: list[_LoopCandidate] = []
        for candidate in sorted(predictions, key=lambda candidate: -candidate.feature_count):
            if (
                candidate.feature_count < options.min_loop_match_count
                or len(selected) == options.max_loop_target_count_per_source
            ):
                break
            # A target that is covisible with a selected one would only repeat its constraint.
            shared_counts = (covisibility[candidate.target_image_id, other.target_image_id] for other in selected)
            if all(shared_count <= max_shared_count for shared_count in shared_counts):
                selected.append(candidate)
        candidates += selected
    return candidates


def _find_engine_candidates(
    reconstruction: Reconstruction,
    estimate: EngineEstimate,
    covisibility: sparse.csr_array,
    max_image_count: int,
    options: RefinementOptions,
) -> list[_LoopCandidate]:
    """Pairs of keyframes around the engine's loop pairs, whose own views may differ too much for patch tracking."""

    def get_nearby_indices(image_id: int) -> IntArray:
        indices = np.searchsorted(estimate.image_ids, image_id) + np.array(options.engine_loop_offsets)
        return indices[(indices >= 0) & (indices < len(estimate.image_ids))]

    candidates_by_pair: dict[tuple[int, int], _LoopCandidate] = {}
    for earlier_id, later_id in estimate.loop_pairs:
        max_shared_count = options.max_loop_covisibility_ratio * len(reconstruction.get_inlier_rows(earlier_id))
        if covisibility[earlier_id, later_id] > max_shared_count:
            continue
        predictions = [
            _predict_engine_candidate(reconstruction, estimate, source_index, target_index, options)
            for source_index, target_index in product(get_nearby_indices(earlier_id), get_nearby_indices(later_id))
            if source_index < target_index
            and covisibility[estimate.image_ids[source_index], estimate.image_ids[target_index]]
            < options.min_loop_match_count
        ]
        predictions.sort(key=lambda candidate: candidate.feature_count)
        best_by_target = {candidate.target_image_id: candidate for candidate in predictions}
        ranked = sorted(best_by_target.values(), key=lambda candidate: -candidate.feature_count)
        for candidate in ranked[: options.max_target_count_per_engine_loop]:
            if candidate.feature_count >= options.min_loop_match_count:
                candidates_by_pair[candidate.source_image_id, candidate.target_image_id] = candidate
    candidates = list(candidates_by_pair.values())
    return [candidates[index] for index in sample_evenly(np.arange(len(candidates)), max_image_count // 2)]


def _predict_engine_candidate(
    reconstruction: Reconstruction,
    estimate: EngineEstimate,
    source_index: int,
    target_index: int,
    options: RefinementOptions,
) -> _LoopCandidate:
    """Back-projects the source's inliers with the engine's depth. Both indices refer to `estimate.image_ids`."""
    source_id, target_id = estimate.image_ids[[source_index, target_index]].tolist()
    source_camera = estimate.cameras[source_index]
    rows = reconstruction.get_inlier_rows(source_id)
    pixels = reconstruction.observations.pixel[rows]
    depths = estimate.depth_maps[source_index].sample_depth(pixels, source_camera.intrinsics.size)[:, None]
    positions = source_camera.center + source_camera.compute_world_rays(pixels) * depths
    points = np.column_stack([positions, np.ones(len(rows))])
    return _predict_candidate(
        source_id, target_id, rows, points, source_camera.center, estimate.cameras[target_index], options
    )


def _predict_candidate(
    source_image_id: int,
    target_image_id: int,
    source_rows: IntArray,
    points: FloatArray,
    source_center: FloatArray,
    target_camera: Cameras,
    options: RefinementOptions,
) -> _LoopCandidate:
    """Projects the homogeneous `points` (N, 4) that the target sees from a similar direction and distance."""
    source_rays = points[:, :3] - points[:, 3:] * source_center
    target_rays = points[:, :3] - points[:, 3:] * target_camera.center
    cosines = dot(normalize(source_rays), normalize(target_rays))
    log_scale_changes = np.abs(np.log(norm(source_rays) / np.maximum(norm(target_rays), 1e-12)))
    is_similar = cosines > np.cos(np.radians(options.max_loop_viewing_angle_deg))
    is_similar &= log_scale_changes < np.log(options.max_loop_scale_ratio)
    camera_points = target_camera.transform_to_camera(points[is_similar])
    pixels = target_camera.intrinsics.project(camera_points)
    if len(camera_points) >= options.min_loop_match_count:
        is_visible = target_camera.intrinsics.is_visible(camera_points, pixels)
    else:
        is_visible = np.zeros(len(camera_points), bool)
    return _LoopCandidate(source_image_id, target_image_id, source_rows[is_similar][is_visible], pixels[is_visible])


def _match_candidates(
    reconstruction: Reconstruction,
    shot: Shot,
    candidates: list[_LoopCandidate],
    compute_skew: Callable[[Observations], FloatArray],
    options: RefinementOptions,
) -> list[_LoopMatches]:
    """Tracks each candidate's features into its target image, and drops the candidates with too few matches."""
    if not candidates:
        return []
    image_ids = np.unique([(candidate.source_image_id, candidate.target_image_id) for candidate in candidates])
    images = map_in_threads(partial(TrackingImage.from_image, options=options.tracking), shot.read_images(image_ids))
    images_by_id = dict(zip(image_ids.tolist(), images, strict=True))
    results = list(
        map_in_threads(
            lambda candidate: _track_candidate(reconstruction, candidate, images_by_id, options.tracking), candidates
        )
    )
    readout_frames = reconstruction.readout_frames
    loops = []
    for candidate, matches in zip(candidates, results, strict=True):
        min_match_count = max(options.min_loop_match_count, options.min_loop_match_ratio * candidate.feature_count)
        logger.debug(
            "Loop candidate from image %d to %d: %d of %d features matched (min %.1f)",
            candidate.source_image_id,
            candidate.target_image_id,
            len(matches),
            candidate.feature_count,
            min_match_count,
        )
        if len(matches) >= min_match_count:
            skew_px = compute_skew(matches) if readout_frames else np.zeros_like(matches.pixel)
            pixels = matches.pixel - readout_frames * skew_px
            loops.append(_LoopMatches(candidate.target_image_id, matches.track_id, pixels, skew_px, min_match_count))
    return loops


def _track_candidate(
    reconstruction: Reconstruction,
    candidate: _LoopCandidate,
    images_by_id: dict[int, TrackingImage],
    options: TrackingOptions,
) -> Observations:
    """The unrectified observations that guided tracking finds in the target image."""
    observations = reconstruction.observations
    rows = candidate.source_rows
    source_pixels = observations.pixel[rows]
    if reconstruction.shutter_displacement_px is not None:
        # The source image is not rectified.
        source_pixels = source_pixels + reconstruction.readout_frames * reconstruction.shutter_displacement_px[rows]
    pixels, is_found = track_guided_points(
        images_by_id[candidate.source_image_id],
        images_by_id[candidate.target_image_id],
        source_pixels,
        candidate.predicted_pixels,
        options,
    )
    image_ids = np.full(len(is_found), candidate.target_image_id)
    matches = Observations(
        image_ids, observations.track_id[rows], pixels, observations.image_count, observations.tracks
    )
    return matches.select(is_found)


def _verify_loops(
    reconstruction: Reconstruction, loops: list[_LoopMatches], options: RefinementOptions
) -> list[_LoopMatches]:
    """Geometric verification: refits each target's pose to its matches, and keeps the inliers if there are enough."""
    # Each loop is one image of a temporary reconstruction, so that a batch of poses is fitted at once.
    loop_indices = np.arange(len(loops))
    match_counts = [len(loop.track_ids) for loop in loops]
    observations = Observations(
        image_id=np.repeat(loop_indices, match_counts),
        track_id=np.concatenate([loop.track_ids for loop in loops]),
        pixel=np.concatenate([loop.pixels for loop in loops]),
        image_count=len(loops),
        tracks=reconstruction.tracks,
    )
    target_ids = np.array([loop.image_id for loop in loops])
    targets = Reconstruction.create_unregistered(
        observations, reconstruction.cameras[target_ids], reconstruction.images[target_ids]
    )
    targets.points = reconstruction.points.copy()
    targets.track_weights = reconstruction.track_weights
    targets.motion = reconstruction.motion
    targets.is_inlier[:] = True
    priors = Priors.from_intrinsics(targets.cameras, 1.0)
    pixel_scale = reconstruction.pixel_scale
    for batch in split_into_batches(loop_indices, _VERIFICATION_BATCH_SIZE):
        poses = FreeParameters(batch, points=False)
        for loss_scale_px in ANNEALING_LOSS_SCALES_PX:
            bundle_adjust_in_place(targets, poses, priors, loss_scale_px * pixel_scale, max_iterations=2)

    errors_px = targets.compute_reprojection_errors(np.arange(len(observations)))
    inlier_masks = np.split(errors_px < options.loop_inlier_threshold_px * pixel_scale, np.cumsum(match_counts)[:-1])
    verified_loops = []
    for loop, is_inlier in zip(loops, inlier_masks, strict=True):
        inlier_count = is_inlier.sum()
        logger.debug(
            "Loop into image %d: %d of %d matches are inliers (min %.1f)",
            loop.image_id,
            inlier_count,
            len(is_inlier),
            loop.min_inlier_count,
        )
        if inlier_count >= loop.min_inlier_count:
            verified_loops.append(
                replace(
                    loop,
                    track_ids=loop.track_ids[is_inlier],
                    pixels=loop.pixels[is_inlier],
                    skew_px=loop.skew_px[is_inlier],
                )
            )
    return verified_loops


def _merge_loop_matches(reconstruction: Reconstruction, loops: list[_LoopMatches]) -> Reconstruction:
    """A copy of `reconstruction` with the matches as additional inlier observations."""
    existing = reconstruction.observations
    image_ids = np.concatenate([existing.image_id, *(np.full(len(loop.track_ids), loop.image_id) for loop in loops)])
    track_ids = np.concatenate([existing.track_id, *(loop.track_ids for loop in loops)])
    pixels = np.concatenate([existing.pixel, *(loop.pixels for loop in loops)])
    is_inlier = np.concatenate([reconstruction.is_inlier, np.ones(len(image_ids) - len(existing), bool)])
    # Sorts by image. Of two observations of one track in one image, the first is kept.
    _, rows = np.unique(image_ids * np.int64(existing.track_count) + track_ids, return_index=True)
    skew_px = reconstruction.shutter_displacement_px
    if skew_px is not None:
        skew_px = np.concatenate([skew_px, *(loop.skew_px for loop in loops)])[rows]
    return replace(
        reconstruction.copy(),
        observations=replace(existing, image_id=image_ids[rows], track_id=track_ids[rows], pixel=pixels[rows]),
        is_inlier=is_inlier[rows],
        shutter_displacement_px=skew_px,
    )
