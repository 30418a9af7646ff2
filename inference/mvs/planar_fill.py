"""Textureless regions. One whose boundary is coplanar is filled with a RANSAC plane; the sky gets no depth."""

import cv2
import numpy as np
import scipy

from ..common.arrays import BoolArray, ByteArray, FloatArray
from .options import DepthOptions


def detect_sky(color: ByteArray, has_depth: BoolArray, options: DepthOptions) -> BoolArray:
    """Uniform blue or overexposed regions that touch the top row and mostly lack a reliable, finite depth."""
    is_uniform = _compute_gradient(color) < options.fill_max_gradients[0]
    red, _, blue = cv2.split(color.astype(np.int16))
    has_sky_color = (blue - red > options.sky_min_blue_excess) | (color.min(axis=2) > options.sky_min_white_level)
    _, labels = cv2.connectedComponents((is_uniform & has_sky_color).view(np.uint8))
    matched_ratios = np.bincount(labels.ravel(), has_depth.ravel()) / np.bincount(labels.ravel())
    top_labels = np.setdiff1d(labels[0], [0])
    is_sky = np.isin(labels, top_labels[matched_ratios[top_labels] < options.sky_max_matched_ratio])
    # The boundary pixels are not uniform, and would take the depth of the foreground.
    return scipy.ndimage.binary_dilation(is_sky, np.ones((3, 3), bool))


def fill_textureless_planes(
    color: ByteArray, rays: FloatArray, inverse_depth: FloatArray, has_depth: BoolArray, options: DepthOptions
) -> FloatArray:
    """The inverse depth (height, width) of the planar textureless regions; 0 elsewhere."""
    filled = np.zeros_like(inverse_depth)
    gradient = _compute_gradient(color)
    rng = np.random.default_rng(0)
    margin_px = options.fill_boundary_px
    boundary_kernel = np.ones((2 * margin_px + 1, 2 * margin_px + 1), np.uint8)
    for max_gradient in options.fill_max_gradients:
        is_uniform = (gradient < max_gradient) & (filled == 0)
        opened = cv2.morphologyEx(is_uniform.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
        _, labels = cv2.connectedComponents(opened, connectivity=4)
        for label, bounds in enumerate(scipy.ndimage.find_objects(labels), 1):
            roi = tuple(slice(max(axis.start - margin_px, 0), axis.stop + margin_px) for axis in bounds)
            region = labels[roi] == label
            if (region & ~has_depth[roi]).sum() < options.fill_min_pixel_count:
                continue
            dilated_region = cv2.dilate(region.view(np.uint8), boundary_kernel).view(bool)
            plane = _fit_plane(rays[roi], inverse_depth[roi], dilated_region & has_depth[roi], region, rng, options)
            if plane is not None:
                should_fill = region | (dilated_region & (filled[roi] == 0))
                filled[roi] = np.where(should_fill, np.maximum(rays[roi] @ plane, 0), filled[roi])
    return filled


def _fit_plane(
    rays: FloatArray,
    inverse_depth: FloatArray,
    support: BoolArray,
    region: BoolArray,
    rng: np.random.Generator,
    options: DepthOptions,
) -> FloatArray | None:
    """The plane (3,) with inverse_depth = rays @ plane on `support`, by MSAC. None unless it constrains `region`."""
    if support.sum() < options.fill_min_inlier_count:
        return None
    support_rays = rays[support]
    measured = inverse_depth[support]
    triples = rng.integers(len(measured), size=(options.fill_hypothesis_count, 3))
    hypotheses = (np.linalg.pinv(support_rays[triples]) @ measured[triples, None])[..., 0]
    stride = len(measured) // options.fill_max_sample_count + 1
    relative_errors = np.abs(hypotheses @ support_rays[::stride].T / measured[::stride] - 1)
    plane = hypotheses[np.minimum(relative_errors, options.fill_inlier_depth_ratio).sum(axis=1).argmin()]
    for _ in range(3):
        is_inlier = np.abs(support_rays @ plane / measured - 1) < options.fill_inlier_depth_ratio
        plane = np.linalg.lstsq(support_rays[is_inlier], measured[is_inlier])[0]
    if is_inlier.mean() < options.fill_min_inlier_ratio or is_inlier.sum() < options.fill_min_inlier_count:
        return None
    # Inliers along a single edge leave the rotation about that edge unconstrained.
    hull = np.zeros(region.shape, np.uint8)
    cv2.fillConvexPoly(hull, cv2.convexHull(np.argwhere(support)[is_inlier, ::-1].astype(np.int32)), 1)
    return plane if hull[region].mean() > options.fill_min_hull_coverage_ratio else None


def _compute_gradient(color: ByteArray) -> FloatArray:
    """The 3x3 morphological gradient of the channel where it is largest."""
    return cv2.morphologyEx(color, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2)
