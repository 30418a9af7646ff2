"""Proposes the motion hypotheses for one set of tracks, fits them alike, and selects the best."""

import logging
from dataclasses import replace
from functools import cache

import numpy as np

from ...common.arrays import FloatArray, IntArray
from ...common.progress import ProgressCallback, ignore_progress
from ...geometry.cameras import Cameras
from ...optim.parameters import BASIC_LENS_PARAMETERS, FreeParameters
from ...optim.priors import Priors
from ...optim.scoring import compute_score_ratio
from ...reconstruction.reconstruction import Reconstruction
from ...reconstruction.types import FootageKind
from ..rolling_shutter import MotionField, RollingShutter
from ..selection.hypothesis import Hypothesis, add_rolling_shutter, fit_hypothesis
from ..selection.motion_models import fit_tripod_camera, generate_small_motion_hypotheses, has_parallax
from ..selection.ranking import select_best_hypothesis
from .initial_pair import is_homography_dominant
from .options import MappingOptions
from .restarts import reconstruct_with_restarts
from .stationary import reconstruct_stationary
from .tripod import generate_tripod_hypotheses

logger = logging.getLogger(__name__)


def select_motion_model(
    unregistered: Reconstruction,
    keyframe_ids: IntArray,
    priors: Priors,
    kind: FootageKind,
    motion_field: MotionField | None,
    is_exhaustive: bool,
    report_progress: ProgressCallback,
    options: MappingOptions,
) -> Hypothesis | None:
    """With a `motion_field`, competing hypotheses may each get a rolling shutter. None if no image pair registers."""
    constraints = priors.constraints
    allows_translation = constraints.motion in (None, "free")
    allows_tripod = constraints.motion != "free"
    if allows_tripod and not constraints.has_zoom:
        stationary = reconstruct_stationary(unregistered, keyframe_ids, priors, options)
        if stationary:
            logger.info("Selected the stationary hypothesis: the static set does not move in the image")
            return Hypothesis("stationary", stationary, FreeParameters(stationary.registered_image_ids))

    @cache
    def get_displacements(axis: int) -> FloatArray:
        assert motion_field is not None
        return motion_field.compute_skew(unregistered.observations, RollingShutter(axis))

    def fit(hypothesis: Hypothesis) -> Hypothesis:
        fitted = fit_hypothesis(hypothesis, priors, options.selection)
        return add_rolling_shutter(fitted, get_displacements, priors, options.selection) if motion_field else fitted

    hypotheses = []
    tripods = []
    if not allows_translation or is_homography_dominant(unregistered, keyframe_ids, options):
        allows_zoom = kind == "sequence" and constraints.allows_zoom
        tripods = generate_tripod_hypotheses(unregistered, keyframe_ids, priors, allows_zoom, options)
    if tripods and allows_tripod:
        hypotheses = [fit(tripod) for tripod in tripods]
        best_tripod = select_best_hypothesis(hypotheses, priors, options.selection)
        if not allows_translation or _is_conclusive(best_tripod.reconstruction, options):
            return best_tripod
    if not allows_translation:
        return None

    incremental = reconstruct_with_restarts(
        unregistered, keyframe_ids, priors, kind, is_exhaustive, report_progress, options
    )
    for tripod in _select_small_motion_seeds(tripods, incremental, priors, options):
        hypotheses += map(fit, generate_small_motion_hypotheses(tripod, priors, options.selection))
    if incremental:
        free_parameters = FreeParameters(
            incremental.registered_image_ids, BASIC_LENS_PARAMETERS, zoom=incremental.has_zoom
        )
        hypothesis = Hypothesis("incremental", incremental, free_parameters)
        if not hypotheses:
            logger.info("Selected the incremental hypothesis: no rotation explains the tracks")
            return hypothesis
        hypotheses.append(fit(hypothesis))
    if not hypotheses:
        return None
    best = select_best_hypothesis(hypotheses, priors, options.selection)
    if remapped := _remap_rectified_tracks(best, keyframe_ids, priors, kind, options):
        remapped = fit_hypothesis(remapped, priors, options.selection)
        # Both have the same parameters, so the fit alone decides.
        score_ratio = compute_score_ratio(remapped.reconstruction, best.reconstruction)
        logger.info("Mapping from rectified tracks: score ratio %.3f (minimum 1)", score_ratio)
        return remapped if score_ratio > 1 else best
    return best


def _remap_rectified_tracks(
    best: Hypothesis, keyframe_ids: IntArray, priors: Priors, kind: FootageKind, options: MappingOptions
) -> Hypothesis | None:
    """An incremental hypothesis that starts with the shutter and the lens of `best`, if that has little parallax.

    The first mapping takes the shutter's skew for parallax, and no adjustment undoes the reversed depths that follow.
    """
    fitted = best.reconstruction
    if (
        fitted.motion != "free"
        or not fitted.readout_frames
        or best.free_parameters.zoom
        or has_parallax(fitted, options.selection)
    ):
        return None
    cameras = Cameras.create_at_origin(fitted.cameras.intrinsics)
    unregistered = replace(
        Reconstruction.create_unregistered(fitted.observations, cameras, fitted.images),
        image_readouts=fitted.image_readouts,
        shutter_displacement_px=fitted.shutter_displacement_px,
    )
    remapped = reconstruct_with_restarts(unregistered, keyframe_ids, priors, kind, False, ignore_progress, options)
    if remapped is None:
        return None
    free_parameters = replace(best.free_parameters, image_ids=remapped.registered_image_ids)
    return Hypothesis("rectified incremental", remapped, free_parameters, best.readout_axis)


def _select_small_motion_seeds(
    tripods: list[Hypothesis], incremental: Reconstruction | None, priors: Priors, options: MappingOptions
) -> list[Hypothesis]:
    """A tripod explains a dolly by a zoom, and a sideways move by a long lens. Parallax can refute both."""
    seeds = [
        tripod
        for tripod in tripods
        if tripod.reconstruction.compute_inlier_ratio() > options.min_small_motion_inlier_ratio
    ]
    if not seeds or incremental is None or incremental.has_zoom or not has_parallax(incremental, options.selection):
        return seeds
    seeds = [seed for seed in seeds if not seed.free_parameters.zoom]
    focal_px = incremental.cameras.intrinsics.focal_px[incremental.registered_image_ids[0]]
    for seed in tuple(seeds):
        rescaled = seed.reconstruction.copy()
        image_ids = rescaled.registered_image_ids
        focal_ratio = focal_px[0] / rescaled.cameras.intrinsics.focal_px[image_ids[0], 0]
        if abs(np.log(focal_ratio)) > options.max_log_focal_change:
            rescaled.cameras.intrinsics.focal_px[:] *= focal_ratio
            rescaled.cameras.intrinsics.distortion[:] = 0
            rescaled = fit_tripod_camera(rescaled, FreeParameters(image_ids), priors, options.selection)
            seeds.append(replace(seed, reconstruction=rescaled))
    return seeds


def _is_conclusive(tripod: Reconstruction, options: MappingOptions) -> bool:
    """Whether the fit is so close that no translating camera could outscore it."""
    inlier_ratio, error_px = tripod.compute_inlier_ratio(), tripod.compute_median_error_px()
    max_error_px = options.conclusive_tripod_error_px * tripod.pixel_scale
    logger.info(
        "Tripod: inlier ratio %.3f (conclusive above %.2f), median error %.3f px (conclusive below %.2f)",
        inlier_ratio,
        options.conclusive_tripod_inlier_ratio,
        error_px,
        max_error_px,
    )
    return inlier_ratio > options.conclusive_tripod_inlier_ratio and error_px < max_error_px
