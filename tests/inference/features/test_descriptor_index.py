"""Matching through the inverted file, compared with exhaustive matching."""

import numpy as np
import pytest

from setsolve.inference.features.descriptor_index import DescriptorIndex, train_vocabulary
from setsolve.inference.features.options import TrackingOptions

OPTIONS = TrackingOptions()


def build_indexes(descriptors_per_image):
    vocabulary = train_vocabulary(descriptors_per_image, OPTIONS)
    return [DescriptorIndex.from_descriptors(descriptors, vocabulary, OPTIONS) for descriptors in descriptors_per_image]


@pytest.mark.parametrize("seed", range(2))
def test_indexed_matching_agrees_with_exhaustive_matching(seed):
    rng = np.random.default_rng(seed)
    cluster_centers = rng.gamma(0.6, 30, (60, 128))
    original = (cluster_centers[rng.integers(60, size=2500)] + rng.gamma(0.6, 20, (2500, 128))).clip(0, 255)
    permutation = rng.permutation(len(original))
    perturbed = (original[permutation] + rng.normal(0, 4, original.shape)).clip(0, 255)
    first, second = build_indexes([original.astype(np.uint8), perturbed.astype(np.uint8)])

    indexed_matches = first.match_descriptors(second, OPTIONS)
    exhaustive_matches = first.match_descriptors(second, TrackingOptions(min_indexed_pair_count=10**9))

    assert len(indexed_matches) > 0.97 * len(exhaustive_matches) > 2000
    assert (permutation[indexed_matches[:, 1]] == indexed_matches[:, 0]).all()


def test_an_image_without_features_has_no_matches():
    empty, other = build_indexes([np.zeros((0, 128), np.uint8), np.full((30, 128), 9, np.uint8)])
    assert empty.match_descriptors(other, OPTIONS).shape == other.match_descriptors(empty, OPTIONS).shape == (0, 2)
