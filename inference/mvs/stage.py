"""The depth stage: network depth aligned to the reconstruction, or multi-view stereo if the engine gave no depth."""

import logging
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from ..common.arrays import ByteArray, FloatArray, IntArray, norm
from ..common.parallel import map_in_threads
from ..common.progress import ProgressCallback, iterate_with_progress
from ..geometry.sampling import downscale_image, get_image_size
from ..media.shot import Shot
from ..reconstruction.estimate import DepthMap, EngineEstimate, compute_median_depth
from ..reconstruction.observations import Observations
from ..reconstruction.reconstruction import Reconstruction
from .depth_alignment import align_depth_to_tracks
from .network_depth import compute_reference_odds, remove_unreliable_depth
from .options import DepthOptions
from .static_mask import compute_static_mask
from .stereo import compute_stereo_depth
from .stereo_image import StereoImage
from .views import DepthView, select_reference_views, select_source_views

logger = logging.getLogger(__name__)

_AnchorRowGetter = Callable[[int], IntArray]
"""Maps an image ID to the rows of its inlier observations of anchor tracks: those that constrain its depth map."""


class SparseSolution(Protocol):
    """What dense reconstruction needs from structure from motion."""

    @property
    def reconstruction(self) -> Reconstruction: ...
    @property
    def dynamic_observations(self) -> Observations: ...

    def rectify_image(self, image_id: int, image: NDArray[Any], /) -> NDArray[Any]:
        """The image as a global shutter would have exposed it."""


class _StereoProblem(NamedTuple):
    reference_id: int
    reference_color: ByteArray
    gray_images: dict[int, ByteArray]
    """By image ID: the reference image, then its source images."""


def compute_depth_views(
    shot: Shot,
    solution: SparseSolution,
    estimate: EngineEstimate,
    trusted_image_ids: IntArray,
    report_progress: ProgressCallback,
    options: DepthOptions,
) -> list[DepthView]:
    """Depth maps of the static scene. `trusted_image_ids` are the images whose poses are accurate enough to use."""
    reconstruction = solution.reconstruction
    if estimate.depth_maps and reconstruction.motion != "free":
        # Without translation no track is triangulated, but network depth can still be made consistent along each.
        is_anchor_track = np.ones(reconstruction.observations.track_count, bool)
    else:
        is_anchor_track = reconstruction.is_well_triangulated()

    def get_anchor_rows(image_id: int) -> IntArray:
        rows = reconstruction.get_inlier_rows(image_id)
        return rows[is_anchor_track[reconstruction.observations.track_id[rows]]]

    if estimate.depth_maps:
        candidate_ids = np.intersect1d(estimate.image_ids, trusted_image_ids)
        logger.info(
            "Depth source: network; %d of its %d depth maps have a trusted pose",
            len(candidate_ids),
            len(estimate.depth_maps),
        )
        views = _compute_network_views(
            shot, solution, estimate, candidate_ids, get_anchor_rows, report_progress, options
        )
    else:
        anchor_counts = np.array([len(get_anchor_rows(image_id)) for image_id in trusted_image_ids.tolist()])
        candidate_ids = trusted_image_ids[anchor_counts >= options.min_anchor_track_count]
        logger.info(
            "Depth source: stereo; %d of %d trusted images have at least %d well-triangulated tracks",
            len(candidate_ids),
            len(trusted_image_ids),
            options.min_anchor_track_count,
        )
        views = _compute_stereo_views(shot, solution, candidate_ids, get_anchor_rows, report_progress, options)
    for (image_id, view), user_mask in zip(views.items(), shot.read_masks(list(views)), strict=True):
        size = get_image_size(view.color)
        is_static = compute_static_mask(
            reconstruction, solution.dynamic_observations, image_id, user_mask, size, options
        )
        view.depth_map.depth[~is_static] = 0
    return list(views.values())


def _compute_network_views(
    shot: Shot,
    solution: SparseSolution,
    estimate: EngineEstimate,
    candidate_ids: IntArray,
    get_anchor_rows: _AnchorRowGetter,
    report_progress: ProgressCallback,
    options: DepthOptions,
) -> dict[int, DepthView]:
    if not len(candidate_ids):
        return {}
    reconstruction = solution.reconstruction
    observations, plate_sizes = reconstruction.observations, reconstruction.cameras.intrinsics.size

    def get_rectified_map(image_id: int) -> DepthMap:
        """The network saw the plate, but the cameras and the observations are those of a global shutter."""
        depth_map = estimate.depth_maps[int(np.searchsorted(estimate.image_ids, image_id))]
        channels = depth_map.depth, depth_map.confidence
        return DepthMap(*(solution.rectify_image(image_id, channel.astype(np.float32)) for channel in channels))

    rows_by_image = {image_id: get_anchor_rows(image_id) for image_id in candidate_ids.tolist()}
    rows = np.concatenate(list(rows_by_image.values()))
    network_depths = np.concatenate(
        [
            get_rectified_map(image_id).sample_depth(observations.pixel[image_rows], plate_sizes[image_id])
            for image_id, image_rows in rows_by_image.items()
        ]
    )
    track_depths = np.zeros(len(observations))
    if reconstruction.motion == "free":
        track_depths[rows] = reconstruction.compute_depths(rows)
    else:
        track_depths[rows] = _average_depths_along_tracks(reconstruction, rows, network_depths)
    scale = float(np.median(track_depths[rows] / np.maximum(network_depths, 1e-9))) if len(rows) else 1.0
    logger.info(
        "Network depth is scaled by %.4g, the median over %d observations (motion: %s)",
        scale,
        len(rows),
        reconstruction.motion,
    )
    scene_depths = np.full(len(shot), scale * compute_median_depth(estimate))
    reference_ids = select_reference_views(reconstruction.cameras, candidate_ids, scene_depths, options)

    reference_odds = compute_reference_odds(estimate.depth_maps, options)

    views = {}
    plates = zip(reference_ids, shot.read_images(reference_ids), strict=True)
    for image_id, plate in iterate_with_progress(plates, len(reference_ids), report_progress):
        anchor_rows = rows_by_image[image_id]
        aligned_map = align_depth_to_tracks(
            get_rectified_map(image_id),
            get_image_size(plate),
            observations.pixel[anchor_rows],
            track_depths[anchor_rows],
            scale,
            options,
        )
        # Upsample the depth, so that the cloud keeps colour detail beyond the network's resolution.
        image = solution.rectify_image(image_id, downscale_image(plate, options.max_view_pixel_count))
        depth_map = remove_unreliable_depth(aligned_map, image, track_depths[anchor_rows], reference_odds, options)
        views[image_id] = DepthView.from_depth_map(reconstruction.cameras[image_id], image, depth_map)
    return views


