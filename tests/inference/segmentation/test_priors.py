"""From label images to the tracks' priors."""

import numpy as np
import pytest

from setsolve.inference.reconstruction.observations import Observations
from setsolve.inference.reconstruction.tracks import TrackSource
from setsolve.inference.segmentation.labels import Category
from setsolve.inference.segmentation.priors import compute_dynamic_priors, select_segmented_frames
from support.fake_segmenter import FakeSegmenter, build_blank_shot

FRAME_COUNT = 40
KEYFRAME_IDS = np.arange(FRAME_COUNT)
SHOT = build_blank_shot(FRAME_COUNT, (400, 100))
# One category in each quarter of the plate.
LABELS = np.array([[Category.BACKGROUND, Category.VEHICLE, Category.ANIMAL, Category.PERSON]], np.uint8)


def build_observations(tracks):
    """`tracks` holds (x, image IDs) pairs."""
    rows = [(image_id, track_id, x, 50) for track_id, (x, image_ids) in enumerate(tracks) for image_id in image_ids]
    table = np.array(rows)
    return Observations.from_rows(table[:, 0], table[:, 1], table[:, 2:], FRAME_COUNT)


@pytest.mark.parametrize(("has_mattes", "expected"), [(True, [0, 0.5, 0.9, 0.9]), (False, [0, 0.35, 0.63, 0.63])])
def test_priors_follow_the_category(has_mattes, expected):
    observations = build_observations([(x, KEYFRAME_IDS) for x in (50, 150, 250, 350)])
    segmenter = FakeSegmenter(LABELS, has_mattes)
    assert compute_dynamic_priors(SHOT, observations, KEYFRAME_IDS, segmenter) == pytest.approx(expected)
    assert len(segmenter.segmented_ids) == 4


def test_track_between_segmented_frames_takes_the_prior_of_its_neighbors():
    long_tracks = [(350, KEYFRAME_IDS)] * 50
    observations = build_observations([(355, [0, 1]), (310, [0, 1]), *long_tracks])
    segmenter = FakeSegmenter(LABELS)
    assert compute_dynamic_priors(SHOT, observations, KEYFRAME_IDS, segmenter)[:2] == pytest.approx([0.9, 0])
    assert not segmenter.segmented_ids & {0, 1}


def test_manual_track_is_static():
    observations = build_observations([(350, KEYFRAME_IDS)] * 2)
    observations.tracks.source[0] = TrackSource.MANUAL
    assert compute_dynamic_priors(SHOT, observations, KEYFRAME_IDS, FakeSegmenter(LABELS)) == pytest.approx([0, 0.9])


def test_shot_without_tracks_has_no_priors():
    observations = Observations.from_rows(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 2)), FRAME_COUNT)
    assert compute_dynamic_priors(SHOT, observations, KEYFRAME_IDS, FakeSegmenter(LABELS)).shape == (0,)


def test_frames_are_closer_together_where_tracks_are_short():
    observations = build_observations([(0, range(28)), *((0, range(start, start + 4)) for start in (28, 32, 36))])
    assert (select_segmented_frames(observations, KEYFRAME_IDS, 4) >= 28).tolist() == [False, True, True, True]
