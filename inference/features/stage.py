"""The tracking stage: from a shot to its observations and keyframes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..common.arrays import BoolArray, FloatArray, IntArray, sample_evenly
from ..common.progress import ProgressCallback, iterate_with_progress, scale_progress
from ..common.stage_cache import StageCache
from ..formats.records import TrackRecord
from ..media.shot import Shot
from ..reconstruction.observations import Observations
from ..reconstruction.types import FootageKind
from .discontinuities import detect_discontinuities, split_tracks
from .keyframes import find_weak_links, select_keyframes
from .klt_tracker import measure_survival_ratio, track_features
from .manual_tracks import create_manual_observations
from .masking import filter_masked_observations
from .matching import match_images
from .options import TrackingOptions
from .validation_split import split_validation_tracks

logger = logging.getLogger(__name__)

_KLT_PROGRESS_FRACTION = 0.9


@dataclass(frozen=True)
class TrackingResult:
    """Covers the longest segment of the shot between cuts. Image IDs count from `start_index`."""

    observations: Observations
    validation_observations: Observations
    """Held out of every fit."""
    keyframe_ids: IntArray
    footage_kind: FootageKind
    focal_factors: FloatArray
    """For each image: its approximate focal length over the first image's. They differ after a switch of lenses."""
    start_index: int = 0
    """The index of the segment's first frame in the whole shot's frames."""
    cut_indices: tuple[int, ...] = ()
    """The index of the first frame after each cut in the whole shot's frames."""

    def slice_shot(self, whole_shot: Shot) -> Shot:
        return whole_shot.slice_frames(self.start_index, self.start_index + self.observations.image_count)

    def truncate_after(self, last_keyframe_id: int) -> "TrackingResult":
        return replace(
            self,
            observations=self.observations.slice_images(0, last_keyframe_id + 1),
            validation_observations=self.validation_observations.slice_images(0, last_keyframe_id + 1),
            keyframe_ids=self.keyframe_ids[self.keyframe_ids <= last_keyframe_id],
            focal_factors=self.focal_factors[: last_keyframe_id + 1],
        )


def track_shot(
    shot: Shot,
    footage_kind: FootageKind | None,
    manual_tracks: Sequence[TrackRecord],
    cache: StageCache,
    report_progress: ProgressCallback,
    options: TrackingOptions,
) -> TrackingResult:
    """A `footage_kind` of None is detected.

    The mask and `manual_tracks` are applied after the cached steps, so that editing them invalidates little.
    """
    if (footage_kind or detect_footage_kind(shot, options)) == "photos":
        return _track_photos(shot, manual_tracks, cache, report_progress, options)
    return _track_sequence(shot, manual_tracks, cache, report_progress, options)


def extend_with_global_matches(
    tracking: TrackingResult,
    shot: Shot,
    cache: StageCache,
    report_progress: ProgressCallback,
    options: TrackingOptions,
) -> TrackingResult:
    """Adds SIFT matches across the whole shot, to connect segments that overlap elsewhere than at their boundary."""
    candidate_ids = tracking.keyframe_ids[_is_keyframe_well_tracked(tracking, options)]
    image_ids = sample_evenly(candidate_ids, options.max_global_matching_image_count)
    logger.info("Matching %d of %d well-tracked keyframes across the whole shot", len(image_ids), len(candidate_ids))
    matches = _match_with_cache(shot, image_ids, tracking.footage_kind, cache, report_progress, options)
    return replace(tracking, observations=Observations.concatenate([tracking.observations, matches]))


def has_unregistered_segments(tracking: TrackingResult, registered_ids: IntArray, options: TrackingOptions) -> bool:
    """Whether a partly registered sequence has several well-tracked keyframes that are not in `registered_ids`."""
    is_unregistered = _is_keyframe_well_tracked(tracking, options) & ~np.isin(tracking.keyframe_ids, registered_ids)
    return tracking.footage_kind == "sequence" and len(registered_ids) > 1 and is_unregistered.sum() > 1


def detect_footage_kind(shot: Shot, options: TrackingOptions) -> FootageKind:
    """Numbered stills of one size are a sequence if KLT can track between consecutive ones."""
    if shot.is_movie:
        return "sequence"
    if not shot.is_numbered or np.ptp(shot.frame_sizes, axis=0).any():
        logger.info("Footage kind: photos (%s)", "image sizes differ" if shot.is_numbered else "no frame numbers")
        return "photos"
    survival_ratios = []
    for image_id in sample_evenly(np.arange(len(shot) - 1), options.sequence_probe_pair_count):
        first_image, second_image = shot.read_images([image_id, image_id + 1])
        survival_ratios.append(measure_survival_ratio(first_image, second_image, options))
    survival_ratio = np.median(survival_ratios)
    footage_kind: FootageKind = "sequence" if survival_ratio > options.sequence_min_survival_ratio else "photos"
    logger.info(
        "Footage kind: %s (median KLT survival ratio %.2f over %d pairs; a sequence needs more than %.2f)",
        footage_kind,
        survival_ratio,
        len(survival_ratios),
        options.sequence_min_survival_ratio,
    )
    return footage_kind


