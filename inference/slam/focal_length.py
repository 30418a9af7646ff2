"""Focal length from a pointmap by Weiszfeld's algorithm, as in DUSt3R. MASt3R predicts no intrinsics."""

import numpy as np

from ..common.arrays import dot, norm
from ..geometry.field_of_view import FIELD_OF_VIEW_BOUNDS_RAD, compute_focal_px
from ..geometry.intrinsics import create_pixel_grid
from ..geometry.sampling import get_image_size
from .keyframes import Keyframe
from .options import SlamOptions


def estimate_focal_length(keyframe: Keyframe, options: SlamOptions) -> float:
    """In pointmap pixels. Minimises the confidence-weighted sum of unsquared reprojection errors."""
    size = get_image_size(keyframe.points)
    subsample = np.s_[:: options.focal_sample_stride_px, :: options.focal_sample_stride_px]
    points = keyframe.points[subsample].astype(float)
    is_in_front = points[..., 2] > options.focal_min_axis_cosine * norm(points)
    normalized_xy = points[is_in_front, :2] / points[is_in_front, 2:]
    centered_pixels = (create_pixel_grid(size) - size / 2)[subsample][is_in_front]
    confidence = keyframe.confidence[subsample][is_in_front].astype(float)
    weights = confidence
    focal_px = 0.0
    for _ in range(options.focal_iteration_count):
        denominator = max(weights @ dot(normalized_xy, normalized_xy), 1e-12)
        focal_px = weights @ dot(normalized_xy, centered_pixels) / denominator
        errors_px = norm(focal_px * normalized_xy - centered_pixels)
        weights = confidence / np.maximum(errors_px, options.focal_min_error_px)
    max_focal_px, min_focal_px = compute_focal_px(size.max(), FIELD_OF_VIEW_BOUNDS_RAD)
    return float(np.clip(focal_px, min_focal_px, max_focal_px))
