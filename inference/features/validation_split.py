"""Holds out validation tracks. No camera is fitted to them, so their reprojection error is unbiased."""

import logging
from dataclasses import replace

import numpy as np

from ..reconstruction.observations import Observations
from ..reconstruction.tracks import TrackRole
from ..reconstruction.types import FootageKind
from .keyframes import count_consecutive_shared_tracks
from .options import TrackingOptions

logger = logging.getLogger(__name__)


def split_validation_tracks(
    observations: Observations, footage_kind: FootageKind, options: TrackingOptions
) -> tuple[Observations, Observations]:
    """The observations to fit, and those for validation. Manual tracks and sparsely tracked images are all fitted."""
    if footage_kind == "sequence":
        shared_counts = np.pad(count_consecutive_shared_tracks(observations), 1, "edge")
        track_counts = np.minimum(shared_counts[:-1], shared_counts[1:])
    else:
        track_counts = np.bincount(observations.image_id, minlength=observations.image_count)
    is_in_sparse_image = track_counts[observations.image_id] < options.validation_min_image_track_count
    is_required = np.bincount(observations.track_id, is_in_sparse_image, observations.track_count) > 0
    track_ids = np.arange(observations.track_count)
    is_validation = (track_ids % options.validation_track_stride == 0) & ~is_required & ~observations.tracks.is_manual
    logger.info(
        "Holding out %d of %d tracks for validation (1 in %d, none from images with fewer than %d tracks)",
        is_validation.sum(),
        observations.track_count,
        options.validation_track_stride,
        options.validation_min_image_track_count,
    )
    observations = replace(observations, tracks=observations.tracks.with_role(is_validation, TrackRole.VALIDATION))
    return observations.select_role(TrackRole.FITTED), observations.select_role(TrackRole.VALIDATION)
