"""Converts cameras, planes, vanishing points and GPS to cues for the up direction."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...common.arrays import FloatArray, norm
from .options import AlignmentOptions
from .planes import Plane
from .up_posterior import DirectionCue
from .vanishing_points import VanishingPoint

_MIN_SPREAD = 1e-6


def build_roll_cues(rotations: FloatArray, options: AlignmentOptions) -> Iterator[DirectionCue]:
    """Operators pan and tilt but seldom roll, so the cameras' x axes are horizontal, and so is their variation."""
    x_axes = rotations[:, :, 0]
    mean_axis = x_axes.mean(axis=0)
    spreads, axes = _compute_principal_axes(x_axes)
    if (length := float(norm(mean_axis))) > _MIN_SPREAD:
        # A camera whose roll varies has a mean roll of a similar size.
        covariance = (spreads[2] / length) ** 2 * np.eye(3)
        yield DirectionCue("roll", mean_axis / length, covariance, options.roll_cue, sigma_factor=1 / length)
    for spread, axis in zip(spreads[:2], axes, strict=False):
        if spread > _MIN_SPREAD:
            covariance = (spreads[2] / spread) ** 2 * np.eye(3)
            yield DirectionCue("pan", axis, covariance, options.pan_cue, sigma_factor=1 / spread)


def build_path_cues(centers: FloatArray, scene_distance: float, options: AlignmentOptions) -> Iterator[DirectionCue]:
    """A camera that is carried, driven or flown tends to keep its height."""
    spreads, axes = _compute_principal_axes(centers)
    height_variance = spreads[2] ** 2 + (options.path_height_sigma_ratio * scene_distance) ** 2
    for spread, axis in zip(spreads[:2], axes, strict=False):
        if spread**2 > height_variance:
            covariance = height_variance / spread**2 * np.eye(3)
            yield DirectionCue("path", axis, covariance, options.path_cue, sigma_factor=spreads[0] / spread)


def build_plane_cues(planes: Sequence[Plane], options: AlignmentOptions) -> Iterator[DirectionCue]:
    for plane in planes:
        confidence = 1 - np.exp(-((plane.point_ratio / options.confident_plane_point_ratio) ** 2))
        # A small plane may be a chance alignment of separate surfaces, which is level only approximately.
        model = replace(options.plane_cue, exact_ratio=options.plane_cue.exact_ratio * plane.point_ratio**0.5)
        yield DirectionCue("plane", plane.normal, plane.covariance, model, confidence, is_signed=True)


def build_line_cues(
    points: Sequence[VanishingPoint], optical_axis: FloatArray, log_focal_sigma: float, options: AlignmentOptions
) -> Iterator[DirectionCue]:
    """Under a wrong focal length, the cues still determine the horizon in the image.

    Horizontal vanishing points lie on it for any focal length. The distance of the vertical one from the principal
    point is proportional to the square of the focal length.
    """
    for point in points:
        cosine = point.direction @ optical_axis
        deviation = 2 * log_focal_sigma * cosine * (optical_axis - cosine * point.direction)
        yield DirectionCue(
            "lines",
            point.direction,
            point.covariance,
            options.line_cue,
            point.confidence,
            vertical_covariance=np.outer(deviation, deviation),
        )


def _compute_principal_axes(vectors: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The standard deviations (3,) in descending order, and their axes as rows (3, 3)."""
    variances, axes = np.linalg.eigh(np.cov(vectors.T, bias=True) if len(vectors) > 1 else np.zeros((3, 3)))
    return np.sqrt(np.maximum(variances[::-1], 0)), axes.T[::-1]
