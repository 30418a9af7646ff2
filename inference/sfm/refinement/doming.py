"""Doming correction for aerial surveys.

In nadir photos, radial distortion is nearly indistinguishable from a dome-shaped ground. A survey is flown at constant
altitude, so where the tracks barely constrain k1, it is set to the value that makes the camera centres coplanar.
"""

import logging
from dataclasses import replace

import numpy as np

from ...common.arrays import FloatArray, norm
from ...optim.bundle_adjustment import bundle_adjust_in_place
from ...optim.parameters import FreeParameters, LensParameter
from ...optim.priors import Priors
from ...optim.robust_refinement import estimate_noise_px
from ...reconstruction.reconstruction import Reconstruction
from .options import RefinementOptions

logger = logging.getLogger(__name__)

_K1_FINITE_DIFFERENCE_STEP = 0.005


def correct_doming(
    reconstruction: Reconstruction,
    free_parameters: FreeParameters,
    priors: Priors,
    options: RefinementOptions,
) -> tuple[Reconstruction, FreeParameters]:
    """Returns a flatter reconstruction and `free_parameters` without k1, or else both arguments unchanged."""
    if LensParameter.K1 not in free_parameters.lens or not _is_nadir_survey(reconstruction, options):
        return reconstruction, free_parameters
    without_k1 = replace(
        free_parameters, lens=tuple(parameter for parameter in free_parameters.lens if parameter != LensParameter.K1)
    )
    noise_px = estimate_noise_px(reconstruction, priors.noise)

    def adjust_with_k1_offset(k1_offset: float) -> tuple[Reconstruction, float]:
        candidate = reconstruction.copy()
        candidate.cameras.intrinsics.distortion[:, 0] += k1_offset
        cost = bundle_adjust_in_place(
            candidate, without_k1, priors, noise_px, max_iterations=10, function_tolerance=1e-4, is_near_optimum=True
        )
        return candidate, cost

    baseline, baseline_cost = adjust_with_k1_offset(0)
    perturbed, _ = adjust_with_k1_offset(_K1_FINITE_DIFFERENCE_STEP)
    heights = _compute_plane_residuals(baseline)
    jacobian = (_compute_plane_residuals(perturbed) - heights) / _K1_FINITE_DIFFERENCE_STEP
    # One Gauss-Newton step on the heights.
    k1_offset = -float(heights @ jacobian) / max(float(jacobian @ jacobian), 1e-12)
    corrected, corrected_cost = adjust_with_k1_offset(k1_offset)
    max_cost = options.max_doming_cost_ratio * baseline_cost
    corrected_height = norm(_compute_plane_residuals(corrected))
    max_height = options.max_doming_height_ratio * norm(heights)
    is_accepted = corrected_cost < max_cost and corrected_height < max_height
    logger.info(
        "Doming correction %s: k1 offset %+.4f, cost %.1f (max %.1f), distance from the flight plane %.4f (max %.4f)",
        "accepted" if is_accepted else "rejected",
        k1_offset,
        corrected_cost,
        max_cost,
        corrected_height,
        max_height,
    )
    return (corrected, without_k1) if is_accepted else (reconstruction, free_parameters)


def _is_nadir_survey(reconstruction: Reconstruction, options: RefinementOptions) -> bool:
    """Whether the images share one camera, cover an area of one plane, and look along that plane's normal."""
    image_ids = reconstruction.registered_image_ids
    if len(image_ids) < options.min_survey_image_count or np.ptp(reconstruction.camera_ids[image_ids]):
        return False
    cameras = reconstruction.cameras[image_ids]
    offsets = cameras.center - cameras.center.mean(axis=0)
    _, (length, width, thickness), axes = np.linalg.svd(offsets, full_matrices=False)
    tilt_cosines = np.abs(cameras.rotation[:, :, 2] @ axes[2])
    is_nadir = (tilt_cosines > np.cos(np.radians(options.max_survey_tilt_deg))).all()
    max_thickness = options.max_survey_thickness_ratio * length
    min_width = options.min_survey_width_ratio * length
    is_survey = bool(is_nadir and thickness < max_thickness and width > min_width)
    logger.info(
        "Nadir survey: %s (nadir views: %s, thickness %.3g (max %.3g), width %.3g (min %.3g))",
        is_survey,
        is_nadir,
        thickness,
        max_thickness,
        width,
        min_width,
    )
    return is_survey


def _compute_plane_residuals(reconstruction: Reconstruction) -> FloatArray:
    """The signed distances of the camera centres from their least-squares plane, relative to the flight's extent."""
    cameras = reconstruction.cameras[reconstruction.registered_image_ids]
    offsets = cameras.center - cameras.center.mean(axis=0)
    _, singular_values, axes = np.linalg.svd(offsets, full_matrices=False)
    normal = axes[2]
    return offsets @ normal / singular_values[0] * np.sign(cameras.rotation[0, :, 2] @ normal)
