"""Multi-view stereo for one reference image: a plane sweep, refined by dense optical flow (DIS).

Each source image is warped onto the reference image through the current depth, which leaves a small residual flow.
Triangulating that flow updates the depth for the next source. Textureless regions are then filled with planes.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np
import scipy
from scipy.spatial import QhullError

from ..common.arrays import BoolArray, ByteArray, FloatArray, IntArray
from ..geometry.intrinsics import create_pixel_grid
from ..geometry.sampling import get_image_size, sample_image
from ..reconstruction.estimate import DepthMap
from .options import DepthOptions
from .planar_fill import detect_sky, fill_textureless_planes
from .plane_sweep import PlaneSweepResult, sweep_planes
from .stereo_image import StereoImage

_PRIOR_GRID_STEP_PX = 4


@dataclass(frozen=True)
class _Measurement:
    """The triangulation of each reference pixel against one source image."""

    inverse_depth: FloatArray
    weight: FloatArray
    """The inverse variance of `inverse_depth`; 0 where the match failed."""
    is_visible: BoolArray


def compute_stereo_depth(
    reference: StereoImage,
    color: ByteArray,
    sources: Sequence[StereoImage],
    track_pixels: FloatArray,
    track_depths: FloatArray,
    options: DepthOptions,
) -> DepthMap:
    """`sources` are ordered by increasing baseline. `color` and the tracks are those of `reference`."""
    intrinsics = reference.camera.intrinsics
    coarse_reference = reference.downscale(options.sweep_max_pixel_count)
    coarse_sources = [source.downscale(options.sweep_max_pixel_count) for source in sources]
    coarse_size = coarse_reference.camera.intrinsics.size
    prior = _interpolate_tracks(coarse_size, track_pixels * coarse_size / intrinsics.size, 1 / track_depths)
    max_inverse_depth = options.sweep_near_margin_ratio * float(
        np.quantile(1 / track_depths, options.sweep_near_quantile)
    )
    sweep = sweep_planes(coarse_reference, coarse_sources, prior, max_inverse_depth, options)

    initial = _upsample_inverse_depth(sweep.inverse_depth, intrinsics.size, options)
    refined, is_refined, quality = _refine_with_optical_flow(reference, sources, initial, options)
    filled, is_sky = _compute_filled_depth(coarse_reference, color, sweep, refined, is_refined, options)

    radius_squared = reference.rays[..., 0] ** 2 + reference.rays[..., 1] ** 2
    is_valid = ~is_sky & (radius_squared <= intrinsics.max_valid_radius_squared)
    inverse_depth = np.where(is_refined, refined, filled) * is_valid
    has_depth = inverse_depth > 0
    refined_confidence = options.filled_depth_confidence + (1 - options.filled_depth_confidence) * quality
    confidence = np.where(is_refined, refined_confidence, options.filled_depth_confidence) * has_depth
    return DepthMap(has_depth / np.maximum(inverse_depth, np.float32(1e-9)), confidence.astype(np.float16))


def _refine_with_optical_flow(
    reference: StereoImage, sources: Sequence[StereoImage], inverse_depth: FloatArray, options: DepthOptions
) -> tuple[FloatArray, BoolArray, FloatArray]:
    """The refined inverse depth, where it is reliable, and its quality in [0, 1]."""
    measurements: list[_Measurement] = []
    for source in sources:
        measurements.append(_measure_inverse_depth(reference, source, inverse_depth, options))
        refined, weight, inlier_count = _merge_measurements(measurements, options)
        inverse_depth = cv2.medianBlur(np.where(weight > 0, refined, inverse_depth), 5)
    sigma_ratio = 1 / np.maximum(refined * np.sqrt(weight), 1e-9)
    min_inlier_count = np.clip(sum(measurement.is_visible for measurement in measurements), 1, 2)
    is_reliable = (
        (inlier_count >= min_inlier_count)
        & (sigma_ratio < options.max_depth_sigma_ratio)
        & ~_detect_edge_fattening(reference.gray, options)
    )
    precision = np.clip(1 - sigma_ratio / options.max_depth_sigma_ratio, 0, 1)
    return refined, is_reliable, precision * np.sqrt(inlier_count / np.float32(len(sources)))


def _compute_filled_depth(
    coarse_reference: StereoImage,
    color: ByteArray,
    sweep: PlaneSweepResult,
    refined: FloatArray,
    is_refined: BoolArray,
    options: DepthOptions,
) -> tuple[FloatArray, BoolArray]:
    """Inverse depth from the sweep and from planar fill (0 where unknown), and the sky mask, at full resolution."""
    size = get_image_size(refined)
    coarse_size = coarse_reference.camera.intrinsics.size.tolist()
    coarse_color = cv2.resize(color, coarse_size, interpolation=cv2.INTER_AREA)
    coverage = cv2.resize(is_refined.astype(np.float32), coarse_size, interpolation=cv2.INTER_AREA)
    refined_sum = cv2.resize(refined * is_refined, coarse_size, interpolation=cv2.INTER_AREA)
    is_covered = coverage > options.min_refined_coverage_ratio
    is_matched = sweep.is_matched & (sweep.inverse_depth > options.sweep_min_plane_index * sweep.inverse_depth_step)
    inverse_depth = np.where(is_covered, refined_sum / np.maximum(coverage, 1e-6), sweep.inverse_depth)
    has_depth = is_matched | is_covered

    planar = fill_textureless_planes(coarse_color, coarse_reference.rays, inverse_depth, has_depth, options)
    # A coarse pixel on a discontinuity covers several full-resolution pixels, and would fatten the foreground.
    local_range = cv2.morphologyEx(inverse_depth, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    is_continuous = local_range < options.discontinuity_depth_ratio * inverse_depth
    filled = np.where(planar > 0, planar, inverse_depth * (has_depth & is_continuous))
    is_coarse_sky = detect_sky(coarse_color, is_matched & (sweep.inverse_depth > 0), options)
    is_sky = _upsample_inverse_depth((~is_coarse_sky).astype(np.float32), size, options) == 0
    return _upsample_inverse_depth(filled, size, options), is_sky


def _upsample_inverse_depth(inverse_depth: FloatArray, size: IntArray, options: DepthOptions) -> FloatArray:
    """Bilinear within a surface, and nearest-neighbour across a discontinuity."""
    bilinear = cv2.resize(inverse_depth, size.tolist(), interpolation=cv2.INTER_LINEAR)
    nearest = cv2.resize(inverse_depth, size.tolist(), interpolation=cv2.INTER_NEAREST_EXACT)
    return np.where(np.abs(bilinear - nearest) < options.max_interpolation_depth_ratio * nearest, bilinear, nearest)


def _interpolate_tracks(size: IntArray, pixels: FloatArray, inverse_depths: FloatArray) -> FloatArray:
    """A dense inverse depth map: linear on the tracks' Delaunay triangulation, and nearest-neighbour outside it."""
    grid_size = size // _PRIOR_GRID_STEP_PX
    grid = create_pixel_grid(grid_size) * size / grid_size
    interpolated = scipy.interpolate.NearestNDInterpolator(pixels, inverse_depths)(grid)
    # Collinear tracks have no triangulation.
    with suppress(QhullError):
        linear = scipy.interpolate.LinearNDInterpolator(pixels, inverse_depths)(grid)
        interpolated = np.where(np.isnan(linear), interpolated, linear)
    return cv2.resize(cv2.GaussianBlur(interpolated.astype(np.float32), (3, 3), 0), size.tolist())


