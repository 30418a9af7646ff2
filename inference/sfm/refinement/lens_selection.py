"""Stepwise selection of the lens and sensor parameters that the tracks support.

Forward selection adds the candidate with the best predicted cost reduction, and keeps it if an adjustment confirms the
reduction. Backward elimination then removes the radial coefficients that do not differ significantly from zero.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

import numpy as np

from ...common.arrays import norm
from ...geometry.camera_models.fisheye import FisheyeCameraModel
from ...geometry.camera_models.radial import RadialCameraModel
from ...geometry.model_conversion import add_tangential_terms
from ...optim.bundle_adjustment import bundle_adjust_in_place, predict_cost_reductions
from ...optim.covariance import compute_lens_posterior
from ...optim.parameters import BASIC_LENS_PARAMETERS, PRINCIPAL_POINT_PARAMETERS, FreeParameters, LensParameter
from ...optim.priors import Priors
from ...optim.problem import BundleProblem
from ...optim.robust_refinement import adjust_and_filter_in_place, estimate_noise_px, refine_until_converged_in_place
from ...optim.scoring import compute_score_ratio
from ...reconstruction.reconstruction import Reconstruction
from ...reconstruction.types import FootageKind
from ..selection.hypothesis import has_plausible_readout
from ..selection.zoom_curve import is_zoom
from .options import RefinementOptions
from .wide_angle import select_wide_angle_model

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Candidate:
    """Parameters that may be added to the lens model."""

    parameters: FreeParameters
    min_gain_ratio: float
    """The fraction of the cost that freeing `parameters` must remove."""
    is_plausible: Callable[[Reconstruction], bool] = lambda fitted: True
    measure_deviation: Callable[[Reconstruction], float] = lambda fitted: 0.0
    """The fitted value in units of its typical size. An unusual value needs a larger gain."""


def select_lens_model_in_place(
    reconstruction: Reconstruction, priors: Priors, footage_kind: FootageKind, options: RefinementOptions
) -> tuple[Reconstruction, FreeParameters]:
    """Returns the adjusted reconstruction, which may be a copy of the modified argument, and the selected parameters.

    The readout time is a candidate only if `reconstruction.shutter_displacement_px` is set.
    """
    constraints = priors.constraints
    lens_parameters: tuple[str, ...] = BASIC_LENS_PARAMETERS
    if _measure_principal_point_deviation(reconstruction, options) > 1:
        lens_parameters += PRINCIPAL_POINT_PARAMETERS
    has_skew = reconstruction.shutter_displacement_px is not None
    if has_skew and (constraints.has_rolling_shutter or reconstruction.readout_frames):
        lens_parameters += (LensParameter.READOUT,)
    has_zoom = reconstruction.has_zoom or bool(constraints.has_zoom)
    selected = FreeParameters(reconstruction.registered_image_ids, lens_parameters, zoom=has_zoom)
    adjust_and_filter_in_place(reconstruction, selected, priors, round_count=1)
    selected = _remove_spurious_zoom_in_place(reconstruction, selected, priors, footage_kind, options)
    if _is_wide_angle(reconstruction, options):
        reconstruction, selected = select_wide_angle_model(reconstruction, selected, priors, options)

    candidates = _list_candidates(reconstruction, priors, footage_kind, options)
    candidates = [candidate for candidate in candidates if not selected.includes(candidate.parameters)]
    while candidate := _find_best_candidate(reconstruction, selected, candidates, priors, options):
        candidates = [other for other in candidates if other is not candidate]
        if extended := _fit_candidate_in_place(reconstruction, selected, candidate, priors, options):
            reconstruction = extended
            selected |= candidate.parameters
            selected = _remove_spurious_zoom_in_place(reconstruction, selected, priors, footage_kind, options)
    selected = _remove_insignificant_distortion_in_place(reconstruction, selected, priors, options)
    logger.info("Lens model: %s", _format_parameters(selected))
    return reconstruction, selected


def _format_parameters(parameters: FreeParameters) -> str:
    names = list(parameters.lens)
    if parameters.zoom:
        names.append("zoom")
    if parameters.principal_point_drift:
        names.append("principal point drift")
    return ", ".join(names)


def _list_candidates(
    reconstruction: Reconstruction, priors: Priors, footage_kind: FootageKind, options: RefinementOptions
) -> list[_Candidate]:
    image_ids = reconstruction.registered_image_ids
    candidates = [
        _Candidate(FreeParameters(image_ids, [LensParameter.K3]), options.min_k3_gain_ratio),
        _Candidate(
            FreeParameters(image_ids, PRINCIPAL_POINT_PARAMETERS),
            options.min_principal_point_gain_ratio,
            measure_deviation=lambda fitted: _measure_principal_point_deviation(fitted, options),
        ),
    ]
    if isinstance(reconstruction.cameras.intrinsics.model, RadialCameraModel):
        tangential = FreeParameters(image_ids, [LensParameter.P1, LensParameter.P2])
        candidates.append(_Candidate(tangential, options.min_tangential_gain_ratio))
    if priors.constraints.allows_zoom:
        candidates.append(
            _Candidate(
                FreeParameters(image_ids, zoom=True),
                options.min_zoom_gain_ratio,
                lambda fitted: is_zoom(fitted, footage_kind, options.selection),
            )
        )
    if footage_kind == "sequence":
        candidates.append(
            _Candidate(
                FreeParameters(image_ids, principal_point_drift=True),
                options.min_principal_point_drift_gain_ratio,
                lambda fitted: _is_stabilized(fitted, options),
            )
        )
    if footage_kind == "sequence" and not priors.constraints.is_aspect_locked:
        candidates.append(
            _Candidate(
                FreeParameters(image_ids, [LensParameter.ASPECT]),
                options.min_aspect_gain_ratio,
                lambda fitted: _is_anamorphic(fitted, priors, options),
            )
        )
    if reconstruction.shutter_displacement_px is not None:
        candidates.append(
            _Candidate(
                FreeParameters(image_ids, [LensParameter.READOUT]),
                options.min_readout_gain_ratio,
                lambda fitted: has_plausible_readout(fitted, options.selection),
            )
        )
    return candidates


def _find_best_candidate(
    reconstruction: Reconstruction,
    selected: FreeParameters,
    candidates: list[_Candidate],
    priors: Priors,
    options: RefinementOptions,
) -> _Candidate | None:
    """The candidate whose predicted gain exceeds its threshold by the most, if any exceeds it."""
    if not candidates:
        return None
    extensions = [selected | candidate.parameters for candidate in candidates]
    gains = predict_cost_reductions(
        _copy_with_parameters(reconstruction, reduce(or_, extensions)),
        selected,
        extensions,
        priors,
        estimate_noise_px(reconstruction, priors.noise),
    )
    min_gains = [options.min_predicted_gain_ratio * candidate.min_gain_ratio for candidate in candidates]
    for candidate, gain, min_gain in zip(candidates, gains, min_gains, strict=True):
        logger.debug(
            "Lens candidate %s: predicted gain %.4f (min %.4f)",
            _format_parameters(candidate.parameters),
            gain,
            min_gain,
        )
    margins = gains - min_gains
    if margins.max() <= 0:
        return None
    return candidates[int(margins.argmax())]


def _fit_candidate_in_place(
    reconstruction: Reconstruction,
    selected: FreeParameters,
    candidate: _Candidate,
    priors: Priors,
    options: RefinementOptions,
) -> Reconstruction | None:
    """A copy that is adjusted with the candidate's parameters free, or None if the candidate is rejected.

    `reconstruction` itself takes one iteration, which gives the baseline cost.
    """
    noise_px = estimate_noise_px(reconstruction, priors.noise)
    extended_parameters = selected | candidate.parameters
    extended = _copy_with_parameters(reconstruction, extended_parameters)
    baseline_cost = bundle_adjust_in_place(reconstruction, selected, priors, noise_px, max_iterations=1)
    extended_cost = bundle_adjust_in_place(
        extended,
        extended_parameters,
        priors,
        noise_px,
        max_iterations=6,
        function_tolerance=candidate.min_gain_ratio / 10,
        is_near_optimum=True,
    )
    gain = 1 - extended_cost / baseline_cost
    name = _format_parameters(candidate.parameters)
    if gain < candidate.min_gain_ratio:
        logger.info("Lens candidate %s rejected: gain %.4f (min %.4f)", name, gain, candidate.min_gain_ratio)
        return None
    refine_until_converged_in_place(extended, extended_parameters, priors)
    if not candidate.is_plausible(extended):
        logger.info("Lens candidate %s rejected: implausible value, despite a gain of %.4f", name, gain)
        return None
    min_gain = candidate.min_gain_ratio + options.lens_deviation_charge * candidate.measure_deviation(extended) ** 2
    score_ratio = compute_score_ratio(extended, reconstruction)
    is_accepted = gain >= min_gain and score_ratio > options.min_lens_score_ratio
    logger.info(
        "Lens candidate %s %s: gain %.4f (min %.4f), score ratio %.3f (min %.3f)",
        name,
        "accepted" if is_accepted else "rejected",
        gain,
        min_gain,
        score_ratio,
        options.min_lens_score_ratio,
    )
    return extended if is_accepted else None


def _copy_with_parameters(reconstruction: Reconstruction, parameters: FreeParameters) -> Reconstruction:
    """A copy whose camera model has `parameters`."""
    intrinsics = reconstruction.cameras.intrinsics
    is_tangential = LensParameter.P1 in parameters.lens
    return reconstruction.with_intrinsics(add_tangential_terms(intrinsics) if is_tangential else intrinsics)


def _remove_spurious_zoom_in_place(
    reconstruction: Reconstruction,
    selected: FreeParameters,
    priors: Priors,
    footage_kind: FootageKind,
    options: RefinementOptions,
) -> FreeParameters:
    """Replaces per-image focal lengths that do not form a zoom by each camera's median."""
    if not selected.zoom or priors.constraints.has_zoom or is_zoom(reconstruction, footage_kind, options.selection):
        return selected
    focal_px = reconstruction.cameras.intrinsics.focal_px
    for camera_id in np.unique(reconstruction.camera_ids[reconstruction.registered_image_ids]):
        uses_camera = reconstruction.camera_ids == camera_id
        focal_px[uses_camera] = np.median(focal_px[uses_camera & reconstruction.is_registered], axis=0)
    logger.info("Per-image focal lengths replaced by their median, since they form no zoom curve")
    selected = replace(selected, zoom=False)
    refine_until_converged_in_place(reconstruction, selected, priors)
    return selected


