"""Initialises from the tracks without a person, animal or vehicle label, then tests the labelled ones against it."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from ...common.arrays import BoolArray, FloatArray
from ...optim.robust_refinement import estimate_inlier_threshold_px
from ...reconstruction.observations import Observations
from ...reconstruction.tracks import TrackRole
from .initialization import Initialization
from .options import InitializationOptions

logger = logging.getLogger(__name__)

_EVEN_ODDS = 0.5


def initialize_with_labels(
    initialize: Callable[[Observations], Initialization | None],
    observations: Observations,
    get_dynamic_priors: Callable[[], FloatArray],
    is_on_demand: bool,
    options: InitializationOptions,
) -> Initialization | None:
    """`get_dynamic_priors` returns each track's probability of moving.

    With `is_on_demand`, it is called only if the initialisation from all tracks finds more than one motion.
    """
    initialize_from_all = cache(lambda: initialize(observations))
    if is_on_demand and not _has_conflicting_motion(initialize_from_all()):
        logger.info("Labels are not computed: the tracks have one motion")
        return initialize_from_all()
    initialization = _select_initialization(
        initialize, initialize_from_all, observations, get_dynamic_priors(), options
    )
    return initialization and replace(initialization, has_used_segmenter=True)


def _select_initialization(
    initialize: Callable[[Observations], Initialization | None],
    initialize_from_all: Callable[[], Initialization | None],
    observations: Observations,
    dynamic_priors: FloatArray,
    options: InitializationOptions,
) -> Initialization | None:
    is_labeled = dynamic_priors >= options.min_label_probability
    is_labeled_row = is_labeled[observations.track_id]
    if not is_labeled_row.any():
        return initialize_from_all()

    unlabeled = initialize(observations.select(~is_labeled_row))
    image_count = len(unlabeled.image_ids) if unlabeled else 0
    keyframe_count = len(np.unique(observations.image_id))
    logger.info("Unlabelled tracks register %d of %d keyframes", image_count, keyframe_count)
    complete = initialize_from_all() if image_count < keyframe_count else None
    if complete and image_count < options.min_unlabeled_registered_ratio * len(complete.image_ids):
        logger.info("Labels are ignored: all tracks register %d keyframes", len(complete.image_ids))
        return complete
    is_likely_dynamic = dynamic_priors > _EVEN_ODDS
    return unlabeled and _reject_moving_labels(unlabeled, observations, is_labeled, is_likely_dynamic, options)


def _has_conflicting_motion(initialization: Initialization | None) -> bool:
    if initialization is None:
        return True
    return initialization.estimate.has_competing_motion or bool(
        (initialization.tracks.role == TrackRole.REJECTED).any()
    )


def _reject_moving_labels(
    unlabeled: Initialization,
    observations: Observations,
    is_labeled: BoolArray,
    is_likely_dynamic: BoolArray,
    options: InitializationOptions,
) -> Initialization:
    """Labelled tracks that fit the cameras stay, as on a parked car or a statue, unless their label outweighs that."""
    static_fit = unlabeled.build_reconstruction(observations.select(~is_labeled[observations.track_id]), options)
    threshold_px = estimate_inlier_threshold_px(static_fit, unlabeled.priors.noise) / static_fit.pixel_scale
    fit = unlabeled.triangulate_tracks(observations, threshold_px)
    is_dynamic = is_labeled & ~fit.has_point(np.arange(observations.track_count))

    # A part of a moving body fits by chance, so the likely dynamic tracks are tested as a group.
    is_likely_dynamic_row = is_likely_dynamic[observations.track_id]
    if is_likely_dynamic_row.any():
        inlier_ratio = fit.is_inlier[is_likely_dynamic_row].mean()
        min_inlier_ratio = options.min_static_label_fit_ratio * fit.is_inlier[~is_labeled[observations.track_id]].mean()
        logger.info("People and animals: inlier ratio %.2f (static from %.2f)", inlier_ratio, min_inlier_ratio)
        if inlier_ratio < min_inlier_ratio:
            is_dynamic |= is_likely_dynamic
    logger.info("Labelled tracks: %d of %d are dynamic", is_dynamic.sum(), is_labeled.sum())
    return replace(unlabeled, tracks=unlabeled.tracks.with_role(np.flatnonzero(is_dynamic), TrackRole.REJECTED))
