"""Multi-view triangulation in an inverse-distance parametrisation, and outlier filtering."""

import numpy as np

from ..common.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    gather_rows,
    invert_cholesky_3x3,
    normalize,
    split_into_batches,
)
from ..geometry.rotations import compute_tangent_basis
from ..reconstruction.observations import Observations
from ..reconstruction.reconstruction import TRACK_BATCH_SIZE, Reconstruction

_GAUSS_NEWTON_ITERATION_COUNT = 2
# Any two views of a moving point can be made to intersect, so a point must explain most of its track.
_MIN_TRACK_INLIER_RATIO = 0.6
_DIAGONAL_INDICES = [0, 2, 5]  # in the packed lower triangle of a 3x3 matrix


def triangulate_tracks_in_place(reconstruction: Reconstruction, track_ids: IntArray, threshold_px: float) -> None:
    """Recomputes the points and the inliers of the unique `track_ids`."""
    reconstruction.is_inlier[reconstruction.observations.get_track_rows(track_ids)] = False
    rows = reconstruction.get_registered_rows(track_ids)
    if len(rows):
        row_track_ids = reconstruction.observations.track_id[rows]
        offsets, lengths = _find_runs(row_track_ids)
        points = _triangulate_points(reconstruction, rows, offsets, lengths, threshold_px)
        reconstruction.points[row_track_ids[offsets]] = points
        is_within_threshold = reconstruction.is_within_threshold(rows, threshold_px)
        reconstruction.is_inlier[rows] = _reject_inconsistent_tracks(is_within_threshold, offsets, lengths)


def triangulate_all_in_place(reconstruction: Reconstruction, threshold_px: float) -> None:
    for track_ids in split_into_batches(np.flatnonzero(reconstruction.observations.track_lengths), TRACK_BATCH_SIZE):
        triangulate_tracks_in_place(reconstruction, track_ids, threshold_px)


def filter_and_retriangulate_in_place(reconstruction: Reconstruction, threshold_px: float) -> None:
    """Updates the inliers after an adjustment. A point that explains its whole track keeps its adjusted position."""
    observations, rows = reconstruction.observations, np.flatnonzero(reconstruction.is_inlier)
    is_within_threshold = reconstruction.is_within_threshold(rows, threshold_px)
    inlier_counts = np.bincount(observations.track_id[rows], is_within_threshold, observations.track_count)
    is_registered = reconstruction.is_registered[observations.image_id]
    view_counts = np.bincount(observations.track_id, is_registered, observations.track_count)
    stale_track_ids = np.flatnonzero((inlier_counts < view_counts) | (view_counts == 1))
    for track_ids in split_into_batches(stale_track_ids, TRACK_BATCH_SIZE):
        triangulate_tracks_in_place(reconstruction, track_ids, threshold_px)


def triangulate_observations(source: Reconstruction, observations: Observations, threshold_px: float) -> Reconstruction:
    """A new reconstruction of other `observations` under the cameras of `source`."""
    reconstruction = Reconstruction.create_unregistered(observations, source.cameras, source.images)
    reconstruction.is_registered = source.is_registered.copy()
    reconstruction.shot_motions = source.shot_motions
    triangulate_all_in_place(reconstruction, threshold_px)
    return reconstruction


def _find_runs(track_ids: IntArray) -> tuple[IntArray, IntArray]:
    """The offset and the length of each run of equal IDs."""
    bounds = np.concatenate([[0], np.flatnonzero(track_ids[1:] != track_ids[:-1]) + 1, [len(track_ids)]])
    return bounds[:-1], np.diff(bounds)


def _reject_inconsistent_tracks(is_within_threshold: BoolArray, offsets: IntArray, lengths: IntArray) -> BoolArray:
    inlier_counts = np.add.reduceat(is_within_threshold.astype(int), offsets)
    is_consistent = (inlier_counts >= 2) & (inlier_counts >= _MIN_TRACK_INLIER_RATIO * lengths)
    return is_within_threshold & np.repeat(is_consistent, lengths)


def _triangulate_points(
    reconstruction: Reconstruction, rows: IntArray, offsets: IntArray, lengths: IntArray, threshold_px: float
) -> FloatArray:
    """Homogeneous points for `rows`, which are grouped by track.

    Minimises the robust angular error over a direction and an inverse distance from the track's middle camera. That
    parametrisation stays well conditioned without parallax.
    """
    point_indices = np.repeat(np.arange(len(offsets)), lengths)
    cameras = reconstruction.cameras[reconstruction.observations.image_id[rows]]
    pixels = gather_rows(reconstruction.observations.pixel, rows).astype(float, copy=False)
    bearings = normalize(cameras.compute_world_rays(pixels))
    anchor_rows = offsets + lengths // 2
    directions, anchors = bearings[anchor_rows], cameras.center[anchor_rows]
    loss_scales_rad = reconstruction.get_inlier_thresholds_px(rows, threshold_px) / cameras.intrinsics.focal_px[:, 0]

    # From here on, per-observation vectors are (3, N), since NumPy is slow on many small matrices.
    bearings = bearings.T
    baselines = np.repeat(anchors.T, lengths, axis=1) - cameras.center.T
    # A linear estimate of the inverse distance, from the baselines' components perpendicular to the bearings.
    lateral = baselines - bearings * _dot_columns(bearings, baselines)
    terms = [_dot_columns(lateral, directions.T[:, point_indices]), _dot_columns(lateral, lateral)]
    numerators, denominators = np.add.reduceat(terms, offsets, axis=1)
    inverse_distances = np.maximum(-numerators / (denominators + 1e-18), 0)

    for iteration in range(_GAUSS_NEWTON_ITERATION_COUNT):
        tangents = compute_tangent_basis(directions).transpose(1, 2, 0)
        jacobian = np.repeat(np.array([*tangents, directions.T]), lengths, axis=2)
        rays = jacobian[2] + inverse_distances[point_indices] * baselines
        ray_lengths = np.maximum(np.sqrt(_dot_columns(rays, rays)), 1e-9)
        rays /= ray_lengths
        residuals = bearings - rays
        weights = 1 / (1 + _dot_columns(residuals, residuals) / (loss_scales_rad / (1 + iteration)) ** 2)
        jacobian[2] = baselines
        jacobian -= _dot_columns(jacobian, rays)[:, None] * rays

        products = np.array([_dot_columns(jacobian[i], jacobian[j]) for i in range(3) for j in range(i + 1)])
        hessians = np.add.reduceat(products * (weights / ray_lengths**2), offsets, axis=1)
        hessians[_DIAGONAL_INDICES] = hessians[_DIAGONAL_INDICES] * (1 + 1e-6) + 1e-14
        whitening = invert_cholesky_3x3(*hessians)
        gradients = np.add.reduceat(_dot_columns(jacobian, residuals) * (weights / ray_lengths), offsets, axis=1)
        whitened = np.einsum("ijp,jp->ip", whitening, gradients)
        # Clamping the inverse distance at 0 before the back-substitution fits the direction to the clamped value.
        whitened[2] = np.maximum(whitened[2], -inverse_distances / whitening[2, 2])
        steps = np.einsum("ijp,ip->jp", whitening, whitened)
        directions = normalize(directions + (steps[0] * tangents[0] + steps[1] * tangents[1]).T)
        updated = inverse_distances + steps[2]
        inverse_distances = np.where(updated > 1e-12 * inverse_distances, updated, 0)
    return np.column_stack([directions + inverse_distances[:, None] * anchors, inverse_distances])


def _dot_columns(a: FloatArray, b: FloatArray) -> FloatArray:
    return np.einsum("...in,in->...n", a, b)
