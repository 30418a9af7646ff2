"""Restarts incremental mapping from other initial pairs and focal lengths until the result fits well or repeats.

A poor initial pair or focal length leads to a local minimum that bundle adjustment does not leave.
"""

import logging
from collections.abc import Collection

import numpy as np

from ...common.arrays import IntArray
from ...common.progress import ProgressCallback, scale_progress
from ...geometry.camera_models.fisheye import FisheyeCameraModel
from ...geometry.intrinsics import Intrinsics
from ...geometry.model_conversion import convert_camera_model
from ...optim.parameters import BASIC_LENS_PARAMETERS, PRINCIPAL_POINT_PARAMETERS, FreeParameters
from ...optim.priors import Priors
from ...optim.robust_refinement import adjust_and_filter_in_place
from ...optim.scoring import MIN_ZOOM_SCORE_RATIO, compute_score_ratio
from ...reconstruction.reconstruction import Reconstruction
from ...reconstruction.types import FootageKind
from ..selection.motion_models import has_parallax
from .incremental_mapper import IncrementalMapper
from .initial_pair import InitialPair, find_candidate_pairs, search_focal_factors, select_initial_pair
from .options import MappingOptions
from .static_tracks import has_outlier_region
from .zoom_detection import has_zoom_evidence, is_telephoto

logger = logging.getLogger(__name__)


def reconstruct_with_restarts(
    unregistered: Reconstruction,
    keyframe_ids: IntArray,
    priors: Priors,
    kind: FootageKind,
    is_exhaustive: bool,
    report_progress: ProgressCallback,
    options: MappingOptions,
) -> Reconstruction | None:
    """Reconstructs a free camera from the observations and prior intrinsics of `unregistered`.

    `is_exhaustive` allows more attempts, and a last one with a focal length per image.
    """
    search = _RestartSearch(unregistered, keyframe_ids, priors, kind, report_progress, options)
    best = search.reconstruct_fixed_focal(is_exhaustive)
    if best and is_exhaustive:
        best = search.select_wide_angle_start(best)
    if best and is_exhaustive and priors.constraints.allows_zoom:
        return search.select_focal_model(best)
    return best


