"""Solves with labels from a fake segmenter."""

from dataclasses import replace

import numpy as np
import pytest

from setsolve.inference.evaluation.synthetic.shots import SyntheticShot
from setsolve.inference.evaluation.synthetic.writer import write_synthetic_shot
from setsolve.inference.segmentation.labels import Category
from support.fake_segmenter import FakeSegmenter
from support.scoring import GroundTruth
from support.shots import SHOTS
from support.solving import solve_footage


def solve_with_segmenter(movie_path, segmenter):
    """Returns the result, and its path error in percent."""
    result = solve_footage(movie_path, cameras_only=True, segmenter=segmenter)
    return result, GroundTruth(movie_path.parent).compute_camera_errors(result.cameras.frames).path_pct


def test_camera_does_not_follow_a_labeled_vehicle_that_covers_most_of_the_image(tmp_path):
    shot = SyntheticShot(replace(SHOTS["takeover"], moving_box_size_m=1.5))
    write_synthetic_shot(shot, tmp_path / "shot")
    face_indices = np.array([shot.cast_rays(index).face_index for index in range(shot.spec.frame_count)])
    labels = (face_indices >= len(shot.static_faces)) * np.uint8(Category.VEHICLE)
    assert (labels > 0).mean() > 0.8
    result, _ = solve_with_segmenter(tmp_path / "shot" / "clip.mp4", FakeSegmenter(labels))
    assert GroundTruth(tmp_path / "shot").compute_slide_px(result.cameras.frames) <= 0.3


@pytest.mark.parametrize(
    ("category", "labeled_columns"),
    [(Category.VEHICLE, slice(160, 320)), (Category.PERSON, slice(160, 320)), (Category.PERSON, slice(None))],
)
def test_labeled_tracks_on_the_static_set_are_kept(render_movie, category, labeled_columns):
    labels = np.zeros((270, 480), np.uint8)
    unlabeled_result, _ = solve_with_segmenter(render_movie("small"), FakeSegmenter(labels.copy()))
    labels[:, labeled_columns] = category
    result, path_error_pct = solve_with_segmenter(render_movie("small"), FakeSegmenter(labels))
    assert result.report.grade == "good" and path_error_pct < 0.2
    assert len(result.cloud) > 0.9 * len(unlabeled_result.cloud)


def test_on_demand_segmenter_is_not_run_on_a_static_scene(render_movie):
    segmenter = FakeSegmenter(np.zeros((270, 480), np.uint8), is_always_used=False)
    solve_with_segmenter(render_movie("small"), segmenter)
    assert not segmenter.segmented_ids
