"""Vanishing directions of line segments from several images, by sequential hypothesis testing on the unit sphere."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ...common.arrays import BoolArray, FloatArray, IntArray, norm, normalize
from ...geometry.cameras import Cameras
from ...geometry.rotations import compute_tangent_basis
from .options import AlignmentOptions

logger = logging.getLogger(__name__)

_REFINEMENT_ITERATION_COUNT = 6
_MAX_SIGMA_RAD = 0.5
_PRIOR_ODDS_FACTORS = (0.3, 1, 4)
"""A direction may have few of the segments, or most of them. The score takes the best of these."""
_REMOVAL_SIGMAS = 3.0
_SQRT_2_PI = (2 * np.pi) ** 0.5


@dataclass(frozen=True)
class VanishingPoint:
    direction: FloatArray
    """(3,) A unit vector in the solver's frame, with an arbitrary sign."""
    covariance: FloatArray
    """(3, 3) In square radians."""
    confidence: float
    """The probability that the segments do not converge by chance."""


@dataclass(frozen=True)
class _Arcs:
    """Segments as arcs of great circles, in the solver's frame."""

    normals: FloatArray  # (N, 3)
    midpoints: FloatArray  # (N, 3)
    half_length_sines: FloatArray  # (N,)
    sigmas_rad: FloatArray  # (N,) of the orientation
    inlier_priors: FloatArray  # (N,) the probability of belonging to a given vanishing point
    clutter_densities: FloatArray  # (N,) of the orientation under the null hypothesis, per radian

    def __getitem__(self, rows: IntArray) -> "_Arcs":
        return _Arcs(*(values[rows] for values in vars(self).values()))

    def compute_likelihood_ratios(self, directions: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each (M, N): the inlier odds against clutter, and the variance of `direction @ normal`."""
        squared_distances = np.maximum(1 - (directions @ self.midpoints.T) ** 2, 1e-6)
        variances = squared_distances * self.sigmas_rad**2
        squared_residuals = np.minimum((directions @ self.normals.T) ** 2 / variances, 50)
        peaks = self.inlier_priors / (1 - self.inlier_priors) / (_SQRT_2_PI * self.sigmas_rad * self.clutter_densities)
        # The image of a line ends at its vanishing point. The margin also excludes the corners of objects.
        is_outside = squared_distances > (1.3 * self.half_length_sines) ** 2
        return peaks * np.exp(-0.5 * squared_residuals) * is_outside, variances

    def compute_scores(self, directions: FloatArray) -> FloatArray:
        """(M,) The log likelihood ratio of a vanishing point at each direction against none."""
        odds, _ = self.compute_likelihood_ratios(directions)
        prior_odds = self.inlier_priors / (1 - self.inlier_priors)
        return np.max(
            [
                np.log(1 + factor * odds).sum(axis=1) - np.log(1 + factor * prior_odds).sum()
                for factor in _PRIOR_ODDS_FACTORS
            ],
            axis=0,
        )


def find_vanishing_points(
    cameras: Cameras, segments: Sequence[FloatArray], options: AlignmentOptions
) -> list[VanishingPoint]:
    """`segments` holds the endpoints (N, 2, 2) in plate pixels for each of `cameras`."""
    if not any(map(len, segments)):
        return []
    arcs = _build_distinct_arcs(cameras, segments, options)
    logger.info("Line segments: %d distinct of %d", len(arcs.normals), sum(map(len, segments)))
    points: list[VanishingPoint] = []
    for _ in range(options.max_vanishing_point_count):
        if len(arcs.normals) < 3:
            break
        first, second = np.triu_indices(min(len(arcs.normals), options.hypothesis_segment_count), 1)
        hypotheses = normalize(np.cross(arcs.normals[first], arcs.normals[second]))
        direction, covariance = _refine_direction(hypotheses[np.argmax(arcs.compute_scores(hypotheses))], arcs, options)
        odds, variances = (values[0] for values in arcs.compute_likelihood_ratios(direction[None]))
        score = float(arcs.compute_scores(direction[None])[0])
        # Laplace's approximation of the Bayes factor: a precise direction has had more chances to arise from clutter.
        log_occam_factor = np.log(np.linalg.eigvalsh(covariance)[1:]).sum() / 2
        confidence = float(expit(score + log_occam_factor + options.vanishing_point_log_prior_odds))
        logger.debug(
            "Vanishing point (%.3f, %.3f, %.3f): %.1f inliers, score %.1f, confidence %.2f",
            *direction @ cameras.rotation[0],
            np.sum(odds / (1 + odds)),
            score,
            confidence,
        )
        if confidence >= options.min_vanishing_point_confidence:
            points.append(VanishingPoint(direction, covariance, confidence))
        arcs = arcs[np.flatnonzero((arcs.normals @ direction) ** 2 > _REMOVAL_SIGMAS**2 * variances)]
    return points


def rescale_vanishing_points(
    points: Sequence[VanishingPoint], camera_rotation: FloatArray, focal_scale: float
) -> list[VanishingPoint]:
    """The same image points after the focal length of a camera that does not rotate is multiplied by `focal_scale`."""
    stretch = camera_rotation @ np.diag([1, 1, focal_scale]) @ camera_rotation.T
    rescaled = []
    for point in points:
        stretched = stretch @ point.direction
        direction = normalize(stretched)
        jacobian = (np.eye(3) - np.outer(direction, direction)) @ stretch / norm(stretched)
        rescaled.append(VanishingPoint(direction, jacobian @ point.covariance @ jacobian.T, point.confidence))
    return rescaled


def _build_distinct_arcs(cameras: Cameras, segments: Sequence[FloatArray], options: AlignmentOptions) -> _Arcs:
    """The longest segments of the static scene, by descending length."""
    image_indices = np.repeat(np.arange(len(segments)), [len(pixels) for pixels in segments])
    pixels = np.concatenate(segments)
    length_ratios = norm(pixels[:, 1] - pixels[:, 0]) / cameras.intrinsics.size.max(axis=1)[image_indices]
    order = np.argsort(-length_ratios, kind="stable")[: 3 * options.max_segment_count]
    image_indices, pixels, length_ratios = image_indices[order], pixels[order], length_ratios[order].astype(np.float32)
    starts, ends = (
        normalize(cameras[image_indices].compute_world_rays(pixels[:, index])).astype(np.float32) for index in range(2)
    )
    normals, midpoints, chords = normalize(np.cross(starts, ends)), normalize(starts + ends), norm(ends - starts)
    # The chord over the length ratio is the angle that the image's long side would subtend at the segment.
    fields_of_view_rad = chords / length_ratios
    tolerances = options.duplicate_distance_ratio * fields_of_view_rad
    is_collinear = np.maximum(np.abs(normals @ starts.T), np.abs(normals @ ends.T)) < tolerances

    is_kept = np.ones(len(order), bool)
    if not np.ptp(cameras.center, axis=0).any():
        is_overlapping = midpoints @ midpoints.T > np.cos(np.maximum(chords, chords[:, None]) / 2)
        is_match = (is_collinear | is_collinear.T) & is_overlapping
        is_kept = _is_static(cameras, midpoints, image_indices, is_match, options)
    # A segment on the great circle of a longer one is a repeat, not independent evidence.
    for index in range(len(order)):
        if is_kept[index]:
            is_kept[index + 1 :] &= ~is_collinear[index, index + 1 :]
    rows = np.flatnonzero(is_kept)[: options.max_segment_count]
    normals, midpoints, length_ratios = normals[rows], midpoints[rows], length_ratios[rows]
    return _Arcs(
        normals=normals,
        midpoints=midpoints,
        half_length_sines=chords[rows] / 2,
        sigmas_rad=np.hypot(
            options.segment_endpoint_sigma_ratio / length_ratios, np.float32(np.radians(options.segment_sigma_deg))
        ),
        inlier_priors=length_ratios / (2 * length_ratios + options.structural_segment_length_ratio),
        clutter_densities=_estimate_clutter_densities(normals, midpoints, fields_of_view_rad[rows], options),
    )


def _is_static(
    cameras: Cameras, midpoints: FloatArray, image_indices: IntArray, is_match: BoolArray, options: AlignmentOptions
) -> BoolArray:
    """For cameras with one centre: whether each segment recurs in the other images that have it in view."""
    view_counts, match_counts = np.zeros((2, len(midpoints)))
    for index in range(len(cameras)):
        camera = cameras[index]
        rays = midpoints @ camera.rotation
        is_in_view = camera.intrinsics.is_visible(rays, camera.intrinsics.project(rays)) & (image_indices != index)
        view_counts += is_in_view
        match_counts += is_in_view & is_match[image_indices == index].any(axis=0)
    return match_counts >= options.min_segment_recurrence_ratio * view_counts


def _estimate_clutter_densities(
    normals: FloatArray, midpoints: FloatArray, fields_of_view_rad: FloatArray, options: AlignmentOptions
) -> FloatArray:
    """(N,) The kernel density, per radian, of each segment's orientation among its neighbours.

    Under a uniform null hypothesis, roughly parallel texture such as masonry or waves yields false vanishing points.
    """
    radii_rad = options.clutter_radius_ratio * fields_of_view_rad[:, None]
    weights = np.exp(np.maximum((midpoints @ midpoints.T - 1) / radii_rad**2, -25))
    np.fill_diagonal(weights, 0)
    tangents = np.cross(normals, midpoints)
    bandwidth_rad = float(np.radians(options.clutter_bandwidth_deg))
    orientations_rad = np.arctan2(np.abs(normals @ tangents.T), np.abs(tangents @ tangents.T))
    kernel = np.exp(-0.5 * np.minimum((orientations_rad / bandwidth_rad) ** 2, 50)) / (_SQRT_2_PI * bandwidth_rad)
    densities = ((weights * kernel).sum(axis=1) + 1 / np.pi) / (weights.sum(axis=1) + 1)
    return np.maximum(densities, 1 / np.pi)


def _refine_direction(direction: FloatArray, arcs: _Arcs, options: AlignmentOptions) -> tuple[FloatArray, FloatArray]:
    """Expectation maximisation. Returns the direction and its covariance."""
    normals = arcs.normals.astype(float)
    for _ in range(_REFINEMENT_ITERATION_COUNT):
        odds, variances = (values[0] for values in arcs.compute_likelihood_ratios(direction[None]))
        inlier_weights = odds / (1 + odds)
        information = (normals.T * inlier_weights / variances) @ normals
        direction = np.linalg.eigh(information).eigenvectors[:, 0]
    # Errors of the lens and of the poses are shared by the segments, and do not average out.
    information /= options.vanishing_point_sigma_factor**2
    basis = compute_tangent_basis(direction[None])[0]
    tangent_covariance = np.linalg.inv(basis @ information @ basis.T + np.eye(2) / _MAX_SIGMA_RAD**2)
    return direction, basis.T @ tangent_covariance @ basis