class _RestartSearch:
    def __init__(
        self,
        unregistered: Reconstruction,
        keyframe_ids: IntArray,
        priors: Priors,
        kind: FootageKind,
        report_progress: ProgressCallback,
        options: MappingOptions,
    ) -> None:
        self._unregistered = unregistered
        self._keyframe_ids = keyframe_ids
        self._priors = priors
        self._is_sequence = kind == "sequence"
        self._report_progress = report_progress
        self._options = options
        self._covisibility = unregistered.observations.compute_covisibility()
        # Two views cannot constrain two unknown cameras, so pairs come from the most frequent camera if it has any.
        camera_ids = unregistered.camera_ids[keyframe_ids]
        same_camera_image_ids = keyframe_ids[camera_ids == np.bincount(camera_ids).argmax()]
        self._candidate_pairs = find_candidate_pairs(same_camera_image_ids, self._covisibility, options)
        if not len(self._candidate_pairs):
            self._candidate_pairs = find_candidate_pairs(keyframe_ids, self._covisibility, options)
        self._is_calibrated = bool(priors.is_focal_measured[self._candidate_pairs].all())

    def reconstruct_fixed_focal(self, is_exhaustive: bool) -> Reconstruction | None:
        """Returns the best-scoring attempt with one focal length per camera."""
        options = self._options
        pairs = self._candidate_pairs
        focal_factors = [1.0] if self._is_calibrated else search_focal_factors(self._unregistered, pairs, options)
        prior_focal_px = self._unregistered.cameras.intrinsics.focal_px
        initial = self._unregistered.copy()
        initial.cameras.intrinsics.focal_px[:] *= focal_factors.pop(0)
        best: Reconstruction | None = None
        for attempt_index in range(options.max_attempt_count if is_exhaustive else options.max_quick_attempt_count):
            pair = select_initial_pair(initial, pairs, options)
            if pair is None:
                break
            candidate = self._run_attempt(initial, pair, attempt_index, has_zoom=False)
            score_ratio = np.inf if best is None else compute_score_ratio(candidate, best)
            if best is None or score_ratio > 1:
                best = candidate
            initial_focal_px = initial.cameras.intrinsics.focal_px[pair.first_image_id, 0]
            solved_focal_px = best.cameras.intrinsics.focal_px[pair.first_image_id, 0]
            log_focal_change = abs(np.log(solved_focal_px / initial_focal_px))
            inlier_ratio = best.compute_inlier_ratio()
            logger.info(
                "Attempt %d: %d of %d keyframes, score ratio %.3f to the previous best. Best so far: inlier ratio "
                "%.3f, focal length %.1f px from %.1f px (log change %.3f, maximum %.2f)",
                attempt_index + 1,
                len(candidate.registered_image_ids),
                len(self._keyframe_ids),
                score_ratio,
                inlier_ratio,
                solved_focal_px,
                initial_focal_px,
                log_focal_change,
                options.max_log_focal_change,
            )
            if abs(score_ratio - 1) <= options.repeated_score_tolerance:
                logger.info("No restart: the score ratio is within %.2f of 1", options.repeated_score_tolerance)
                break
            if (
                self._is_well_fitted(best)
                and has_parallax(best, options.selection)
                and log_focal_change < options.max_log_focal_change
            ):
                logger.info("No restart: the reconstruction fits well, with parallax and a stable focal length")
                break
            if focal_factors and (
                log_focal_change > options.max_log_focal_change or inlier_ratio < options.well_fitted_inlier_ratio
            ):
                logger.info("Next attempt: %.2f times the prior focal length", focal_factors[0])
                initial.cameras.intrinsics.focal_px[:] = prior_focal_px * focal_factors.pop(0)
                continue
            if is_exhaustive and attempt_index > 0 and self._has_model_mismatch(best):
                logger.info("No restart: a moving object or a zoom explains the poor fit")
                break
            if len(best.registered_image_ids) > len(self._keyframe_ids) / 2:
                initial.cameras.intrinsics[:] = best.cameras.intrinsics
            pairs = _select_restart_pairs(pairs, pair, candidate)
            logger.debug("%d candidate pairs remain for a restart", len(pairs))
        return best

    def select_wide_angle_start(self, best: Reconstruction) -> Reconstruction:
        """Returns `best`, or a better attempt that starts with a fisheye's distortion.

        From an undistorted start, a fisheye can end at a very short focal length without any barrel distortion.
        """
        options = self._options
        solved = best.cameras.intrinsics[best.registered_image_ids[0]]
        is_very_wide = solved.focal_px[0] < options.fisheye_focal_ratio * solved.size.max()
        if self._is_calibrated or not is_very_wide or solved.distortion[0] < 0:
            return best
        prior = self._unregistered.cameras.intrinsics
        focal_factors = options.fisheye_focal_ratio * prior.size.max(axis=1) / prior.focal_px[:, 0]
        fisheye = Intrinsics.create_centered(prior.size, prior.focal_px * focal_factors[:, None], FisheyeCameraModel())
        initial = self._unregistered.with_intrinsics(convert_camera_model(fisheye, prior.model))
        pair = select_initial_pair(initial, self._candidate_pairs, options)
        if pair is None:
            return best
        candidate = self._run_attempt(initial, pair, options.max_attempt_count, has_zoom=False)
        score_ratio = compute_score_ratio(candidate, best)
        logger.info("Attempt from a fisheye's distortion: score ratio %.3f (minimum 1)", score_ratio)
        return candidate if score_ratio > 1 else best

    def select_focal_model(self, fixed: Reconstruction) -> Reconstruction:
        """Returns `fixed`, or a reconstruction with a focal length per image if that scores clearly higher."""
        options = self._options
        is_zoom_specified = bool(self._priors.constraints.has_zoom)
        if not (is_zoom_specified or self._has_variable_focal_evidence(fixed)):
            logger.info("Focal length: fixed, since nothing indicates that it varies")
            return fixed
        initial = self._unregistered.copy()
        pairs = self._candidate_pairs
        if self._is_sequence:
            # Only frames close in time have nearly the same focal length.
            frame_gaps = np.ptp(pairs, axis=1)
            pairs = pairs[frame_gaps <= np.median(frame_gaps)]
        else:
            initial.images = initial.images.with_camera_per_image()
        if not (is_telephoto(fixed, options) or self._has_many_outliers(fixed)):
            initial.cameras.intrinsics.focal_px[:] = fixed.cameras.intrinsics.focal_px
        pair = select_initial_pair(initial, pairs, options)
        if pair is None:
            logger.info("Focal length: fixed, since the variable hypothesis has no initial pair")
            return fixed
        variable = self._run_attempt(initial, pair, options.max_attempt_count, has_zoom=self._is_sequence)
        score_ratio = compute_score_ratio(variable, fixed)
        min_score_ratio = 1 if is_zoom_specified else MIN_ZOOM_SCORE_RATIO
        is_variable = score_ratio > min_score_ratio
        logger.info(
            "Focal length: %s; variable over fixed score ratio %.3f (minimum %.2f)",
            "variable" if is_variable else "fixed",
            score_ratio,
            min_score_ratio,
        )
        if not is_variable:
            return fixed
        return self._select_off_center_lens(variable) if self._is_sequence and not is_zoom_specified else variable

    def _select_off_center_lens(self, zoom: Reconstruction) -> Reconstruction:
        """Returns `zoom`, or a fixed lens with a free principal point that fits as well: a crop can mimic a zoom."""
        pair = select_initial_pair(self._unregistered, self._candidate_pairs, self._options)
        if pair is None:
            return zoom
        lens_parameters = (*BASIC_LENS_PARAMETERS, *PRINCIPAL_POINT_PARAMETERS)
        cropped = self._run_attempt(
            self._unregistered, pair, self._options.max_attempt_count + 1, False, lens_parameters
        )
        score_ratio = compute_score_ratio(cropped, zoom)
        logger.info("Off-centre fixed lens over zoom: score ratio %.3f (minimum 1)", score_ratio)
        return cropped if score_ratio > 1 else zoom

    def _run_attempt(
        self,
        initial: Reconstruction,
        pair: InitialPair,
        attempt_index: int,
        has_zoom: bool,
        lens_parameters: Collection[str] = BASIC_LENS_PARAMETERS,
    ) -> Reconstruction:
        # The number of attempts is unknown, so each takes half of the remaining progress range.
        report_progress = scale_progress(self._report_progress, 1 - 0.5**attempt_index, 1 - 0.5 ** (attempt_index + 1))
        reconstruction = initial.copy()
        mapper = IncrementalMapper(
            reconstruction,
            self._keyframe_ids,
            self._covisibility,
            self._priors,
            has_zoom,
            self._options,
            lens_parameters,
        )
        mapper.register_initial_pair(pair)
        mapper.register_remaining_keyframes(report_progress)
        free_parameters = FreeParameters(reconstruction.registered_image_ids, lens_parameters, zoom=has_zoom)
        adjust_and_filter_in_place(reconstruction, free_parameters, self._priors, round_count=1)
        return reconstruction

    def _is_well_fitted(self, reconstruction: Reconstruction) -> bool:
        """Whether nearly every keyframe has a high inlier ratio."""
        options = self._options
        observations = reconstruction.observations
        is_multi_view = observations.track_lengths[observations.track_id] >= 2
        observation_counts = observations.count_votes_per_image(is_multi_view)
        inlier_ratios = reconstruction.count_inliers_per_image() / np.maximum(observation_counts, 1)
        low_inlier_ratio = np.quantile(inlier_ratios[self._keyframe_ids], options.well_fitted_image_quantile)
        logger.info(
            "Keyframe inlier ratio at quantile %.2f: %.3f (well fitted above %.2f)",
            options.well_fitted_image_quantile,
            low_inlier_ratio,
            options.well_fitted_inlier_ratio,
        )
        return bool(low_inlier_ratio > options.well_fitted_inlier_ratio)

    def _has_many_outliers(self, reconstruction: Reconstruction) -> bool:
        return reconstruction.compute_inlier_ratio() < self._options.well_fitted_inlier_ratio

    def _has_model_mismatch(self, reconstruction: Reconstruction) -> bool:
        """A moving object or a zoom degrades every attempt equally, and each is handled by a later step."""
        options = self._options
        if has_outlier_region(reconstruction, options.min_competing_motion_ratio, options):
            return True
        allows_zoom = self._is_sequence and self._priors.constraints.allows_zoom
        return allows_zoom and has_zoom_evidence(reconstruction, self._priors, options)

    def _has_variable_focal_evidence(self, fixed: Reconstruction) -> bool:
        if self._is_sequence:
            is_incomplete = len(fixed.registered_image_ids) < len(self._keyframe_ids)
            # An unmodelled zoom turns the tracks that would reveal it into outliers.
            return (
                is_incomplete or self._has_many_outliers(fixed) or has_zoom_evidence(fixed, self._priors, self._options)
            )
        # Without EXIF, photos of one size may still be from different cameras.
        return not (self._is_calibrated or self._is_well_fitted(fixed))


def _select_restart_pairs(pairs: IntArray, previous_pair: InitialPair, previous: Reconstruction) -> IntArray:
    """Returns the unregistered pairs if they are the majority, or else those outside `previous_pair`'s frame range."""
    is_unregistered = ~previous.is_registered[pairs].any(axis=1)
    if is_unregistered.mean() > 0.5:
        return pairs[is_unregistered]
    is_outside = (pairs[:, 1] < previous_pair.first_image_id) | (pairs[:, 0] > previous_pair.second_image_id)
    if is_outside.any():
        return pairs[is_outside]
    return pairs[(pairs != [previous_pair.first_image_id, previous_pair.second_image_id]).any(axis=1)]
