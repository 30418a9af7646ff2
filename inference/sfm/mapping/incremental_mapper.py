"""Incremental structure from motion: next-view selection, PnP, triangulation, local and global bundle adjustment."""

import logging
from collections.abc import Collection, Iterator

import numpy as np
from scipy import sparse

from ...common.arrays import FloatArray, IntArray, compact_indices, norm, sample_evenly
from ...common.progress import ProgressCallback
from ...geometry.cameras import Cameras
from ...geometry.ransac import estimate_absolute_pose, estimate_relative_pose
from ...optim.bundle_adjustment import bundle_adjust_in_place
from ...optim.parameters import BASIC_LENS_PARAMETERS, FreeParameters
from ...optim.priors import Priors
from ...optim.triangulation import filter_and_retriangulate_in_place, triangulate_tracks_in_place
from ...reconstruction.reconstruction import MIN_TRIANGULATION_ANGLE_DEG, Reconstruction
from .initial_pair import InitialPair
from .options import MappingOptions

logger = logging.getLogger(__name__)


class IncrementalMapper:
    """Registers keyframes into `reconstruction`, in place.

    `covisibility` (images, images) counts the tracks that each pair of images shares.
    """

    def __init__(
        self,
        reconstruction: Reconstruction,
        keyframe_ids: IntArray,
        covisibility: sparse.csr_array,
        priors: Priors,
        has_zoom: bool,
        options: MappingOptions,
        lens_parameters: Collection[str] = BASIC_LENS_PARAMETERS,
    ) -> None:
        self._reconstruction = reconstruction
        self._keyframe_ids = keyframe_ids
        self._covisibility = covisibility
        self._priors = priors
        self._has_zoom = has_zoom
        self._lens_parameters = lens_parameters
        self._options = options
        self._threshold_px = options.registration_threshold_px * reconstruction.pixel_scale
        self._loss_scale_px = options.registration_loss_scale_px * reconstruction.pixel_scale
        # Each image's covisibility, summed over the registered images.
        self._visibility_scores = covisibility @ reconstruction.is_registered.astype(float)
        self._visibility_scores_at_failure = np.zeros(reconstruction.observations.image_count)

    def register_initial_pair(self, pair: InitialPair) -> None:
        cameras = self._reconstruction.cameras
        pose = pair.first_from_second
        second_camera = Cameras(pose.rotation, pose.center, cameras.intrinsics[pair.second_image_id])
        self._set_camera_and_triangulate(pair.first_image_id, cameras[pair.first_image_id])
        self._set_camera_and_triangulate(pair.second_image_id, second_camera)
        self._update_visibility_scores(pair.first_image_id)
        self._update_visibility_scores(pair.second_image_id)
        self._adjust_global_bundle()

    def register_remaining_keyframes(self, report_progress: ProgressCallback) -> None:
        """Extends the reconstruction from its registered images until no further keyframe can be registered."""
        options = self._options
        reconstruction = self._reconstruction
        camera_ids = reconstruction.camera_ids
        count_at_global_adjustment = len(reconstruction.registered_image_ids)
        while (image_id := self._find_next_image()) is not None:
            is_new_camera = camera_ids[image_id] not in camera_ids[reconstruction.is_registered]
            if is_new_camera and not self._priors.constraints.is_focal_locked:
                self._initialize_focal_length(image_id)
            if not self._register_image(image_id):
                self._visibility_scores_at_failure[image_id] = self._visibility_scores[image_id]
                continue
            self._update_visibility_scores(image_id)
            registered_count = len(reconstruction.registered_image_ids)
            if is_new_camera or registered_count >= options.global_adjustment_growth_ratio * count_at_global_adjustment:
                self._adjust_global_bundle()
                count_at_global_adjustment = registered_count
            else:
                self._adjust_local_bundle(image_id)
            report_progress(registered_count / len(self._keyframe_ids))
        self._adjust_global_bundle()

    def _find_next_image(self) -> int | None:
        options = self._options
        min_scores = np.maximum(
            options.retry_covisibility_ratio * self._visibility_scores_at_failure, options.min_registration_inlier_count
        )
        is_candidate = ~self._reconstruction.is_registered & (self._visibility_scores > min_scores)
        candidate_ids = self._keyframe_ids[is_candidate[self._keyframe_ids]]
        return int(candidate_ids[self._visibility_scores[candidate_ids].argmax()]) if len(candidate_ids) else None

    def _get_covisible_images(self, image_id: int) -> tuple[IntArray, IntArray]:
        """Returns the IDs of the images that share tracks with `image_id`, and the number that each shares."""
        entries = slice(*self._covisibility.indptr[image_id : image_id + 2])
        return self._covisibility.indices[entries], self._covisibility.data[entries]

    def _find_registered_neighbors(self, image_id: int, max_count: int) -> IntArray:
        """Returns registered images by descending covisibility, including `image_id` if it is registered."""
        image_ids, track_counts = self._get_covisible_images(image_id)
        image_ids = image_ids[np.argsort(-track_counts, kind="stable")]
        return image_ids[self._reconstruction.is_registered[image_ids]][:max_count]

    def _update_visibility_scores(self, registered_image_id: int) -> None:
        image_ids, track_counts = self._get_covisible_images(registered_image_id)
        self._visibility_scores[image_ids] += track_counts

    def _set_camera_and_triangulate(self, image_id: int, camera: Cameras) -> None:
        reconstruction = self._reconstruction
        observations = reconstruction.observations
        reconstruction.cameras[image_id] = camera
        reconstruction.is_registered[image_id] = True
        track_ids = observations.track_id[observations.get_image_rows(image_id)]
        triangulate_tracks_in_place(reconstruction, track_ids, self._threshold_px)

    def _adjust_local_bundle(self, image_id: int) -> None:
        image_ids = self._find_registered_neighbors(image_id, self._options.local_adjustment_image_count)
        free_parameters = FreeParameters(image_ids, zoom=self._has_zoom)
        bundle_adjust_in_place(
            self._reconstruction, free_parameters, self._priors, self._loss_scale_px, max_iterations=2
        )

    def _adjust_global_bundle(self) -> None:
        reconstruction = self._reconstruction
        image_ids = reconstruction.registered_image_ids
        if len(image_ids) >= self._options.min_intrinsics_image_count:
            free_parameters = FreeParameters(image_ids, self._lens_parameters, zoom=self._has_zoom)
        else:
            free_parameters = FreeParameters(image_ids)
        bundle_adjust_in_place(
            reconstruction,
            free_parameters,
            self._priors,
            self._loss_scale_px,
            max_iterations=8,
            function_tolerance=5e-3,
        )
        filter_and_retriangulate_in_place(reconstruction, self._threshold_px)

    def _initialize_focal_length(self, image_id: int) -> None:
        """Sets the focal length of a camera without registered images to the one with the most PnP inliers."""
        options = self._options
        reconstruction = self._reconstruction
        observations = reconstruction.observations
        track_ids = np.unique(observations.track_id[reconstruction.get_well_triangulated_rows()])
        rows = np.intersect1d(observations.get_image_rows(image_id), observations.get_track_rows(track_ids))
        points = reconstruction.points[observations.track_id[rows]]
        intrinsics = reconstruction.cameras.intrinsics[image_id]
        rays = intrinsics.unproject(observations.pixel[rows])
        threshold_rad = self._threshold_px / intrinsics.focal_px[0]

        def count_inliers(factor: float) -> int:
            scaled_rays = rays / np.array([factor, factor, 1])
            pose = estimate_absolute_pose(points[:, :3] / points[:, 3:], scaled_rays, threshold_rad / factor)
            return int(pose.inlier_mask.sum()) if pose else 0

        # The prior focal length comes first, so that it wins a tie.
        steps = sorted(range(-options.new_camera_focal_step_count, options.new_camera_focal_step_count + 1), key=abs)
        best_factor = max((options.new_camera_focal_step_ratio**step for step in steps), key=count_inliers)
        logger.debug("Image %d has a new camera: focal factor %.2f from %d points", image_id, best_factor, len(rows))
        is_same_camera = reconstruction.camera_ids == reconstruction.camera_ids[image_id]
        reconstruction.cameras.intrinsics.focal_px[is_same_camera] *= best_factor

    def _register_image(self, image_id: int) -> bool:
        """Registers the pose hypothesis with the best MSAC score, among those that reproject enough existing points."""
        options = self._options
        reconstruction = self._reconstruction
        observations = reconstruction.observations
        image_rows = observations.get_image_rows(image_id)
        track_ids = observations.track_id[image_rows]
        point_rows = observations.repeat_by_votes(image_rows[reconstruction.has_point(track_ids)])
        shared_track_ids, _ = compact_indices(observations.track_id[reconstruction.get_registered_rows(track_ids)])
        shared_vote_count = reconstruction.tracks.vote_counts[shared_track_ids].sum()
        conclusive_score = options.conclusive_registration_score_ratio * shared_vote_count
        min_score = max(options.min_registration_inlier_count, options.min_registration_score_ratio * shared_vote_count)

        track_rows = observations.get_track_rows(track_ids)
        saved_camera = reconstruction.cameras[image_id]
        saved_points = reconstruction.points[track_ids]
        saved_is_inlier = reconstruction.is_inlier[track_rows]
        best_camera = None
        best_score = min_score - 1.0
        for camera in self._generate_pose_hypotheses(image_id, point_rows):
            points = reconstruction.points[observations.track_id[point_rows]]
            point_errors_px = norm(camera.project(points) - observations.pixel[point_rows])
            if (point_errors_px < self._threshold_px).sum() < options.min_registration_point_count:
                continue
            self._set_camera_and_triangulate(image_id, camera)
            inlier_rows = observations.repeat_by_votes(reconstruction.get_inlier_rows(image_id))
            errors_px = reconstruction.compute_reprojection_errors(inlier_rows)
            score = float((1 - (errors_px / self._threshold_px) ** 2).sum())
            logger.debug(
                "Image %d: pose hypothesis scores %.1f on %d shared tracks (minimum %.1f, conclusive above %.1f)",
                image_id,
                score,
                len(shared_track_ids),
                min_score - 1.0,
                conclusive_score,
            )
            if score > max(best_score, conclusive_score):
                return True
            reconstruction.cameras[image_id] = saved_camera
            reconstruction.points[track_ids] = saved_points
            reconstruction.is_inlier[track_rows] = saved_is_inlier
            reconstruction.is_registered[image_id] = False
            if score > best_score:
                best_camera, best_score = camera, score
        if best_camera is None:
            logger.debug("Image %d not registered: no pose hypothesis fits its %d points", image_id, len(point_rows))
            return False
        self._set_camera_and_triangulate(image_id, best_camera)
        return True

    def _generate_pose_hypotheses(self, image_id: int, point_rows: IntArray) -> Iterator[Cameras]:
        """Yields a PnP pose, then a two-view pose. `point_rows` are the image's observations of existing points."""
        reconstruction = self._reconstruction
        observations = reconstruction.observations
        neighbor_id = int(self._find_registered_neighbors(image_id, max_count=1)[0])
        neighbor = reconstruction.cameras[neighbor_id]
        intrinsics = reconstruction.cameras.intrinsics[neighbor_id if self._has_zoom else image_id]
        threshold_rad = self._threshold_px / intrinsics.focal_px[0]

        angles_deg = reconstruction.compute_triangulation_angles_deg(observations.track_id[point_rows])
        pnp_rows = point_rows[angles_deg > MIN_TRIANGULATION_ANGLE_DEG]
        points = reconstruction.points[observations.track_id[pnp_rows]]
        rays = intrinsics.unproject(observations.pixel[pnp_rows])
        if pose := estimate_absolute_pose(points[:, :3] / points[:, 3:] - neighbor.center, rays, threshold_rad):
            yield Cameras(pose.rotation, pose.center + neighbor.center, intrinsics)

        # With little parallax or few points, two-view geometry still determines all but the baseline's length.
        neighbor_rows, image_rows = observations.find_weighted_correspondences(neighbor_id, image_id)
        neighbor_rays = neighbor.intrinsics.unproject(observations.pixel[neighbor_rows])
        rays = intrinsics.unproject(observations.pixel[image_rows])
        if pose := estimate_relative_pose(neighbor_rays, rays, threshold_rad / 2):
            rotated = Cameras(neighbor.rotation @ pose.rotation, neighbor.center, intrinsics)
            yield self._fit_baseline_length(rotated, neighbor.rotation @ pose.center, point_rows)

    def _fit_baseline_length(self, camera: Cameras, direction: FloatArray, point_rows: IntArray) -> Cameras:
        """Returns `camera` translated along the world `direction` to the lowest truncated reprojection error."""
        observations = self._reconstruction.observations
        points = self._reconstruction.points[observations.track_id[point_rows]]
        pixels = observations.pixel[point_rows]
        # Each observation gives a least-squares length, from ray x (point - center - length * direction) = 0.
        rays = camera.compute_world_rays(pixels)
        residuals = np.cross(rays, points[:, :3] - points[:, 3:] * camera.center)
        jacobians = np.cross(rays, points[:, 3:] * direction)
        lengths = (residuals * jacobians).sum(axis=1) / np.maximum((jacobians * jacobians).sum(axis=1), 1e-12)
        sampled_lengths = lengths[sample_evenly(np.argsort(lengths), self._options.baseline_sample_count)]
        centers = camera.center + np.append(0, sampled_lengths)[:, None] * direction
        points_in_camera = (points[:, :3] - points[:, 3:] * centers[:, None]) @ camera.rotation
        errors_px = norm(camera.intrinsics.project(points_in_camera) - pixels)
        costs = np.minimum(errors_px, self._threshold_px).sum(axis=1)
        return Cameras(camera.rotation, centers[costs.argmin()], camera.intrinsics)
