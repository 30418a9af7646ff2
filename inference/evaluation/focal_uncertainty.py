"""A 95% interval for the focal length, marginalised over every lens term that a real camera may have."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from ..geometry.model_conversion import add_tangential_terms
from ..optim.covariance import compute_lens_posterior
from ..optim.parameters import FreeParameters, LensParameter, get_lens_parameter_names
from ..optim.priors import Priors
from ..optim.robust_refinement import estimate_noise_px
from ..reconstruction.reconstruction import Reconstruction
from .options import EvaluationOptions

logger = logging.getLogger(__name__)

_QUANTILE_SIGMAS = 1.96


@dataclass(frozen=True)
class FocalUncertainty:
    """Of log(focal length), relative to the solved value."""

    log_sigma: float
    log_shift: float = 0.0
    """How far the solved value would move if every lens term were free."""

    @property
    def log_bounds(self) -> tuple[float, float]:
        """They hold the intervals around both the solved and the shifted value."""
        margin = _QUANTILE_SIGMAS * self.log_sigma
        return min(self.log_shift, 0) - margin, max(self.log_shift, 0) + margin

    @property
    def max_log_error(self) -> float:
        return max(map(abs, self.log_bounds))


def estimate_focal_uncertainties(
    keyframes: Reconstruction, priors: Priors, options: EvaluationOptions
) -> list[FocalUncertainty]:
    """One for each camera, beginning with that of the first registered image."""
    if priors.constraints.is_focal_locked:
        return [FocalUncertainty(0.0)]
    image_ids = keyframes.registered_image_ids
    from_prior = [FocalUncertainty(float(priors.log_focal_sigmas[image_ids[0]]))]
    if keyframes.motion == "locked":
        return from_prior
    extended = keyframes.with_intrinsics(add_tangential_terms(keyframes.cameras.intrinsics))
    lens_parameters = set(get_lens_parameter_names(extended.cameras.intrinsics.model))
    focal_ratios = (keyframes.cameras.intrinsics.focal_px / priors.cameras.intrinsics.focal_px)[image_ids[0]]
    if np.isclose(*focal_ratios):
        # A pixel is square unless the tracks showed a squeeze; it is never slightly off.
        lens_parameters.remove(LensParameter.ASPECT)
    if keyframes.shutter_displacement_px is None:
        lens_parameters.remove(LensParameter.READOUT)
    free_parameters = FreeParameters(
        image_ids, lens_parameters, zoom=keyframes.has_zoom, principal_point_drift=keyframes.has_principal_point_drift
    )
    noise_px = options.correlated_noise_factor * estimate_noise_px(keyframes, priors.noise)
    posterior = compute_lens_posterior(extended, free_parameters, priors, noise_px, LensParameter.FOCAL)
    if posterior is None:
        return from_prior
    order = np.argsort(posterior.camera_ids != keyframes.camera_ids[image_ids[0]], kind="stable")
    uncertainties = [FocalUncertainty(float(posterior.sigmas[i]), float(posterior.shifts[i])) for i in order]
    first = keyframes.cameras.intrinsics[image_ids[0]]
    is_telephoto = first.focal_px[0] > options.min_telephoto_focal_ratio * first.size.max()
    if (
        keyframes.motion == "free"
        and is_telephoto
        and uncertainties[0].max_log_error > options.max_good_log_focal_error
    ):
        # From a long distance a dolly mimics a zoom, and no linearisation there shows the minimum at a usual lens.
        log_shift = min(uncertainties[0].log_shift, -float(np.log(focal_ratios[0])))
        uncertainties[0] = replace(uncertainties[0], log_shift=log_shift)
    logger.info("Focal length: %s", uncertainties[0])
    return uncertainties
