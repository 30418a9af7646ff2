"""Approximate nearest-neighbour matching with an inverted file over a k-means vocabulary, and VLAD image retrieval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans2

from ..common.arrays import ByteArray, FloatArray, IntArray, dot, normalize, sample_evenly
from .options import TrackingOptions


def train_vocabulary(descriptors_per_image: Sequence[ByteArray], options: TrackingOptions) -> FloatArray:
    """(word_count, 128) k-means centroids, or a single word if there are too few descriptors."""
    samples_per_image = options.max_vocabulary_sample_count // len(descriptors_per_image) + 1
    samples = _normalize_descriptors(
        np.concatenate([sample_evenly(descriptors, samples_per_image) for descriptors in descriptors_per_image])
    )
    if len(samples) < 10 * options.vocabulary_word_count:
        return np.zeros((1, samples.shape[1]), np.float32)
    return kmeans2(samples, options.vocabulary_word_count, iter=5, minit="points", rng=0)[0]


@dataclass(frozen=True)
class DescriptorIndex:
    """The descriptors of one image, assigned to visual words."""

    descriptors: ByteArray  # (N, 128)
    word_ids: IntArray  # (N, probed_word_count) by increasing distance
    vlad_vector: FloatArray
    """A global descriptor of unit length, similar for images of the same location."""

    @classmethod
    def from_descriptors(
        cls, descriptors: ByteArray, vocabulary: FloatArray, options: TrackingOptions
    ) -> "DescriptorIndex":
        vectors = _normalize_descriptors(descriptors)
        count = len(descriptors)
        # Half the squared distance to each word, less a constant.
        distances = dot(vocabulary, vocabulary) / 2 - vectors @ vocabulary.T
        word_ids = np.argsort(distances)[:, : options.probed_word_count].astype(np.uint8)
        assignment = sparse.csr_array(
            (np.ones(count, np.float32), (word_ids[:, 0], np.arange(count))), (len(vocabulary), count)
        )
        residual_sums = assignment @ (vectors - vocabulary[word_ids[:, 0]])
        return cls(descriptors, word_ids, vlad_vector=normalize(normalize(residual_sums).ravel()))

    def match_descriptors(self, other: "DescriptorIndex", options: TrackingOptions) -> IntArray:
        """(M, 2) indices into `self` and `other` of the mutual nearest neighbours that pass the ratio test."""
        queries = _normalize_descriptors(self.descriptors)
        candidates = _normalize_descriptors(other.descriptors)
        blocks = [(np.arange(len(queries)), np.arange(len(candidates)))]
        if len(queries) * len(candidates) >= options.min_indexed_pair_count:
            blocks = [
                (np.nonzero(self.word_ids == word_id)[0], np.flatnonzero(other.word_ids[:, 0] == word_id))
                for word_id in range(options.vocabulary_word_count)
            ]
        nearest = np.zeros(len(queries), int)
        best_similarity, second_similarity = np.zeros((2, len(queries)))
        best_reverse_similarity = np.zeros(len(candidates))
        for rows, columns in blocks:
            if len(rows) and len(columns):
                similarity = queries[rows] @ candidates[columns].T
                best_reverse_similarity[columns] = similarity.max(axis=0)
                block_rows = np.arange(len(rows))
                block_nearest = similarity.argmax(axis=1)
                block_best = similarity[block_rows, block_nearest]
                similarity[block_rows, block_nearest] = 0
                previous_best = best_similarity[rows]
                second_similarity[rows] = np.max(
                    [second_similarity[rows], np.minimum(previous_best, block_best), similarity.max(axis=1)], axis=0
                )
                nearest[rows] = np.where(block_best > previous_best, columns[block_nearest], nearest[rows])
                best_similarity[rows] = np.maximum(previous_best, block_best)
        # For unit vectors, 1 - similarity is half the squared distance.
        rows = np.flatnonzero(1 - best_similarity < options.sift_max_distance_ratio**2 * (1 - second_similarity))
        is_mutual = best_similarity[rows] >= best_reverse_similarity[nearest[rows]]
        return np.column_stack([rows, nearest[rows]])[is_mutual]


def _normalize_descriptors(descriptors: ByteArray) -> FloatArray:
    return normalize(descriptors.astype(np.float32))
