"""The images, cameras, tracks, observations and points of one world."""

from dataclasses import dataclass, replace

import numpy as np

from ..common.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    gather_rows,
    norm,
    normalize,
    split_into_batches,
    sum_rows_by_group,
)
from ..geometry.cameras import Cameras
from ..geometry.intrinsics import Intrinsics, compute_pixel_scale
from .images import ImageTable
from .observations import Observations
from .tracks import TrackTable
from .types import MotionType

MIN_TRIANGULATION_ANGLE_DEG = 1.0
"""Below this angle a point's direction is observable, but its depth hardly is."""
TRACK_BATCH_SIZE = 2000
_INLIER_THRESHOLD_SIGMAS = 3.0
"""For tracks with a known sigma."""


@dataclass
class Reconstruction:
    """Arrays indexed by image ID, track ID or observation row. Functions named `*_in_place` modify it."""

    # By image ID.
    images: ImageTable
    cameras: Cameras
    """Valid where `is_registered`. The rows of one camera ID differ only by zoom and principal point drift."""
    is_registered: BoolArray
    image_readouts: FloatArray
    """The rolling shutter's readout time in frames. `observations.pixel` is already corrected for it."""

    # By track ID.
    points: FloatArray
    """(track_count, 4) Homogeneous, so that a point at infinity is not a special case."""
    track_weights: FloatArray
    """From 0 to 1: a factor on the track's cost."""

    # By observation row.
    observations: Observations
    is_inlier: BoolArray
    """True only in registered images, for tracks that have a point."""
    shutter_displacement_px: FloatArray | None
    """(N, 2) Under a readout time of one frame. None if the rolling shutter is not modelled."""

    # By shot ID.
    shot_motions: tuple[MotionType, ...]

    @classmethod
    def create_unregistered(cls, observations: Observations, cameras: Cameras, images: ImageTable) -> "Reconstruction":
        motion: MotionType = "free"
        return cls(
            images=images,
            cameras=cameras.copy(),
            is_registered=np.zeros(len(images), bool),
            image_readouts=np.zeros(len(images)),
            points=np.tile([0.0, 0, 1, 0], (observations.track_count, 1)),
            track_weights=np.ones(observations.track_count),
            observations=observations,
            is_inlier=np.zeros(len(observations), bool),
            shutter_displacement_px=None,
            shot_motions=(motion,) * images.shot_count,
        )

    def copy(self) -> "Reconstruction":
        """Shares the fields that are replaced rather than modified in place."""
        return replace(
            self,
            cameras=self.cameras.copy(),
            is_registered=self.is_registered.copy(),
            points=self.points.copy(),
            is_inlier=self.is_inlier.copy(),
            track_weights=self.track_weights.copy(),
        )

    def select_rows(self, is_selected: BoolArray) -> "Reconstruction":
        """A copy with a subset of the observations."""
        displacements_px = self.shutter_displacement_px
        return replace(
            self.copy(),
            observations=self.observations.select(is_selected),
            is_inlier=self.is_inlier[is_selected],
            shutter_displacement_px=None if displacements_px is None else displacements_px[is_selected],
        )

    def with_intrinsics(self, intrinsics: Intrinsics) -> "Reconstruction":
        """A copy whose cameras have `intrinsics`, of any camera model."""
        return replace(self, cameras=replace(self.cameras, intrinsics=intrinsics)).copy()

    @property
    def tracks(self) -> TrackTable:
        return self.observations.tracks

    @property
    def camera_ids(self) -> IntArray:
        return self.images.camera_id

    @property
    def registered_image_ids(self) -> IntArray:
        return np.flatnonzero(self.is_registered)

    @property
    def motion(self) -> MotionType:
        """For the stages that solve a single shot. Raises ValueError if there are several."""
        (motion,) = self.shot_motions
        return motion

    @motion.setter
    def motion(self, motion: MotionType) -> None:
        self.shot_motions = (motion,) * len(self.shot_motions)

    @property
    def readout_frames(self) -> float:
        """Of the first image's camera."""
        return float(self.image_readouts[0])

    @property
    def pixel_scale(self) -> float:
        """The factor on pixel thresholds, for the median image size."""
        return compute_pixel_scale(self.cameras.intrinsics.size)

    @property
    def has_zoom(self) -> bool:
        """Whether the focal length of the first registered image's camera varies."""
        focal_px = self.cameras.intrinsics.focal_px[self._is_first_camera_image(), 0]
        return bool(np.ptp(focal_px) > 1e-6 * focal_px[0])

    @property
    def has_principal_point_drift(self) -> bool:
        """Whether the principal point of the first registered image's camera varies."""
        principal_points_px = self.cameras.intrinsics.principal_point_px[self._is_first_camera_image()]
        return bool(np.ptp(principal_points_px, axis=0).max() > 1e-6)

    def set_readouts(self, image_readouts: FloatArray) -> None:
        """Also corrects the observations for the change."""
        changes = image_readouts - self.image_readouts
        if self.shutter_displacement_px is not None and changes.any():
            correction_px = changes[self.observations.image_id, None] * self.shutter_displacement_px
            self.observations = replace(self.observations, pixel=self.observations.pixel - correction_px)
            self.image_readouts = image_readouts

    def get_registered_rows(self, track_ids: IntArray) -> IntArray:
        """The rows of these tracks' observations in registered images."""
        rows = self.observations.get_track_rows(track_ids)
        return rows[self.is_registered[self.observations.image_id[rows]]]

    def get_inlier_rows(self, image_ids: IntArray | int) -> IntArray:
        rows = self.observations.get_image_rows(image_ids)
        return rows[self.is_inlier[rows]]

    def get_well_triangulated_rows(self) -> IntArray:
        """The rows of the inliers whose points have an observable depth."""
        return np.flatnonzero(self.is_inlier & self.is_well_triangulated()[self.observations.track_id])

    def has_point(self, track_ids: IntArray) -> BoolArray:
        """Whether each of `track_ids` has at least two inliers."""
        track_indices = np.repeat(np.arange(len(track_ids)), self.observations.track_lengths[track_ids])
        is_inlier = self.is_inlier[self.observations.get_track_rows(track_ids)]
        return np.bincount(track_indices, is_inlier, len(track_ids)) >= 2

    def get_inlier_thresholds_px(self, rows: IntArray, threshold_px: float) -> FloatArray:
        """A track with a known sigma is allowed three sigmas, if that exceeds `threshold_px`."""
        sigmas_px = self.tracks.sigma_px[self.observations.track_id[rows]]
        return np.maximum(_INLIER_THRESHOLD_SIGMAS * sigmas_px, threshold_px, dtype=float)

    def is_within_threshold(self, rows: IntArray, threshold_px: float) -> BoolArray:
        return self.compute_reprojection_errors(rows) < self.get_inlier_thresholds_px(rows, threshold_px)

    def is_well_triangulated(self, min_angle_deg: float = MIN_TRIANGULATION_ANGLE_DEG) -> BoolArray:
        """For each track."""
        batches = split_into_batches(np.arange(self.observations.track_count), TRACK_BATCH_SIZE)
        angles_deg = np.concatenate([self.compute_triangulation_angles_deg(batch) for batch in batches])
        return (angles_deg > min_angle_deg) & (self.points[:, 3] > 0)

    def compute_reprojection_errors(self, rows: IntArray) -> FloatArray:
        """In pixels."""
        observations, errors_px = self.observations, []
        for batch in split_into_batches(rows):
            points = gather_rows(self.points, observations.track_id[batch])
            projected = self.cameras[observations.image_id[batch]].project(points)
            errors_px.append(norm(projected - gather_rows(observations.pixel, batch)))
        return np.concatenate(errors_px)

    def compute_depths(self, rows: IntArray) -> FloatArray:
        """Along the z axis of each observation's camera. The points must be finite."""
        points = self.points[self.observations.track_id[rows]]
        camera_points = self.cameras[self.observations.image_id[rows]].transform_to_camera(points)
        return np.maximum(camera_points[:, 2] / points[:, 3], 1e-9)

    def compute_median_error_px(self) -> float:
        """Over the inliers; infinite without any."""
        rows = np.flatnonzero(self.is_inlier)
        return float(np.median(self.compute_reprojection_errors(rows))) if len(rows) else np.inf

    def count_inliers_per_image(self) -> IntArray:
        """Weighted by the tracks' vote counts."""
        return self.observations.count_votes_per_image(self.is_inlier)

    def compute_inlier_ratio(self) -> float:
        """Among the observations of tracks that at least two registered images observe, weighted by their votes."""
        track_ids = self.observations.track_id[self.is_registered[self.observations.image_id]]
        total_votes = self.tracks.vote_counts[track_ids[np.bincount(track_ids)[track_ids] >= 2]].sum()
        return float(self.observations.get_vote_counts(self.is_inlier).sum() / max(total_votes, 1))

    def compute_triangulation_angles_deg(self, track_ids: IntArray) -> FloatArray:
        """For each of `track_ids`: the angular spread of its inliers' rays, from their mean resultant."""
        observations = self.observations
        rows = observations.get_track_rows(track_ids)
        is_inlier = self.is_inlier[rows]
        track_indices = np.repeat(np.arange(len(track_ids)), observations.track_lengths[track_ids])[is_inlier]
        rows = rows[is_inlier]
        points = gather_rows(self.points, observations.track_id[rows])
        rays = normalize(points[:, :3] - points[:, 3:] * gather_rows(self.cameras.center, observations.image_id[rows]))
        resultant_lengths = norm(sum_rows_by_group(track_indices, rays, len(track_ids)))
        ray_counts = np.bincount(track_indices, minlength=len(track_ids))
        mean_cosines = np.where(ray_counts > 0, np.minimum(resultant_lengths / np.maximum(ray_counts, 1), 1), 1)
        return 2 * np.degrees(np.arccos(mean_cosines))

    def _is_first_camera_image(self) -> BoolArray:
        return self.is_registered & (self.camera_ids == self.camera_ids[self.registered_image_ids[0]])
