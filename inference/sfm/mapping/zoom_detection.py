"""Detects a zoom in a reconstruction that was fitted with a fixed focal length."""

import logging
from dataclasses import replace

from ...optim.bundle_adjustment import predict_cost_reductions
from ...optim.parameters import BASIC_LENS_PARAMETERS, FreeParameters
from ...optim.priors import Priors
from ...optim.robust_refinement import estimate_noise_px
from ...reconstruction.reconstruction import Reconstruction
from .options import MappingOptions

logger = logging.getLogger(__name__)


def has_zoom_evidence(reconstruction: Reconstruction, priors: Priors, options: MappingOptions) -> bool:
    if is_telephoto(reconstruction, options):
        return True
    cost_reduction = predict_zoom_cost_reduction(reconstruction, priors)
    logger.info(
        "Predicted cost reduction from per-image focal lengths: %.3f (indicates a zoom above %.2f)",
        cost_reduction,
        options.min_zoom_cost_reduction_ratio,
    )
    return bool(cost_reduction > options.min_zoom_cost_reduction_ratio)


def predict_zoom_cost_reduction(reconstruction: Reconstruction, priors: Priors) -> float:
    """The fraction of the cost that per-image focal lengths would remove."""
    fixed_parameters = FreeParameters(reconstruction.registered_image_ids, BASIC_LENS_PARAMETERS)
    zoom_parameters = replace(fixed_parameters, zoom=True)
    noise_px = estimate_noise_px(reconstruction, priors.noise)
    return float(predict_cost_reductions(reconstruction, fixed_parameters, [zoom_parameters], priors, noise_px)[0])


def is_telephoto(reconstruction: Reconstruction, options: MappingOptions) -> bool:
    """A fixed focal length approximates a zoom best from a long distance, where a dolly only scales the image."""
    intrinsics = reconstruction.cameras.intrinsics[reconstruction.registered_image_ids[0]]
    min_focal_px = options.min_telephoto_focal_ratio * intrinsics.size.max()
    logger.info("Fixed focal length: %.1f px (indicates a zoom above %.1f px)", intrinsics.focal_px[0], min_focal_px)
    return bool(intrinsics.focal_px[0] > min_focal_px)