def _remove_insignificant_distortion_in_place(
    reconstruction: Reconstruction, selected: FreeParameters, priors: Priors, options: RefinementOptions
) -> FreeParameters:
    """Fixes k2, then k1, at zero while they are insignificant. The caller must run a full adjustment afterwards."""
    # A fisheye's k1 trades off against its focal length, and no value of it is typical.
    if LensParameter.K3 in selected.lens or isinstance(reconstruction.cameras.intrinsics.model, FisheyeCameraModel):
        return selected
    distortion = reconstruction.cameras.intrinsics.distortion
    for parameter in (LensParameter.K2, LensParameter.K1):
        column = reconstruction.cameras.intrinsics.model.parameter_names.index(parameter)
        noise_px = estimate_noise_px(reconstruction, priors.noise)
        posterior = compute_lens_posterior(reconstruction, selected, priors, noise_px, parameter)
        sigma = posterior.sigmas.min() if posterior else np.inf
        magnitude = np.abs(distortion[reconstruction.registered_image_ids, column]).max()
        # Wald test: fixing the parameter at zero would raise the cost by (magnitude / sigma)^2.
        deviation = magnitude * _compute_corner_radius_squared(reconstruction) ** (column + 1)
        deviation /= options.typical_corner_distortion_ratio
        cost = BundleProblem(reconstruction, selected, priors, noise_px).initial_iterate.cost
        min_sigmas = max(
            options.min_distortion_significance_sigmas, deviation * np.sqrt(options.lens_deviation_charge * cost)
        )
        is_kept = magnitude > min_sigmas * sigma or np.isinf(sigma)
        logger.info(
            "Distortion %s %s: magnitude %.3g, sigma %.3g (min %.1f sigmas)",
            parameter,
            "kept" if is_kept else "fixed at zero",
            magnitude,
            sigma,
            min_sigmas,
        )
        if is_kept:
            break
        distortion[:, column] = 0
        selected = replace(selected, lens=tuple(other for other in selected.lens if other != parameter))
        noise_px = estimate_noise_px(reconstruction, priors.noise)
        bundle_adjust_in_place(reconstruction, selected, priors, noise_px, max_iterations=2, is_near_optimum=True)
    return selected