def _average_depths_along_tracks(
    reconstruction: Reconstruction, rows: IntArray, network_depths: FloatArray
) -> FloatArray:
    """Without translation a track has the same range in all its images: the geometric mean of the network's."""
    observations = reconstruction.observations
    track_ids = observations.track_id[rows]
    intrinsics = reconstruction.cameras.intrinsics[observations.image_id[rows]]
    range_per_depth = norm(intrinsics.unproject(observations.pixel[rows]))
    log_ranges = np.log(np.maximum(network_depths, 1e-9) * range_per_depth)
    return np.exp(np.bincount(track_ids, log_ranges)[track_ids] / np.bincount(track_ids)[track_ids]) / range_per_depth


def _compute_stereo_views(
    shot: Shot,
    solution: SparseSolution,
    candidate_ids: IntArray,
    get_anchor_rows: _AnchorRowGetter,
    report_progress: ProgressCallback,
    options: DepthOptions,
) -> dict[int, DepthView]:
    if len(candidate_ids) < 2:
        return {}
    reconstruction = solution.reconstruction
    cameras = reconstruction.cameras
    scene_depths = np.ones(len(shot))
    for image_id in candidate_ids:
        anchor_depths = reconstruction.compute_depths(get_anchor_rows(image_id))
        scene_depths[image_id] = np.quantile(anchor_depths, options.foreground_depth_quantile)
    sources_by_reference = {}
    for reference_id in select_reference_views(cameras, candidate_ids, scene_depths, options).tolist():
        source_ids = select_source_views(
            reconstruction, reference_id, get_anchor_rows(reference_id), candidate_ids, options
        )
        if source_ids:
            sources_by_reference[reference_id] = source_ids
    logger.info("%d reference views have source views", len(sources_by_reference))

    def compute_view(problem: _StereoProblem) -> tuple[int, DepthView]:
        reference, *sources = (
            StereoImage(cameras[image_id].resize(get_image_size(gray)), gray)
            for image_id, gray in problem.gray_images.items()
        )
        rows = get_anchor_rows(problem.reference_id)
        plate_size = cameras.intrinsics.size[problem.reference_id]
        track_pixels = reconstruction.observations.pixel[rows] * reference.camera.intrinsics.size / plate_size
        track_depths = reconstruction.compute_depths(rows)
        depth_map = compute_stereo_depth(
            reference, problem.reference_color, sources, track_pixels, track_depths, options
        )
        view = DepthView(reference.camera, problem.reference_color, depth_map, options.filled_depth_confidence)
        return problem.reference_id, view

    views = map_in_threads(compute_view, _read_stereo_problems(shot, solution, sources_by_reference, options))
    return dict(sorted(iterate_with_progress(views, len(sources_by_reference), report_progress)))


def _read_stereo_problems(
    shot: Shot, solution: SparseSolution, sources_by_reference: dict[int, list[int]], options: DepthOptions
) -> Iterator[_StereoProblem]:
    """Yields each problem once its images are decoded. An image is kept only while a pending problem needs it."""
    pending = {reference_id: [reference_id, *source_ids] for reference_id, source_ids in sources_by_reference.items()}
    image_ids = sorted(set().union(*pending.values()))
    gray_images = {}
    color_images = {}
    for image_id, plate in zip(image_ids, shot.read_images(image_ids), strict=True):
        image = solution.rectify_image(image_id, downscale_image(plate, options.max_view_pixel_count))
        gray_images[image_id] = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        if image_id in sources_by_reference:
            color_images[image_id] = image
        ready_ids = [reference_id for reference_id, member_ids in pending.items() if max(member_ids) == image_id]
        for reference_id in ready_ids:
            members = {member_id: gray_images[member_id] for member_id in pending.pop(reference_id)}
            yield _StereoProblem(reference_id, color_images.pop(reference_id), members)
        needed_ids = set().union(*pending.values())
        gray_images = {cached_id: gray for cached_id, gray in gray_images.items() if cached_id in needed_ids}
