"""The global affine motion between two images, which initialises optical flow. All points are in coarse pixels."""

import cv2
import numpy as np

from ..common.arrays import FloatArray, norm, sample_evenly
from .options import TrackingOptions
from .tracking_image import TrackingImage


def match_orb_features(
    source: TrackingImage, target: TrackingImage, options: TrackingOptions
) -> tuple[FloatArray, FloatArray]:
    """Approximate correspondences, (M, 2) in each image, for a displacement of any size."""
    source_points, source_descriptors = source.orb_features
    target_points, target_descriptors = target.orb_features
    if min(len(source_points), len(target_points)) < options.motion_min_match_count:
        return np.zeros((0, 2)), np.zeros((0, 2))
    distances, nearest = cv2.batchDistance(
        source_descriptors, target_descriptors, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2
    )
    is_distinctive = distances[:, 0] < options.orb_max_distance_ratio * distances[:, 1]
    source_points = source_points[is_distinctive]
    target_points = target_points[nearest[is_distinctive, 0]]
    global_motion = estimate_global_motion(source_points, target_points, target, options)
    parallax_px = norm(transform_points(global_motion, source_points) - target_points)
    is_inlier = parallax_px < options.orb_max_parallax_ratio * max(target.coarse.shape)
    return source_points[is_inlier], target_points[is_inlier]


def estimate_global_motion(
    source_points: FloatArray, target_points: FloatArray, image: TrackingImage, options: TrackingOptions
) -> FloatArray:
    """A (3, 3) affine transform from source to target, or the identity if estimation fails.

    It is not a full homography, because perspective terms are unstable with few noisy matches.
    """
    if len(source_points) < options.motion_min_match_count:
        return np.eye(3)
    affine, _ = cv2.estimateAffine2D(
        sample_evenly(source_points, options.motion_max_match_count),
        sample_evenly(target_points, options.motion_max_match_count),
        ransacReprojThreshold=options.motion_inlier_threshold_ratio * max(image.coarse.shape),
        maxIters=options.motion_max_ransac_iterations,
    )
    min_area_ratio, max_area_ratio = options.motion_area_ratio_range
    if affine is None or not min_area_ratio < np.linalg.det(affine[:, :2]) < max_area_ratio:
        return np.eye(3)
    return np.vstack([affine, [0, 0, 1]])


def transform_points(affine: FloatArray, points: FloatArray) -> FloatArray:
    return (points @ affine[:2, :2].T + affine[:2, 2]).astype(np.float32)
