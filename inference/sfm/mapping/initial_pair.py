"""Two-view geometry before mapping: the initial image pair, the initial focal length and the homography test."""

import logging
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...common.arrays import FloatArray, IntArray, dot, norm, normalize, sample_evenly
from ...geometry.ransac import PoseEstimate, compute_homography_inlier_ratio, estimate_relative_pose
from ...reconstruction.reconstruction import Reconstruction
from .options import MappingOptions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class InitialPair:
    first_image_id: int
    second_image_id: int
    first_from_second: PoseEstimate
    score: float


def find_candidate_pairs(image_ids: IntArray, covisibility: sparse.csr_array, options: MappingOptions) -> IntArray:
    """Returns (N, 2) ascending pairs of `image_ids`, with short and long baselines, from the whole shot."""
    pairs = set()
    for reference_id in sample_evenly(image_ids, options.pair_reference_image_count).tolist():
        track_counts = covisibility[[reference_id]].toarray()[0][image_ids] * (image_ids != reference_id)
        for ratio in options.pair_covisibility_ratios:
            is_eligible = track_counts >= max(ratio * track_counts.max(), options.min_pair_correspondence_count)
            if not is_eligible.any():
                continue
            # The lowest covisibility indicates the widest baseline. The frame gap breaks ties where no track ends.
            eligible_ids = image_ids[is_eligible]
            order = np.lexsort((-np.abs(eligible_ids - reference_id), track_counts[is_eligible]))
            other_id = int(eligible_ids[order[0]])
            pairs.add((min(reference_id, other_id), max(reference_id, other_id)))
    return np.array(sorted(pairs), int).reshape(-1, 2)


def select_initial_pair(reconstruction: Reconstruction, pairs: IntArray, options: MappingOptions) -> InitialPair | None:
    """Returns the best-scoring of `pairs` (N, 2), or None if none has a relative pose."""
    scored_pairs = [
        pair
        for first_id, second_id in pairs.tolist()
        if (pair := _score_pair(reconstruction, first_id, second_id, options))
    ]
    if not scored_pairs:
        logger.info(
            "No initial pair: none of %d candidates has %d inliers", len(pairs), options.min_pair_correspondence_count
        )
        return None
    best = max(scored_pairs, key=lambda pair: pair.score)
    logger.info(
        "Initial pair: images %d and %d, %d inliers, score %.3g; %d of %d candidates have a relative pose",
        best.first_image_id,
        best.second_image_id,
        best.first_from_second.inlier_mask.sum(),
        best.score,
        len(scored_pairs),
        len(pairs),
    )
    return best


def search_focal_factors(reconstruction: Reconstruction, pairs: IntArray, options: MappingOptions) -> list[float]:
    """Returns the focal length factors at the peaks of the epipolar MSAC score, those nearest to 1 first.

    There can be two peaks: forward motion also fits a long focal length, which is a local minimum of the adjustment.
    """
    factors = np.array(options.focal_factors)
    msac_scores = np.zeros(len(factors))
    for first_id, second_id in sample_evenly(pairs, options.sampled_pair_count):
        first_rays, second_rays, threshold_rad = _unproject_correspondences(
            reconstruction, first_id, second_id, options
        )
        first_rays = sample_evenly(first_rays, options.focal_search_track_count)
        second_rays = sample_evenly(second_rays, options.focal_search_track_count)
        for index, factor in enumerate(factors):
            first_scaled = first_rays / [factor, factor, 1]
            second_scaled = second_rays / [factor, factor, 1]
            if pose := estimate_relative_pose(first_scaled, second_scaled, threshold_rad / factor):
                epipolar_lines = np.cross(pose.center, second_scaled @ pose.rotation.T)
                distances = dot(first_scaled, epipolar_lines) / np.maximum(norm(epipolar_lines[:, :2]), 1e-12)
                residuals = distances * factor / threshold_rad
                msac_scores[index] += np.maximum(1 - residuals**2, 0).mean()
    scores = (msac_scores + 1e-9) * (1 - options.focal_deviation_penalty * np.abs(np.log(factors)))
    padded_scores = np.pad(scores, 1)
    is_local_maximum = scores >= np.maximum(padded_scores[:-2], padded_scores[2:])
    is_peak = is_local_maximum & (scores > options.min_focal_peak_ratio * scores.max())
    peak_factors = sorted(factors[is_peak].tolist(), key=lambda factor: abs(np.log(factor)))
    logger.info("Focal factors %s score %s; candidates: %s", options.focal_factors, scores.round(2), peak_factors)
    return peak_factors


