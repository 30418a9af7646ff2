"""The tracks' points as a point cloud, for solves without depth maps."""

import logging

import numpy as np

from ..common.arrays import FloatArray, IntArray, norm, normalize, sample_evenly
from ..geometry.point_cloud import PointCloud
from ..reconstruction.reconstruction import Reconstruction
from .options import SparseCloudOptions

logger = logging.getLogger(__name__)


def has_triangulated_depth(reconstruction: Reconstruction, options: SparseCloudOptions) -> bool:
    if reconstruction.motion != "free":
        return False
    triangulated_count = len(reconstruction.get_well_triangulated_rows())
    return triangulated_count > options.min_triangulated_ratio * reconstruction.is_inlier.sum()


def build_sparse_cloud(reconstruction: Reconstruction, options: SparseCloudOptions) -> PointCloud:
    observations = reconstruction.observations
    has_depth = has_triangulated_depth(reconstruction, options)
    rows = reconstruction.get_well_triangulated_rows() if has_depth else np.flatnonzero(reconstruction.is_inlier)
    track_ids, first_indices = np.unique(observations.track_id[rows], return_index=True)
    positions = compute_point_positions(reconstruction, rows[first_indices], has_depth, options)
    cloud = PointCloud(
        positions=positions,
        colors=observations.tracks.color[track_ids],
        confidences=reconstruction.track_weights[track_ids],
        normals=np.zeros_like(positions),
    )
    if reconstruction.motion != "free" and len(track_ids):
        cloud = cloud[_find_unoccluded_tracks(reconstruction, track_ids, options)]
    logger.info("Sparse cloud: %d points from %d tracks, with depth: %s", len(cloud), len(track_ids), has_depth)
    return cloud


def _find_unoccluded_tracks(
    reconstruction: Reconstruction, track_ids: IntArray, options: SparseCloudOptions
) -> IntArray:
    """Indices into `track_ids` of the tracks that are observed in nearly every image that has their point in view.

    Without depth, a point behind a moving object is indistinguishable from one on it, and an object that rests briefly,
    such as a foot, fits the static scene.
    """
    is_locked = reconstruction.motion == "locked"
    observed_counts = np.zeros(len(track_ids))
    missing_counts = np.zeros(len(track_ids))
    for image_id in sample_evenly(reconstruction.registered_image_ids, options.occlusion_sample_image_count):
        camera = reconstruction.cameras[image_id]
        is_observed = np.isin(track_ids, reconstruction.observations.track_id[reconstruction.get_inlier_rows(image_id)])
        camera_points = camera.transform_to_camera(reconstruction.points[track_ids])
        pixels = camera.intrinsics.project(camera_points)
        is_interior = (np.abs(pixels / camera.intrinsics.size - 0.5) < 0.5 - options.border_margin_ratio).all(axis=1)
        observed_counts += is_observed
        missing_counts += ~is_observed & (is_interior | is_locked) & camera.intrinsics.is_visible(camera_points, pixels)
    indices = np.flatnonzero(observed_counts)
    if not len(indices):
        return indices
    occluded_ratios = missing_counts[indices] / (observed_counts + missing_counts)[indices]
    max_ratio = max(
        0.0 if is_locked else options.max_occluded_ratio, np.quantile(occluded_ratios, options.min_kept_track_ratio)
    )
    logger.debug("Keeping the tracks that are occluded in at most %.2f of their images", max_ratio)
    return indices[occluded_ratios <= max_ratio]


def compute_point_positions(
    reconstruction: Reconstruction, rows: IntArray, has_depth: bool, options: SparseCloudOptions
) -> FloatArray:
    """(N, 3) The points of the observations at `rows`. Without translation they lie on a sphere around the camera."""
    if has_depth:
        points = reconstruction.points[reconstruction.observations.track_id[rows]]
        return points[:, :3] / points[:, 3:]
    centers, directions, inverse_distances = _compute_rays(reconstruction, rows)
    mean_inverse_distance = 0.0
    if reconstruction.motion == "free" and len(rows):
        mean_inverse_distance = _compute_rays(reconstruction, np.flatnonzero(reconstruction.is_inlier))[2].mean()
    if not mean_inverse_distance:
        return centers + options.sphere_radius * directions
    # The distances are noisy, but only they are in the units of the camera path. Some are infinite.
    min_inverse_distance = mean_inverse_distance / options.max_relative_distance
    return centers + directions / np.maximum(inverse_distances, min_inverse_distance)[:, None]


def _compute_rays(reconstruction: Reconstruction, rows: IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """For each observation: the camera's centre, and the direction and inverse distance of the point from it."""
    points = reconstruction.points[reconstruction.observations.track_id[rows]]
    centers = reconstruction.cameras.center[reconstruction.observations.image_id[rows]]
    offsets = points[:, :3] - points[:, 3:] * centers
    return centers, normalize(offsets), points[:, 3] / norm(offsets)