def _measure_inverse_depth(
    reference: StereoImage, source: StereoImage, inverse_depth: FloatArray, options: DepthOptions
) -> _Measurement:
    intrinsics = source.camera.intrinsics
    rays, center = source.transform_rays_from(reference)
    points = rays + cv2.merge([inverse_depth * component for component in center])
    predicted_pixels = intrinsics.project(points)
    flow = _create_optical_flow().calc(reference.gray, sample_image(source.gray, predicted_pixels), None)
    matched_pixels = sample_image(predicted_pixels, create_pixel_grid(reference.camera.intrinsics.size) + flow)

    # The matched ray (match_x, match_y, 1) is parallel to rays + inverse_depth * center. That gives two equations
    # offset + inverse_depth * slope = 0 in one unknown, which are solved by least squares.
    match_x, match_y, _ = cv2.split(sample_image(source.rays, matched_pixels))
    ray_x, ray_y, ray_z = cv2.split(rays)
    offset_x, offset_y = ray_x - match_x * ray_z, ray_y - match_y * ray_z
    slope_x, slope_y = center[0] - match_x * center[2], center[1] - match_y * center[2]
    slope_squared = slope_x * slope_x + slope_y * slope_y + np.float32(1e-20)
    measured = -(offset_x * slope_x + offset_y * slope_y) / slope_squared
    px_per_unit = np.float32(intrinsics.focal_px[0]) / np.maximum(ray_z + measured * center[2], np.float32(0.05))
    epipolar_error_px = np.abs(offset_x * slope_y - offset_y * slope_x) / np.sqrt(slope_squared) * px_per_unit

    is_visible = intrinsics.is_visible(points, matched_pixels)
    zncc = _compute_zncc(reference.gray, sample_image(source.gray, matched_pixels), options)
    is_valid = (
        is_visible & (measured > 0) & (epipolar_error_px < options.max_epipolar_error_px) & (zncc > options.min_zncc)
    )
    return _Measurement(measured, is_valid * slope_squared * (px_per_unit / options.match_sigma_px) ** 2, is_visible)


