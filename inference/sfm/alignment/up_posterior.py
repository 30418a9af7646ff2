"""The posterior over the up direction, evaluated on a Fibonacci lattice and refined by a coarse-to-fine search.

Every cue is a measured direction that is vertical, horizontal or an outlier. Its likelihood is a normalised mixture of
these cases, so a precise cue narrows the posterior, but cannot outvote several others.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...common.arrays import FloatArray, dot, normalize, sample_evenly
from ...geometry.rotations import compute_tangent_basis
from .options import AlignmentOptions, CueModel

logger = logging.getLogger(__name__)

_LATTICE_POINT_COUNT = 20_000
_LATTICE_SPACING_RAD = np.sqrt(4 * np.pi / _LATTICE_POINT_COUNT)
_MEDIAN_ITERATION_COUNT = 50
_SEARCH_LEVEL_COUNT = 9
_SEARCH_OFFSETS = np.mgrid[-3:4, -3:4].reshape(2, -1).T
_PITCH_SAMPLE_COUNT = 8
_CREDIBLE_MASS = 0.95


@dataclass(frozen=True)
class DirectionCue:
    name: str
    direction: FloatArray
    """(3,) A unit vector in the solver's frame."""
    covariance: FloatArray
    """(3, 3) Of the measurement of `direction`, in square radians."""
    model: CueModel
    confidence: float = 1.0
    """The probability that the detection is not spurious."""
    sigma_factor: float = 1.0
    """Scales the sigmas of `model`."""
    is_signed: bool = False
    """Whether a vertical `direction` points up. Otherwise it may also point down."""
    vertical_covariance: FloatArray | float = 0.0
    """Added to `covariance` if `direction` is vertical."""


@dataclass(frozen=True)
class UpEstimate:
    direction: FloatArray
    sigma_deg: float
    """Half the angle around `direction` that holds 95% of the posterior, widened by the lattice's spacing."""


def estimate_up(cues: Sequence[DirectionCue], camera_rotations: FloatArray, options: AlignmentOptions) -> UpEstimate:
    """`camera_rotations` (N, 3, 3) are world from camera, and give the pitch prior."""
    sampled_rotations = sample_evenly(camera_rotations, _PITCH_SAMPLE_COUNT)

    def compute_log_posterior(candidates: FloatArray, spacing_rad: float) -> FloatArray:
        log_posterior = _compute_log_pitch_prior(candidates, sampled_rotations, options)
        for cue in cues:
            # The added variance keeps a peak from falling between the candidates.
            vertical, horizontal, outlier = compute_cue_likelihoods(cue, candidates, (spacing_rad / 2) ** 2)
            log_posterior += np.log(vertical + horizontal + outlier)
        return log_posterior

    # The lattice is fixed to a camera, so the estimate does not depend on the solver's gauge.
    lattice = _create_fibonacci_lattice() @ camera_rotations[0].T
    log_posterior = compute_log_posterior(lattice, _LATTICE_SPACING_RAD)
    masses = np.exp(log_posterior - log_posterior.max())
    masses /= masses.sum()

    median = _compute_geometric_median(lattice, masses)
    up = median
    for spacing_rad in _LATTICE_SPACING_RAD / 2 ** np.arange(1, _SEARCH_LEVEL_COUNT):
        candidates = normalize(up + spacing_rad * _SEARCH_OFFSETS @ compute_tangent_basis(up[None])[0])
        log_window = (candidates @ median - 1) / np.radians(options.up_search_sigma_deg) ** 2
        up = candidates[np.argmax(compute_log_posterior(candidates, spacing_rad) + log_window)]

    angles_deg = np.degrees(np.arccos(np.clip(lattice @ up, -1, 1)))
    order = np.argsort(angles_deg)
    radius_deg = angles_deg[order[np.searchsorted(np.cumsum(masses[order]), _CREDIBLE_MASS)]]
    sigma_deg = float(np.hypot(radius_deg, np.degrees(_LATTICE_SPACING_RAD)) / 2)
    _log_estimate(cues, up, sigma_deg, camera_rotations[0])
    return UpEstimate(up, sigma_deg)


