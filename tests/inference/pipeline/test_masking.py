"""Solves with and without a mask, of a shot in which a moving object has more tracks than the static set."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from setsolve.inference.common.diagnostics import DiagnosticCode
from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.common.progress import ProgressTracker
from setsolve.inference.evaluation.synthetic.shots import SyntheticShot
from setsolve.inference.media.loader import open_shot
from setsolve.inference.media.masks import attach_alpha_mask, attach_mask
from setsolve.inference.pipeline.solve import solve_shot
from support.scoring import GroundTruth
from support.shots import SHOTS
from support.solving import build_job, solve_footage
from support.stills import read_all_images, write_image_sequence

SHOT_NAME = "takeover"


@pytest.fixture(scope="module")
def synthetic_shot():
    return SyntheticShot(SHOTS[SHOT_NAME])


@pytest.fixture(scope="module")
def object_masks(synthetic_shot):
    """One per frame: 255 on the moving object, and 0 elsewhere."""
    static_face_count = len(synthetic_shot.static_faces)
    return [
        (synthetic_shot.cast_rays(frame_index).face_index >= static_face_count) * np.uint8(255)
        for frame_index in range(synthetic_shot.spec.frame_count)
    ]


def test_solve_that_follows_moving_object_is_not_graded_good(render_movie):
    movie_path = render_movie(SHOT_NAME)
    result = solve_footage(movie_path, cameras_only=True)
    assert GroundTruth(movie_path.parent).compute_slide_px(result.cameras.frames) > 1
    assert result.report.grade != "good"
    assert DiagnosticCode.LARGE_MOVING_REGION in [diagnostic.code for diagnostic in result.report.diagnostics]
    assert "mask" in result.report.grade_description


@pytest.mark.parametrize("mask_source", ["images", "alpha"])
def test_mask_excludes_moving_object_from_cameras_and_cloud(
    mask_source, synthetic_shot, object_masks, render_movie, tmp_path
):
    movie_path = render_movie(SHOT_NAME)
    if mask_source == "alpha":
        images = read_all_images(movie_path)
        rgba_images = [np.dstack([image, 255 - mask]) for image, mask in zip(images, object_masks, strict=True)]
        shot = attach_alpha_mask(open_shot(write_image_sequence(tmp_path, rgba_images)))
    else:
        half_resolution_masks = [mask[::2, ::2] for mask in object_masks]
        shot = attach_mask(open_shot(movie_path), write_image_sequence(tmp_path, half_resolution_masks))
    # The unmasked border constrains the focal length only to 15%, which would distort the cloud beyond the limit below.
    shot = shot.override_lens(36 * synthetic_shot.spec.focal_ratio, 36)
    result = solve_shot(replace(build_job(movie_path), shot=shot), ProgressTracker())
    ground_truth = GroundTruth(movie_path.parent)
    assert ground_truth.compute_slide_px(result.cameras.frames) <= 0.3
    assert ground_truth.compute_outlier_ratio(synthetic_shot.static_faces, result) < 0.01


def test_mask_that_covers_whole_image_is_rejected(render_movie, tmp_path):
    mask_path = tmp_path / "white.png"
    Image.new("L", (160, 90), 255).save(mask_path)
    job = build_job(render_movie("small"))
    with pytest.raises(SetSolveError, match="try inverting"):
        solve_shot(replace(job, shot=attach_mask(job.shot, mask_path)), ProgressTracker())
