"""Focal length priors and pixel tolerances in a mixed set of photos."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from setsolve.inference.common.diagnostics import DiagnosticCode
from setsolve.inference.common.progress import ProgressTracker
from setsolve.inference.features.manual_tracks import create_manual_observations
from setsolve.inference.features.options import TrackingOptions
from setsolve.inference.media.shot import Frame, Shot
from setsolve.inference.pipeline.solve import solve_shot
from setsolve.inference.reconstruction.constraints import CameraConstraints
from setsolve.inference.reconstruction.reconstruction import Reconstruction
from setsolve.inference.sfm.lens_priors import build_image_table, build_lens_priors
from support.shots import SHOTS
from support.solving import build_job


def create_shot(sizes, focal_priors_px):
    frames = [
        Frame(index, index + 1, Path(f"{index}.jpg"), size, focal_prior_px)
        for index, (size, focal_prior_px) in enumerate(zip(sizes, focal_priors_px, strict=True))
    ]
    return Shot(frames[0].path, frames, decode_images=None, is_movie=False, is_clip=False)


def build_priors(shot, kind):
    focal_factors = np.ones(len(shot))
    return build_lens_priors(
        shot, build_image_table(shot, kind, focal_factors).camera_id, focal_factors, CameraConstraints()
    )


@pytest.mark.parametrize(("kind", "expected_first_sigma"), [("photos", 0.4), ("sequence", 0.03)])
def test_an_image_without_exif_does_not_loosen_the_other_priors(kind, expected_first_sigma):
    priors = build_priors(create_shot([(4000, 3000)] * 3, [None, 2800, 2800]), kind)
    assert priors.log_focal_sigmas.tolist() == [expected_first_sigma, 0.03, 0.03]
    np.testing.assert_allclose(priors.cameras.intrinsics.focal_px, 2800)


@pytest.mark.parametrize("small_image_index", range(3))
def test_pixel_tolerances_do_not_depend_on_the_order_of_the_photos(small_image_index):
    sizes = [(3840, 2880), (2880, 3840)]
    sizes.insert(small_image_index, (640, 480))
    shot = create_shot(sizes, [None] * 3)
    observations = create_manual_observations([], shot, TrackingOptions())
    cameras, images = build_priors(shot, "photos").cameras, build_image_table(shot, "photos", np.ones(3))
    assert Reconstruction.create_unregistered(observations, cameras, images).pixel_scale == 3


def test_a_focal_length_that_prevents_a_good_solve_is_dropped(render_movie):
    job = build_job(render_movie("small"), cameras_only=True)
    shot = replace(job.shot, frames=job.shot.frames[::3]).override_lens(1000, 36)
    result = solve_shot(replace(job, shot=shot), ProgressTracker())
    assert result.cameras.frames[0].fl_x == pytest.approx(SHOTS["small"].focal_ratio * 480, rel=0.01)
    assert result.report.grade == "good"
    assert DiagnosticCode.FOCAL_PRIOR_IGNORED in [diagnostic.code for diagnostic in result.report.diagnostics]