def _compute_corner_radius_squared(reconstruction: Reconstruction) -> float:
    """Of the first registered image, in normalised coordinates."""
    intrinsics = reconstruction.cameras.intrinsics[reconstruction.registered_image_ids[0]]
    return float(np.sum((intrinsics.size / 2 / intrinsics.focal_px) ** 2))


def _measure_principal_point_deviation(reconstruction: Reconstruction, options: RefinementOptions) -> float:
    intrinsics = reconstruction.cameras.intrinsics[reconstruction.registered_image_ids]
    offset_ratios = norm(intrinsics.principal_point_px - intrinsics.size / 2) / intrinsics.size.max(axis=1)
    return float(np.median(offset_ratios)) / options.typical_principal_point_offset_ratio


def _is_wide_angle(reconstruction: Reconstruction, options: RefinementOptions) -> bool:
    k1 = reconstruction.cameras.intrinsics.distortion[reconstruction.registered_image_ids[0], 0]
    barrel_ratio = -k1 * _compute_corner_radius_squared(reconstruction)
    is_wide_angle = bool(barrel_ratio > options.min_wide_angle_distortion_ratio)
    logger.info(
        "Wide-angle lens: %s (barrel distortion %.3f at the corner, min %.3f)",
        is_wide_angle,
        barrel_ratio,
        options.min_wide_angle_distortion_ratio,
    )
    return is_wide_angle


def _is_stabilized(reconstruction: Reconstruction, options: RefinementOptions) -> bool:
    intrinsics = reconstruction.cameras.intrinsics[reconstruction.registered_image_ids]
    drift_px = intrinsics.principal_point_px.std(axis=0).max()
    min_drift_px = options.min_principal_point_drift_ratio * intrinsics.size.max()
    logger.info("Principal point drift: %.2f px (min %.2f px)", drift_px, min_drift_px)
    return bool(drift_px > min_drift_px)


def _is_anamorphic(reconstruction: Reconstruction, priors: Priors, options: RefinementOptions) -> bool:
    image_ids = reconstruction.registered_image_ids
    focal_ratios = reconstruction.cameras.intrinsics.focal_px[image_ids] / priors.cameras.intrinsics.focal_px[image_ids]
    log_aspect_change = np.abs(np.diff(np.log(focal_ratios))).min()
    logger.info("Log aspect change: %.3f (min %.3f)", log_aspect_change, options.min_log_aspect_change)
    return bool(log_aspect_change > options.min_log_aspect_change)
