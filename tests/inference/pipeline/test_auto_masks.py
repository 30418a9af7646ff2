"""The masks of the depth stage."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from setsolve.inference.common.progress import ignore_progress
from setsolve.inference.engines.selection import EngineSelection
from setsolve.inference.media.mask_png import decode_mask_png
from setsolve.inference.pipeline.auto_masks import AutoMasks
from setsolve.inference.pipeline.job import SolveJob
from setsolve.inference.reconstruction.observations import Observations
from setsolve.inference.segmentation.labels import Category
from support.fake_segmenter import FakeSegmenter, build_blank_shot

SHOT = build_blank_shot(10, (400, 100), first_frame_index=20)
KEYFRAME_IDS = np.array([0, 9])
TRACKING = SimpleNamespace(
    slice_shot=lambda shot: shot,
    keyframe_ids=KEYFRAME_IDS,
    observations=Observations.from_rows(KEYFRAME_IDS, np.zeros(2, int), np.zeros((2, 2)), len(SHOT)),
)


def create_auto_masks(shot, categories, has_used_segmenter=True):
    job = SolveJob(shot, EngineSelection(None, ""), segmenter=FakeSegmenter(np.array([categories], np.uint8)))
    return AutoMasks(job, TRACKING, has_used_segmenter)


def test_people_and_animals_join_the_users_mask_and_are_stored():
    user_mask = np.array([[True] + [False] * 7])
    shot = replace(SHOT, decode_masks=lambda frames: iter([user_mask] * len(frames)))
    auto_masks = create_auto_masks(shot, list(Category))
    masked_shot, _ = auto_masks.prepare_depth_stage(ignore_progress)
    (mask,) = masked_shot.read_masks([5])
    assert mask.tolist() == [[True, False, True, True]]
    assert sorted(auto_masks.mask_pngs) == [20, 25, 29]
    assert decode_mask_png(auto_masks.mask_pngs[25]).tolist() == [[False, False, True, True]]


@pytest.mark.parametrize(("category", "has_used_segmenter"), [(Category.VEHICLE, True), (Category.PERSON, False)])
def test_depth_stage_is_unchanged_without_a_detected_person(category, has_used_segmenter):
    auto_masks = create_auto_masks(SHOT, [category], has_used_segmenter)
    assert auto_masks.prepare_depth_stage(ignore_progress) == (SHOT, ignore_progress)
    assert not auto_masks.mask_pngs
