"""Tracks features from one image to another: pyramidal Lucas-Kanade flow, refined by affine template alignment.

Throughout, `pixels` are at full resolution, `points` are in coarse pixels, and `global_motion` is a (3, 3) affine
transform from the coarse source image to the coarse target image.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from ..common.arrays import BoolArray, FloatArray, IntArray, norm, sample_evenly
from ..geometry.sampling import get_image_size
from .global_motion import estimate_global_motion, match_orb_features, transform_points
from .options import TrackingOptions
from .patches import PATCH_RADIUS, Patches
from .tracking_image import TrackingImage

_MIN_PATCH_COUNT = 4


@dataclass(frozen=True)
class StepResult:
    patches: Patches
    """Aligned to the target image."""
    dissimilarity: FloatArray
    """(N,) infinite where the feature is lost."""

    def is_tracked(self, options: TrackingOptions) -> BoolArray:
        """(N,) whether the dissimilarity is below a threshold that adapts to its median."""
        min_threshold, max_threshold = options.dissimilarity_threshold_range
        plausible = self.dissimilarity[self.dissimilarity < max_threshold]
        if not len(plausible):
            return np.zeros(len(self.dissimilarity), bool)
        threshold = np.clip(options.dissimilarity_median_ratio * np.median(plausible), min_threshold, max_threshold)
        return self.dissimilarity < float(threshold)

    def update_from_retry(self, rows: IntArray, retry: "StepResult") -> None:
        """Replaces those of `rows` for which `retry`, a result for only these rows, has a lower dissimilarity."""
        is_better = retry.dissimilarity < self.dissimilarity[rows]
        self.patches[rows[is_better]] = retry.patches[is_better]
        self.dissimilarity[rows[is_better]] = retry.dissimilarity[is_better]


def track_guided_points(
    source: TrackingImage,
    target: TrackingImage,
    pixels: FloatArray,
    predicted_pixels: FloatArray,
    options: TrackingOptions,
) -> tuple[FloatArray, BoolArray]:
    """Tracks `pixels` (N, 2) into a non-adjacent frame, starting at `predicted_pixels`.

    Returns their positions in `target`, and which of them were found.
    """
    patches = Patches.from_image(source, pixels, options)
    guide_matches = source.convert_to_coarse(pixels), target.convert_to_coarse(predicted_pixels)
    step = _track_from_matches(source, target, patches, *guide_matches, options)
    if step.is_tracked(options).mean() < options.orb_retry_survival_ratio:
        source_points, target_points = match_orb_features(source, target, options)
        if len(source_points) >= options.motion_min_match_count:
            retry = _track_from_matches(source, target, patches, source_points, target_points, options)
            if retry.is_tracked(options).sum() > step.is_tracked(options).sum():
                step = retry
    return step.patches.pixels, step.is_tracked(options) & patches.is_corner(options)


def track_next_frame(
    source: TrackingImage,
    target: TrackingImage,
    patches: Patches,
    previous_motion: FloatArray,
    velocities: FloatArray,
    options: TrackingOptions,
) -> tuple[StepResult, FloatArray]:
    """Returns the result and this step's global motion.

    `previous_motion` is the previous step's. `velocities` (N, 2) are in pixels per frame, and NaN for new features.
    """
    if len(patches) < _MIN_PATCH_COUNT:
        return StepResult(patches, np.full(len(patches), np.inf)), np.eye(3)
    start_points = source.convert_to_coarse(patches.pixels)
    step = _track_by_prediction(source, target, patches, previous_motion, velocities, options) or track_patches(
        source, target, patches, previous_motion, parallax=np.zeros(2), options=options
    )

    def retry_lost_features(source_points: FloatArray, target_points: FloatArray) -> None:
        lost_rows = np.flatnonzero(~step.is_tracked(options))
        if len(source_points) >= options.motion_min_match_count and len(lost_rows):
            retry = _track_from_matches(source, target, patches[lost_rows], source_points, target_points, options)
            step.update_from_retry(lost_rows, retry)

    def get_tracked_points() -> tuple[FloatArray, FloatArray]:
        is_tracked = step.is_tracked(options)
        return start_points[is_tracked], target.convert_to_coarse(step.patches.pixels[is_tracked])

    if step.is_tracked(options).mean() < options.orb_retry_survival_ratio:
        retry_lost_features(*match_orb_features(source, target, options))
    if step.is_tracked(options).mean() < options.neighbor_retry_survival_ratio:
        retry_lost_features(*get_tracked_points())
    return step, estimate_global_motion(*get_tracked_points(), target, options)


def track_patches(
    source: TrackingImage,
    target: TrackingImage,
    patches: Patches,
    global_motion: FloatArray,
    parallax: FloatArray,
    options: TrackingOptions,
) -> StepResult:
    """Optical flow starts at `global_motion` plus `parallax`, which is (2,) or (N, 2) in coarse pixels."""
    flow_pixels, has_flow = _compute_optical_flow(source, target, patches.pixels, global_motion, parallax, options)
    return _align_patches(target, patches, flow_pixels, global_motion, is_valid=has_flow, options=options)


def _track_from_matches(
    source: TrackingImage,
    target: TrackingImage,
    patches: Patches,
    source_points: FloatArray,
    target_points: FloatArray,
    options: TrackingOptions,
) -> StepResult:
    """Starts each feature at the matches' global motion, plus the median parallax of its three nearest matches."""
    global_motion = estimate_global_motion(source_points, target_points, target, options)
    nearest = KDTree(source_points).query(source.convert_to_coarse(patches.pixels), 3)[1]
    match_parallax = target_points - transform_points(global_motion, source_points)
    return track_patches(
        source, target, patches, global_motion, parallax=np.median(match_parallax[nearest], axis=1), options=options
    )