def compute_cue_likelihoods(
    cue: DirectionCue, candidates: FloatArray, added_variance: float = 0.0
) -> tuple[FloatArray, FloatArray, float]:
    """The vertical, horizontal and outlier terms for each up candidate (N, 3), over the uniform density."""
    model = cue.model
    basis = compute_tangent_basis(cue.direction[None])[0]
    variances, axes = np.linalg.eigh(basis @ (cue.covariance + cue.vertical_covariance) @ basis.T)
    squared_offsets = (axes.T @ basis @ candidates.T) ** 2
    cosines = candidates @ cue.direction
    measurement_variances = dot(candidates @ cue.covariance, candidates)
    is_near_pole = (cosines if cue.is_signed else np.abs(cosines)) > 0.5
    vertical, horizontal = np.zeros((2, len(candidates)))
    for weight, sigma_deg in (
        (model.exact_ratio, model.exact_sigma_deg),
        (1 - model.exact_ratio, model.approximate_sigma_deg),
    ):
        model_variance = (cue.sigma_factor * np.radians(sigma_deg)) ** 2 + added_variance
        if model.vertical_probability:
            total_variances = variances + model_variance
            peak = (2 if cue.is_signed else 1) / np.sqrt(total_variances.prod())
            vertical += weight * peak * is_near_pole * _compute_gaussian((1 / total_variances) @ squared_offsets)
        if model.horizontal_probability:
            cosine_variances = measurement_variances + model_variance
            # The lower bound accounts for the truncation of a wide Gaussian to cosines from -1 to 1.
            peak = np.sqrt(np.maximum(2 / (np.pi * cosine_variances), 1))
            horizontal += weight * peak * _compute_gaussian(cosines**2 / cosine_variances)
    vertical_probability = cue.confidence * model.vertical_probability
    horizontal_probability = cue.confidence * model.horizontal_probability
    outlier_probability = 1 - vertical_probability - horizontal_probability
    return vertical_probability * vertical, horizontal_probability * horizontal, outlier_probability


def _compute_geometric_median(directions: FloatArray, masses: FloatArray) -> FloatArray:
    """Weiszfeld's algorithm. The median minimises the expected error, and ignores a peak of little mass."""
    median = normalize(masses @ directions)
    for _ in range(_MEDIAN_ITERATION_COUNT):
        median = normalize((masses / np.sqrt(2 - 2 * directions @ median + _LATTICE_SPACING_RAD**2 / 4)) @ directions)
    return median


def _compute_gaussian(squared_distances: FloatArray) -> FloatArray:
    """Unnormalised. The clamp avoids the slow path of exp for underflows."""
    return np.exp(-0.5 * np.minimum(squared_distances, 100).astype(np.float32))


def _compute_log_pitch_prior(candidates: FloatArray, rotations: FloatArray, options: AlignmentOptions) -> FloatArray:
    """An asymmetric Laplace density, averaged over the cameras. A pitch beyond 90 degrees is upside down."""
    pitches_deg = np.degrees(np.arctan2(rotations[:, :, 2] @ candidates.T, -rotations[:, :, 1] @ candidates.T))
    costs = np.maximum(pitches_deg / options.upward_pitch_scale_deg, -pitches_deg / options.downward_pitch_scale_deg)
    costs += np.maximum(np.abs(pitches_deg) - 90, 0) / options.upward_pitch_scale_deg
    return -costs.mean(axis=0)


def _create_fibonacci_lattice() -> FloatArray:
    """(N, 3) Unit vectors with equal solid angles."""
    indices = np.arange(_LATTICE_POINT_COUNT)
    heights = 1 - (2 * indices + 1) / _LATTICE_POINT_COUNT
    azimuths_rad = np.pi * (3 - np.sqrt(5)) * indices
    radii = np.sqrt(1 - heights**2)
    return np.column_stack([heights, radii * np.cos(azimuths_rad), radii * np.sin(azimuths_rad)])


def _log_estimate(cues: Sequence[DirectionCue], up: FloatArray, sigma_deg: float, first_rotation: FloatArray) -> None:
    x, y, z = up @ first_rotation
    logger.info(
        "Up direction from %d cues: the first camera has roll %.1f and pitch %.1f degrees, sigma %.1f degrees",
        len(cues),
        np.degrees(np.arctan2(x, -y)),
        np.degrees(np.arcsin(np.clip(z, -1, 1))),
        sigma_deg,
    )
    for cue in cues if logger.isEnabledFor(logging.DEBUG) else ():
        likelihoods = np.hstack(compute_cue_likelihoods(cue, up[None]))
        logger.debug(
            "Cue %s: elevation %.1f degrees, sigma %.1f degrees, confidence %.2f; P(vertical) %.2f, P(horizontal) %.2f",
            cue.name,
            np.degrees(np.arcsin(np.clip(cue.direction @ up, -1, 1))),
            np.degrees(np.sqrt(np.trace(cue.covariance))),
            cue.confidence,
            *likelihoods[:2] / likelihoods.sum(),
        )
