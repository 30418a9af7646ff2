"""Selects the camera model of a lens with strong barrel distortion: a sixth-order polynomial, or a fisheye."""

import logging
from dataclasses import replace

from ...geometry.camera_models.fisheye import FisheyeCameraModel
from ...geometry.model_conversion import convert_camera_model
from ...optim.bundle_adjustment import bundle_adjust_in_place
from ...optim.parameters import FreeParameters, LensParameter
from ...optim.priors import Priors
from ...optim.robust_refinement import estimate_noise_px
from ...optim.scoring import compute_score_ratio
from ...reconstruction.reconstruction import Reconstruction
from ..selection.hypothesis import Hypothesis, fit_hypothesis
from .options import RefinementOptions

logger = logging.getLogger(__name__)

_FISHEYE_ITERATION_COUNT = 15


def select_wide_angle_model(
    reconstruction: Reconstruction, selected: FreeParameters, priors: Priors, options: RefinementOptions
) -> tuple[Reconstruction, FreeParameters]:
    """`reconstruction` has the radial model. Returns an adjusted copy, and its free parameters."""
    # A polynomial in k1 and k2 folds over before the corners. The tracks there are outliers, so k3 shows no gain.
    with_k3 = selected | FreeParameters(selected.image_ids, [LensParameter.K3])
    hypotheses = (
        Hypothesis("polynomial", reconstruction, with_k3),
        Hypothesis("fisheye", _initialize_fisheye(reconstruction, selected, priors), selected),
    )
    polynomial, fisheye = (fit_hypothesis(hypothesis, priors, options.selection) for hypothesis in hypotheses)
    # Without the charge for an unusual focal length, whose prior is that of a rectilinear lens.
    score_ratio = compute_score_ratio(fisheye.reconstruction, polynomial.reconstruction)
    best = fisheye if score_ratio > 1 else polynomial
    logger.info("Wide-angle model: %s (fisheye over polynomial score ratio %.3f)", best.name, score_ratio)
    return best.reconstruction, best.free_parameters


def _initialize_fisheye(reconstruction: Reconstruction, selected: FreeParameters, priors: Priors) -> Reconstruction:
    """Starts with k1 alone. With more terms, the fisheye would copy the polynomial and keep its focal length."""
    fisheye = reconstruction.with_intrinsics(
        convert_camera_model(reconstruction.cameras.intrinsics, FisheyeCameraModel(), parameter_count=1)
    )
    without_k2 = replace(selected, lens=[name for name in selected.lens if name != LensParameter.K2])
    noise_px = estimate_noise_px(reconstruction, priors.noise)
    bundle_adjust_in_place(fisheye, without_k2, priors, noise_px, _FISHEYE_ITERATION_COUNT, is_near_optimum=True)
    return fisheye
