"""View selection: the reference images that get a depth map, and the source images that each is matched against."""

import logging
from dataclasses import dataclass

import numpy as np

from ..common.arrays import BoolArray, ByteArray, FloatArray, IntArray, norm, normalize, sample_evenly
from ..geometry import rotations
from ..geometry.cameras import Cameras
from ..geometry.sampling import get_image_size, resize_image
from ..reconstruction.estimate import DepthMap
from ..reconstruction.reconstruction import Reconstruction
from .options import DepthOptions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DepthView:
    """A reference view. `camera` and `color` are at the resolution of `depth_map`."""

    camera: Cameras
    color: ByteArray
    depth_map: DepthMap
    filled_depth_confidence: float | None = None
    """For stereo depth, the confidence that marks filled-in, unmatched pixels. None for network depth."""

    @classmethod
    def from_depth_map(cls, camera: Cameras, image: ByteArray, depth_map: DepthMap) -> "DepthView":
        size = get_image_size(depth_map.depth)
        return cls(camera.resize(size), resize_image(image, size), depth_map)

    def unproject_pixels(self, mask: BoolArray) -> FloatArray:
        """World points (N, 3) of the pixels in `mask` (height, width), in row-major order."""
        y, x = np.nonzero(mask)
        rays = self.camera.intrinsics.unproject(np.array([x, y], np.float32).T + np.float32(0.5))
        return self.camera.transform_to_world(rays * self.depth_map.depth[mask, None])


def select_reference_views(
    cameras: Cameras, candidate_ids: IntArray, scene_depths: FloatArray, options: DepthOptions
) -> IntArray:
    """Enough of `candidate_ids` to observe each surface twice. `scene_depths` is a typical depth for each image ID."""
    keyframe_ids = [int(candidate_ids[0])]
    for image_id in candidate_ids[1:].tolist():
        previous_id = keyframe_ids[-1]
        intrinsics = cameras.intrinsics[image_id]
        field_of_view_deg = np.degrees(2 * np.arctan((intrinsics.size / intrinsics.focal_px).min() / 2))
        baseline_ratio = norm(cameras.center[image_id] - cameras.center[previous_id]) / scene_depths[image_id]
        rotation_deg = rotations.compute_angle_deg(cameras.rotation[image_id], cameras.rotation[previous_id])
        rotation_ratio = rotation_deg / field_of_view_deg
        if baseline_ratio / options.view_baseline_ratio + rotation_ratio / options.view_rotation_ratio >= 1:
            keyframe_ids.append(image_id)
    if len(keyframe_ids) < options.min_view_count:
        reference_ids = sample_evenly(candidate_ids, min(options.min_view_count, options.max_view_count))
    else:
        reference_ids = sample_evenly(np.union1d(keyframe_ids, candidate_ids[-1:]), options.max_view_count)
    logger.info(
        "Selected %d reference views from %d images: camera motion requires %d, and the limits are %d to %d",
        len(reference_ids),
        len(candidate_ids),
        len(keyframe_ids),
        options.min_view_count,
        options.max_view_count,
    )
    return reference_ids


def select_source_views(
    reconstruction: Reconstruction,
    reference_id: int,
    anchor_rows: IntArray,
    candidate_ids: IntArray,
    options: DepthOptions,
) -> list[int]:
    """Images that share the tracks of the reference image's `anchor_rows`, by increasing triangulation angle.

    Two have a narrow baseline and two a wide one, from both sides of the reference image where possible.
    """
    observations = reconstruction.observations
    centers = reconstruction.cameras.center
    track_ids = observations.track_id[sample_evenly(anchor_rows, options.source_sample_track_count)]
    rows = observations.get_track_rows(track_ids)
    is_candidate = np.isin(observations.image_id[rows], candidate_ids[candidate_ids != reference_id])
    rows = rows[reconstruction.is_inlier[rows] & is_candidate]
    image_ids, image_index, covisibility = np.unique(
        observations.image_id[rows], return_inverse=True, return_counts=True
    )
    points = reconstruction.points[observations.track_id[rows]]
    reference_bearings = normalize(points[:, :3] - points[:, 3:] * centers[reference_id])
    source_bearings = normalize(points[:, :3] - points[:, 3:] * centers[image_ids[image_index]])
    angle_sums_deg = np.bincount(image_index, np.degrees(norm(reference_bearings - source_bearings)))
    angles_deg = np.maximum(angle_sums_deg / np.maximum(covisibility, 1), 1e-3)

    source_ids: list[int] = []
    for target_angle_deg in options.source_angles_deg[: len(image_ids)]:
        scores = covisibility * np.exp(-np.abs(np.log(angles_deg / target_angle_deg)))
        if source_ids:
            # A surface that is occluded from one side is visible from the other.
            is_same_side = (image_ids > reference_id) == (source_ids[-1] > reference_id)
            scores *= np.where(is_same_side, options.same_side_score_ratio, 1)
        scores[np.isin(image_ids, source_ids)] = -1
        source_ids.append(int(image_ids[scores.argmax()]))
    angle_by_id_deg = dict(zip(image_ids.tolist(), angles_deg.tolist(), strict=True))
    source_ids.sort(key=lambda source_id: angle_by_id_deg[source_id])
    logger.debug(
        "Reference view %d: sources %s from %d covisible images, at triangulation angles of %s deg",
        reference_id,
        source_ids,
        len(image_ids),
        [round(angle_by_id_deg[source_id], 2) for source_id in source_ids],
    )
    return source_ids