def is_homography_dominant(reconstruction: Reconstruction, keyframe_ids: IntArray, options: MappingOptions) -> bool:
    """Whether a homography explains most tracks even in the sampled pair with the most parallax."""
    pairs = find_candidate_pairs(keyframe_ids, reconstruction.observations.compute_covisibility(), options)
    inlier_ratios = []
    for first_id, second_id in sample_evenly(pairs, options.sampled_pair_count):
        first_rays, second_rays, threshold_rad = _unproject_correspondences(
            reconstruction, first_id, second_id, options
        )
        homography_threshold_rad = options.homography_threshold_factor * threshold_rad
        inlier_ratios.append(compute_homography_inlier_ratio(first_rays, second_rays, homography_threshold_rad))
    lowest_ratio = min(inlier_ratios, default=1.0)
    logger.info(
        "Lowest homography inlier ratio of %d pairs: %.3f (a tripod is fitted above %.2f)",
        len(inlier_ratios),
        lowest_ratio,
        options.min_homography_inlier_ratio,
    )
    return lowest_ratio > options.min_homography_inlier_ratio


def _unproject_correspondences(
    reconstruction: Reconstruction, first_id: int, second_id: int, options: MappingOptions
) -> tuple[FloatArray, FloatArray, float]:
    """Returns each image's camera-space rays (N, 3) of the shared tracks, and the inlier threshold in radians."""
    observations = reconstruction.observations
    intrinsics = reconstruction.cameras.intrinsics
    first_rows, second_rows = observations.find_weighted_correspondences(first_id, second_id)
    return (
        intrinsics[first_id].unproject(observations.pixel[first_rows]),
        intrinsics[second_id].unproject(observations.pixel[second_rows]),
        options.two_view_threshold_px * reconstruction.pixel_scale / intrinsics.focal_px[first_id, 0],
    )


def _score_pair(
    reconstruction: Reconstruction, first_id: int, second_id: int, options: MappingOptions
) -> InitialPair | None:
    first_rays, second_rays, threshold_rad = _unproject_correspondences(reconstruction, first_id, second_id, options)
    pose = estimate_relative_pose(first_rays, second_rays, threshold_rad)
    if pose is None or pose.inlier_mask.sum() < options.min_pair_correspondence_count:
        logger.debug("Pair (%d, %d): no relative pose from %d correspondences", first_id, second_id, len(first_rays))
        return None
    inlier_ratio = pose.inlier_mask.mean()
    first_rays = first_rays[pose.inlier_mask]
    second_rays = second_rays[pose.inlier_mask]
    # Two views of a plane have two solutions, and the false one often shows more parallax.
    non_planarity = 1.02 - compute_homography_inlier_ratio(first_rays, second_rays, 2 * threshold_rad)
    parallax_deg = np.degrees(norm(normalize(first_rays) - normalize(second_rays @ pose.rotation.T)))
    total_parallax_deg = np.minimum(parallax_deg, options.pair_parallax_cap_deg).sum()
    # Tracks that cover the image are likely static, and constrain the pose better than a cluster does.
    coverage = np.sqrt(max(np.linalg.det(np.cov(first_rays[:, :2].T)), 0))
    score = total_parallax_deg * inlier_ratio**2 * non_planarity * coverage
    logger.debug(
        "Pair (%d, %d): score %.3g from total parallax %.1f deg, inlier ratio %.3f, non-planarity %.3f, coverage %.4f",
        first_id,
        second_id,
        score,
        total_parallax_deg,
        inlier_ratio,
        non_planarity,
        coverage,
    )
    return InitialPair(first_id, second_id, pose, float(score))