def _track_photos(
    shot: Shot,
    manual_tracks: Sequence[TrackRecord],
    cache: StageCache,
    report_progress: ProgressCallback,
    options: TrackingOptions,
) -> TrackingResult:
    image_ids = np.arange(len(shot))
    manual_observations = create_manual_observations(manual_tracks, shot, options)
    matches = _match_with_cache(shot, image_ids, "photos", cache, report_progress, options)
    observations = Observations.concatenate([manual_observations, matches])
    fitted, validation = split_validation_tracks(observations, "photos", options)
    return TrackingResult(fitted, validation, image_ids, "photos", focal_factors=np.ones(len(shot)))


def _track_sequence(
    shot: Shot,
    manual_tracks: Sequence[TrackRecord],
    cache: StageCache,
    report_progress: ProgressCallback,
    options: TrackingOptions,
) -> TrackingResult:
    report_klt_progress = scale_progress(report_progress, 0, _KLT_PROGRESS_FRACTION)
    images = iterate_with_progress(shot.read_images(range(len(shot))), len(shot), report_klt_progress)
    klt_observations = cache.get_or_compute(("klt", shot.cache_key, options), lambda: track_features(images, options))

    discontinuities = detect_discontinuities(klt_observations, shot, options)
    klt_observations = split_tracks(klt_observations, discontinuities.lost_indices)
    cut_indices = discontinuities.cut_indices
    start, stop = max(pairwise([0, *cut_indices, len(shot)]), key=lambda bounds: bounds[1] - bounds[0])
    segment = shot.slice_frames(start, stop)
    if cut_indices:
        logger.info(
            "Using the longest of %d segments between cuts: frames %d to %d",
            len(cut_indices) + 1,
            segment.frames[0].frame_number,
            segment.frames[-1].frame_number,
        )
    klt_observations = filter_masked_observations(klt_observations.slice_images(start, stop), segment, options)
    observations = Observations.concatenate(
        [create_manual_observations(manual_tracks, segment, options), klt_observations]
    )
    keyframe_ids = select_keyframes(observations, segment.frame_sizes.max(), options)

    focal_factors = discontinuities.focal_factors[start:stop] / discontinuities.focal_factors[start]
    switch_ids = np.flatnonzero(np.diff(focal_factors))
    keyframe_ids = np.union1d(keyframe_ids, [switch_ids, switch_ids + 1])

    weak_links = find_weak_links(klt_observations, options)
    if len(weak_links):
        image_ids = _select_keyframes_around_links(keyframe_ids, weak_links, np.isin(weak_links, switch_ids), options)
        logger.info(
            "%d weak links (fewer than %d shared tracks): matching %d keyframes around them with SIFT",
            len(weak_links),
            options.min_link_track_count,
            len(image_ids),
        )
        logger.debug("Weak links follow image IDs %s", weak_links.tolist())
        report_matching_progress = scale_progress(report_progress, _KLT_PROGRESS_FRACTION, 1)
        matches = _match_with_cache(segment, image_ids, "sequence", cache, report_matching_progress, options)
        observations = Observations.concatenate([observations, matches])
    fitted, validation = split_validation_tracks(observations, "sequence", options)
    return TrackingResult(
        fitted, validation, keyframe_ids, "sequence", focal_factors, start_index=start, cut_indices=tuple(cut_indices)
    )


def _select_keyframes_around_links(
    keyframe_ids: IntArray, weak_links: IntArray, is_lens_switch: BoolArray, options: TrackingOptions
) -> IntArray:
    """Blur comes with fast motion. A lens switch does not, so its points need more distant keyframes for a baseline."""
    distances = np.arange(options.weak_link_keyframe_count) ** np.where(is_lens_switch, 2, 1)[:, None]
    offsets = np.hstack([-distances, 1 + distances])
    indices = np.searchsorted(keyframe_ids, weak_links)[:, None] + offsets
    return keyframe_ids[np.unique(np.clip(indices, 0, len(keyframe_ids) - 1))]


def _match_with_cache(
    shot: Shot,
    image_ids: IntArray,
    footage_kind: FootageKind,
    cache: StageCache,
    report_progress: ProgressCallback,
    options: TrackingOptions,
) -> Observations:
    """The SIFT tracks among `image_ids`, without the masked observations."""
    key = ("matches", shot.cache_key, image_ids.tolist(), footage_kind, options)
    matches = cache.get_or_compute(key, lambda: match_images(shot, image_ids, footage_kind, report_progress, options))
    return filter_masked_observations(matches, shot, options)


def _is_keyframe_well_tracked(tracking: TrackingResult, options: TrackingOptions) -> BoolArray:
    track_counts = np.bincount(tracking.observations.image_id, minlength=tracking.observations.image_count)
    return track_counts[tracking.keyframe_ids] >= options.min_link_track_count