def _create_optical_flow() -> cv2.DISOpticalFlow:
    optical_flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    optical_flow.setFinestScale(0)
    optical_flow.setCoarsestScale(3)
    optical_flow.setGradientDescentIterations(10)
    optical_flow.setVariationalRefinementIterations(0)
    return optical_flow


def _compute_zncc(first_image: ByteArray, second_image: ByteArray, options: DepthOptions) -> FloatArray:
    """Zero-mean normalised cross-correlation in a window around each pixel."""
    window = (options.zncc_window_px, options.zncc_window_px)
    first, second = first_image.astype(np.float32), second_image.astype(np.float32)
    first_mean, second_mean = cv2.blur(first, window), cv2.blur(second, window)
    first_variance = cv2.blur(first * first, window) - first_mean * first_mean + options.zncc_noise_variance
    second_variance = cv2.blur(second * second, window) - second_mean * second_mean + options.zncc_noise_variance
    return (cv2.blur(first * second, window) - first_mean * second_mean) / np.sqrt(first_variance * second_variance)


def _detect_edge_fattening(gray: ByteArray, options: DepthOptions) -> BoolArray:
    """Textureless pixels that match only because their window contains a strong edge, as sky does around a tree."""
    local_contrast = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    window_contrast = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, np.ones((9, 9), np.uint8))
    return local_contrast < window_contrast // options.max_edge_contrast_ratio


def _merge_measurements(
    measurements: list[_Measurement], options: DepthOptions
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The weighted mean of the measurements consistent with the most precise one, their total weight and count."""
    best = measurements[0].inverse_depth
    best_weight = measurements[0].weight
    for measurement in measurements[1:]:
        best = np.where(measurement.weight > best_weight, measurement.inverse_depth, best)
        best_weight = np.maximum(best_weight, measurement.weight)
    weighted_sum, total_weight, inlier_count = np.zeros((3, *best.shape), np.float32)
    for measurement in measurements:
        is_inlier = (measurement.inverse_depth - best) ** 2 * measurement.weight < options.max_deviation_sigmas**2
        weight = measurement.weight * is_inlier
        weighted_sum += weight * measurement.inverse_depth
        total_weight += weight
        inlier_count += weight > 0
    return weighted_sum / np.maximum(total_weight, np.float32(1e-20)), total_weight, inlier_count
