"""The prior probability that each track moves, from the labels of a few keyframes."""

import logging

import numpy as np
from scipy.spatial import KDTree

from ..common.arrays import BoolArray, FloatArray, IntArray, sum_by_group
from ..common.progress import ProgressCallback, ignore_progress, iterate_with_progress
from ..geometry.sampling import get_image_size, sample_image
from ..media.shot import Shot
from ..reconstruction.observations import Observations
from ..reconstruction.tracks import TrackSource
from .labels import Category, Segmentation
from .options import SegmentationOptions
from .segmenter import Segmenter

logger = logging.getLogger(__name__)


def compute_dynamic_priors(
    shot: Shot,
    observations: Observations,
    keyframe_ids: IntArray,
    segmenter: Segmenter,
    report_progress: ProgressCallback = ignore_progress,
    options: SegmentationOptions = SegmentationOptions(),
) -> FloatArray:
    """(track_count,) The mean probability of a track's labels. It is 0 without a label, and for a manual track."""
    image_ids = select_segmented_frames(observations, keyframe_ids, segmenter.get_budget(options).max_frame_count)
    probability_sums = np.zeros(observations.track_count)
    sample_counts = np.zeros(observations.track_count, int)
    segmentations = zip(image_ids, segmenter.segment_frames(shot, image_ids, options), strict=True)
    for image_id, segmentation in iterate_with_progress(segmentations, len(image_ids), report_progress):
        rows = observations.get_image_rows(image_id)
        track_ids = observations.track_id[rows]
        label_pixels = observations.pixel[rows] * get_image_size(segmentation.labels) / shot.frames[image_id].size
        probability_sums[track_ids] += _sample_probabilities(segmentation, label_pixels, options)
        sample_counts[track_ids] += 1
    is_sampled = sample_counts > 0
    priors = probability_sums / np.maximum(sample_counts, 1)
    priors[~is_sampled] = _interpolate_priors(shot, observations, keyframe_ids, priors, is_sampled, options)[
        ~is_sampled
    ]
    priors[observations.tracks.source == TrackSource.MANUAL] = 0
    logger.info(
        "Segmented images %s, which observe %d of %d tracks. Dynamic priors: %d above 0, %d above %.2f",
        image_ids.tolist(),
        np.count_nonzero(is_sampled),
        observations.track_count,
        np.count_nonzero(priors),
        np.count_nonzero(priors > options.vehicle_probability),
        options.vehicle_probability,
    )
    return priors


def select_segmented_frames(observations: Observations, keyframe_ids: IntArray, max_count: int) -> IntArray:
    """At most `max_count` keyframes, at equal steps of the cumulative number of tracks.

    Where tracks are short, as in a fast pan, the frames are closer together.
    """
    if len(keyframe_ids) <= max_count:
        return keyframe_ids
    keyframe_rows = observations.get_image_rows(keyframe_ids)
    track_ids = observations.track_id[keyframe_rows]
    # Each track spreads a weight of 1 over its keyframes.
    row_weights = 1 / np.bincount(track_ids)[track_ids]
    image_weights = sum_by_group(observations.image_id[keyframe_rows], row_weights, observations.image_count)
    cumulative_weights = np.cumsum(image_weights[keyframe_ids])
    quantiles = (np.arange(max_count) + 0.5) / max_count
    return np.unique(keyframe_ids[np.searchsorted(cumulative_weights, quantiles * cumulative_weights[-1])])


def _sample_probabilities(segmentation: Segmentation, pixels: FloatArray, options: SegmentationOptions) -> FloatArray:
    probability_by_category = np.zeros(len(Category))
    probability_by_category[Category.VEHICLE] = options.vehicle_probability
    probability_by_category[Category.ANIMAL] = options.animal_probability
    probability_by_category[Category.PERSON] = options.person_probability
    probabilities = probability_by_category[sample_image(segmentation.labels, pixels, nearest=True)]
    return probabilities if segmentation.has_mattes else options.box_fill_ratio * probabilities


def _interpolate_priors(
    shot: Shot,
    observations: Observations,
    keyframe_ids: IntArray,
    priors: FloatArray,
    is_sampled: BoolArray,
    options: SegmentationOptions,
) -> FloatArray:
    """(track_count,) For each track that is not sampled, the mean prior of its sampled neighbours in the keyframes."""
    prior_sums = np.zeros(observations.track_count)
    neighbor_counts = np.zeros(observations.track_count, int)
    for image_id in keyframe_ids.tolist():
        rows = observations.get_image_rows(image_id)
        track_ids, pixels = observations.track_id[rows], observations.pixel[rows]
        is_source = is_sampled[track_ids]
        if is_source.all() or not is_source.any():
            continue
        distances_px, neighbors = KDTree(pixels[is_source]).query(
            pixels[~is_source],
            k=range(1, options.neighbor_count + 1),
            distance_upper_bound=options.max_neighbor_distance_ratio * max(shot.frames[image_id].size),
        )
        # KDTree marks a missing neighbour with the index one past the last.
        source_priors = np.append(priors[track_ids[is_source]], 0)
        prior_sums[track_ids[~is_source]] += source_priors[neighbors].sum(axis=1)
        neighbor_counts[track_ids[~is_source]] += np.isfinite(distances_px).sum(axis=1)
    return prior_sums / np.maximum(neighbor_counts, 1)
