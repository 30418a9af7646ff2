"""The focal length of a locked camera from orthogonal vanishing points (Caprile and Torre 1990)."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ...common.arrays import FloatArray
from ...reconstruction.reconstruction import Reconstruction
from ..lens_priors import UNKNOWN_FOCAL_SIGMA
from .options import AlignmentOptions
from .vanishing_points import VanishingPoint, rescale_vanishing_points

logger = logging.getLogger(__name__)

_LOG_SCALES = np.linspace(-1.2, 1.6, 141)
_CREDIBLE_MASS = 0.9
_CREDIBLE_SIGMAS = 1.645


@dataclass(frozen=True)
class FocalEstimate:
    scale: float
    """Over the focal length with which the vanishing points were found."""
    log_sigma: float


def estimate_focal_scale(
    points: Sequence[VanishingPoint], camera_rotation: FloatArray, options: AlignmentOptions
) -> FocalEstimate | None:
    """None unless the posterior is narrow. Each pair of `points` is either orthogonal or unrelated."""
    log_posterior = -0.5 * (_LOG_SCALES / UNKNOWN_FOCAL_SIGMA) ** 2
    model_variance = np.radians(options.orthogonality_sigma_deg) ** 2
    for index, log_scale in enumerate(_LOG_SCALES):
        for a, b in combinations(rescale_vanishing_points(points, camera_rotation, np.exp(log_scale)), 2):
            variance = (
                model_variance + a.direction @ b.covariance @ a.direction + b.direction @ a.covariance @ b.direction
            )
            likelihood = np.sqrt(2 / (np.pi * variance)) * np.exp(-0.5 * (a.direction @ b.direction) ** 2 / variance)
            probability = options.orthogonal_pair_probability * a.confidence * b.confidence
            log_posterior[index] += np.log(1 - probability + probability * likelihood)
    masses = np.exp(log_posterior - log_posterior.max())
    best_log_scale = _LOG_SCALES[np.argmax(masses)]
    deviations = np.abs(_LOG_SCALES - best_log_scale)
    order = np.argsort(deviations)
    radius = deviations[order[np.searchsorted(np.cumsum(masses[order]), _CREDIBLE_MASS * masses.sum())]]
    log_sigma = float(np.hypot(radius / _CREDIBLE_SIGMAS, options.systematic_log_focal_sigma))
    estimate = FocalEstimate(float(np.exp(best_log_scale)), log_sigma)
    is_accepted = estimate.log_sigma <= options.max_log_focal_sigma
    logger.info(
        "Focal length from %d vanishing points %s: %.2f times the default, log sigma %.2f (max %.2f)",
        len(points),
        "accepted" if is_accepted else "rejected",
        estimate.scale,
        estimate.log_sigma,
        options.max_log_focal_sigma,
    )
    return estimate if is_accepted else None


def rescale_locked_reconstruction(reconstruction: Reconstruction, focal_scale: float) -> Reconstruction:
    """A copy with scaled focal lengths. Each point keeps its pixel and its depth. The lens must have no distortion."""
    rescaled = reconstruction.copy()
    rescaled.cameras.intrinsics.focal_px[:] *= focal_scale
    camera = reconstruction.cameras[reconstruction.registered_image_ids[0]]
    camera_points = camera.transform_to_camera(reconstruction.points) / [focal_scale, focal_scale, 1]
    rescaled.points[:, :3] = camera_points @ camera.rotation.T + reconstruction.points[:, 3:] * camera.center
    return rescaled
