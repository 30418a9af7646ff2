"""Tracks from geometrically verified RootSIFT matches: for photos, and across weak links of the KLT tracker."""

import logging
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..common.arrays import ByteArray, FloatArray, IntArray, normalize
from ..common.parallel import map_in_threads
from ..common.progress import ProgressCallback, iterate_with_progress, scale_progress
from ..geometry.ransac import find_epipolar_inliers
from ..geometry.sampling import downscale_image, get_image_size, sample_image
from ..media.shot import Shot
from ..reconstruction.observations import Observations
from ..reconstruction.types import FootageKind
from .descriptor_index import DescriptorIndex, train_vocabulary
from .options import TrackingOptions

logger = logging.getLogger(__name__)

_EXTRACTION_PROGRESS_FRACTION = 0.6


@dataclass(frozen=True)
class SiftFeatures:
    pixels: FloatArray  # (N, 2) at full resolution
    descriptors: ByteArray  # (N, 128) RootSIFT, quantised to bytes
    colors: ByteArray  # (N, 3)
    detection_scale: float
    """Full-resolution pixels per pixel of the image used for detection."""

    @classmethod
    def from_image(cls, image: ByteArray, footage_kind: FootageKind, options: TrackingOptions) -> "SiftFeatures":
        image_size = get_image_size(image)
        if footage_kind == "photos":
            max_pixel_count = options.sift_photo_pixel_count
        else:
            max_pixel_count = int(
                np.clip(options.sift_sequence_area_ratio * image_size.prod(), *options.sift_sequence_pixel_count_range)
            )
        gray = downscale_image(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), max_pixel_count)
        detector = cv2.SIFT_create(
            options.sift_max_feature_count,
            contrastThreshold=options.sift_contrast_threshold,
            enable_precise_upscale=True,
        )
        keypoints, descriptors = detector.detectAndCompute(gray, None)
        if not keypoints:
            return cls(np.zeros((0, 2)), np.zeros((0, 128), np.uint8), np.zeros((0, 3), np.uint8), detection_scale=1.0)
        root_descriptors = np.minimum(512 * normalize(np.sqrt(descriptors)), 255).astype(np.uint8)
        scale = image_size / get_image_size(gray)
        pixels = (cv2.KeyPoint_convert(keypoints) + 0.5) * scale
        return cls(pixels, root_descriptors, sample_image(image, pixels), detection_scale=float(scale[0]))


def match_images(
    shot: Shot,
    image_ids: IntArray,
    footage_kind: FootageKind,
    report_progress: ProgressCallback,
    options: TrackingOptions,
) -> Observations:
    """Matches each of `image_ids` to its sequential neighbours and to the most similar other images."""
    extraction = map_in_threads(
        lambda image: SiftFeatures.from_image(image, footage_kind, options), shot.read_images(image_ids)
    )
    on_extraction_progress = scale_progress(report_progress, 0, _EXTRACTION_PROGRESS_FRACTION)
    features = list(iterate_with_progress(extraction, len(image_ids), on_extraction_progress))
    feature_offsets = np.cumsum([0] + [len(item.pixels) for item in features])
    vocabulary = train_vocabulary([item.descriptors for item in features], options)
    indexes = list(
        map_in_threads(lambda item: DescriptorIndex.from_descriptors(item.descriptors, vocabulary, options), features)
    )
    pairs = _select_image_pairs(indexes, options)

    def match_pair(pair: tuple[int, int]) -> IntArray:
        first, second = pair
        matches = indexes[first].match_descriptors(indexes[second], options)
        inliers = _verify_matches(matches, features[first], features[second], options)
        logger.debug(
            "Images %d and %d: %d of %d matches verified",
            image_ids[first],
            image_ids[second],
            len(inliers),
            len(matches),
        )
        return inliers + feature_offsets[[first, second]]

    report_matching_progress = scale_progress(report_progress, _EXTRACTION_PROGRESS_FRACTION, 1)
    matches_per_pair = list(
        iterate_with_progress(map_in_threads(match_pair, pairs), len(pairs), report_matching_progress)
    )
    logger.info(
        "SIFT matching: %d features in %d images; %d of %d pairs verified (at least %d inliers and ratio %.2f)",
        feature_offsets[-1],
        len(image_ids),
        sum(len(matches) > 0 for matches in matches_per_pair),
        len(pairs),
        options.match_min_inlier_count,
        options.match_min_inlier_ratio,
    )
    feature_image_ids = np.repeat(image_ids, np.diff(feature_offsets))
    return _build_tracks(features, feature_image_ids, np.concatenate(matches_per_pair), image_count=len(shot))


def _select_image_pairs(indexes: list[DescriptorIndex], options: TrackingOptions) -> list[tuple[int, int]]:
    count = len(indexes)
    window = options.sequential_neighbor_count
    pairs = {(i, j) for i in range(count) for j in range(i + 1, min(i + 1 + window, count))}
    vlad_vectors = np.array([index.vlad_vector for index in indexes])
    for i, vlad_vector in enumerate(vlad_vectors):
        by_similarity = [j for j in np.argsort(-(vlad_vectors @ vlad_vector)).tolist() if abs(j - i) > window]
        pairs |= {(min(i, j), max(i, j)) for j in by_similarity[: options.retrieval_neighbor_count]}
    return sorted(pairs)


def _verify_matches(matches: IntArray, first: SiftFeatures, second: SiftFeatures, options: TrackingOptions) -> IntArray:
    """The epipolar inliers among `matches` (M, 2), or no rows if there are too few."""
    no_matches = np.zeros((0, 2), int)
    # SIFT returns a keypoint once for each of its orientations, which would count one match several times.
    matches = matches[np.unique(first.pixels[matches[:, 0]], axis=0, return_index=True)[1]]
    if len(matches) < options.match_min_inlier_count:
        return no_matches
    threshold_px = options.match_epipolar_threshold_px * max(first.detection_scale, second.detection_scale)
    is_inlier = find_epipolar_inliers(first.pixels[matches[:, 0]], second.pixels[matches[:, 1]], threshold_px)
    min_inlier_count = max(options.match_min_inlier_count, options.match_min_inlier_ratio * len(matches))
    return matches[is_inlier] if is_inlier.sum() >= min_inlier_count else no_matches


def _build_tracks(
    features: list[SiftFeatures], image_ids: IntArray, matches: IntArray, image_count: int
) -> Observations:
    """Tracks are the connected components of the match graph. `image_ids` and `matches` span all `features`."""
    feature_count = len(image_ids)
    graph = sparse.coo_array((np.ones(len(matches)), tuple(matches.T)), (feature_count, feature_count))
    track_ids = connected_components(graph, directed=False)[1].astype(np.int64)
    # Two features of one track in the same image imply a false match, so both are dropped.
    _, groups, group_sizes = np.unique(track_ids * image_count + image_ids, return_inverse=True, return_counts=True)
    is_unique = group_sizes[groups] == 1
    pixels = np.concatenate([item.pixels for item in features])
    first_rows = np.unique(track_ids, return_index=True)[1]
    track_colors = np.concatenate([item.colors for item in features])[first_rows]
    return Observations.from_rows(
        image_ids[is_unique], track_ids[is_unique], pixels[is_unique], image_count, track_colors
    )