def _track_by_prediction(
    source: TrackingImage,
    target: TrackingImage,
    patches: Patches,
    global_motion: FloatArray,
    velocities: FloatArray,
    options: TrackingOptions,
) -> StepResult | None:
    """The fast path: replaces optical flow with constant-velocity prediction and one affine correction.

    The correction is fitted to the optical flow of a few probe features. Returns None if they do not fit it.
    """
    has_velocity = np.isfinite(velocities[:, 0])
    probe_count = options.prediction_probe_count
    if has_velocity.sum() < max(2 * probe_count, options.prediction_min_inlier_ratio * len(has_velocity)):
        return None
    pixels = patches.pixels
    probe_rows = sample_evenly(np.flatnonzero(has_velocity), probe_count)
    probe_pixels, is_inlier = _compute_optical_flow(
        source, target, pixels[probe_rows], global_motion, parallax=np.zeros(2), options=options
    )
    extrapolated = np.column_stack([pixels + np.nan_to_num(velocities), np.ones(len(pixels))])
    # Least trimmed squares.
    for _ in range(2):
        correction = np.linalg.lstsq(extrapolated[probe_rows[is_inlier]], probe_pixels[is_inlier])[0]
        predicted_pixels = extrapolated @ correction
        residuals = norm(predicted_pixels[probe_rows] - probe_pixels) / target.sample_spacing_px
        is_inlier = residuals <= np.sort(residuals)[int(options.prediction_min_inlier_ratio * probe_count)]
    if residuals[is_inlier].max() > options.prediction_max_residual_samples:
        return None
    step = _align_patches(target, patches, predicted_pixels, global_motion, is_valid=has_velocity, options=options)
    lost_rows = np.flatnonzero(~step.is_tracked(options) & (_is_patch_inside(target, predicted_pixels) | ~has_velocity))
    if len(lost_rows):
        retry = track_patches(source, target, patches[lost_rows], global_motion, parallax=np.zeros(2), options=options)
        step.update_from_retry(lost_rows, retry)
    return step


def _compute_optical_flow(
    source: TrackingImage,
    target: TrackingImage,
    pixels: FloatArray,
    global_motion: FloatArray,
    parallax: FloatArray,
    options: TrackingOptions,
) -> tuple[FloatArray, BoolArray]:
    """The positions of `pixels` in `target`, and for which of them the flow was found."""
    source_image = source.coarse
    source_points = source.convert_to_coarse(pixels)
    predicted_points = transform_points(global_motion, source_points)
    if np.abs(global_motion[:2, :2] - np.eye(2)).max() > options.flow_prewarp_threshold:
        # Lucas-Kanade models only translation. Warping the source image first compensates for roll and zoom.
        target_size = get_image_size(target.coarse).tolist()
        source_image = cv2.warpAffine(source_image, global_motion[:2], target_size, borderValue=128)
        source_points = predicted_points
    target_points, status, _ = cv2.calcOpticalFlowPyrLK(
        source_image,
        target.coarse,
        source_points,
        (predicted_points + parallax).astype(np.float32),
        winSize=(options.flow_window_px, options.flow_window_px),
        maxLevel=options.flow_max_pyramid_level,
        criteria=(
            cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS,
            options.flow_max_iterations,
            options.flow_convergence_px,
        ),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return target.convert_from_coarse(target_points.reshape(-1, 2)), status.ravel() == 1


def _align_patches(
    image: TrackingImage,
    patches: Patches,
    initial_pixels: FloatArray,
    global_motion: FloatArray,
    is_valid: BoolArray,
    options: TrackingOptions,
) -> StepResult:
    """A feature is lost if it is not `is_valid`, leaves the image, moves far in alignment, or is poorly localised."""
    roll = np.arctan2(global_motion[1, 0] - global_motion[0, 1], global_motion[0, 0] + global_motion[1, 1])
    rotation = np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]])
    aligned = patches.move_to_pixels(initial_pixels, rotation)
    dissimilarity = aligned.align_in_place(image, options)
    is_consistent = norm(aligned.pixels - initial_pixels) < options.max_alignment_correction_px * image.coarse_scale[0]
    is_localized = dissimilarity < patches.cornerness * options.max_position_uncertainty_samples**2
    is_found = is_valid & _is_patch_inside(image, aligned.pixels) & is_consistent & is_localized
    return StepResult(aligned, np.where(is_found, dissimilarity, np.inf))


def _is_patch_inside(image: TrackingImage, pixels: FloatArray) -> BoolArray:
    margin_px = PATCH_RADIUS * image.sample_spacing_px
    is_inside = (pixels > margin_px) & (pixels < get_image_size(image.fine) - margin_px)
    return is_inside[:, 0] & is_inside[:, 1]
