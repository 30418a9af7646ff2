"""Doming correction on a simulated aerial survey."""

from dataclasses import replace

import numpy as np
import pytest

from setsolve.inference.geometry import rotations
from setsolve.inference.geometry.cameras import Cameras
from setsolve.inference.geometry.intrinsics import Intrinsics
from setsolve.inference.geometry.similarity import compare_cameras
from setsolve.inference.optim.parameters import BASIC_LENS_PARAMETERS, FreeParameters
from setsolve.inference.optim.priors import Priors
from setsolve.inference.optim.robust_refinement import adjust_and_filter_in_place
from setsolve.inference.optim.triangulation import triangulate_all_in_place
from setsolve.inference.reconstruction.observations import Observations
from setsolve.inference.reconstruction.reconstruction import Reconstruction
from setsolve.inference.sfm.refinement.doming import correct_doming
from setsolve.inference.sfm.refinement.options import RefinementOptions
from support.bundles import create_image_table


@pytest.mark.parametrize("arch_height", [0, 1.5], ids=["level", "arched"])
def test_survey_flight_is_flattened_only_if_the_observations_allow_it(arch_height):
    image_count, point_count = 18, 1500
    rng = np.random.default_rng(0)
    centers = np.array([(x, y, -40.0) for x in range(-30, 31, 12) for y in (-20, 0, 20)])
    centers[:, 2] -= arch_height * (1 - (centers[:, 0] / 30) ** 2)
    intrinsics = Intrinsics.create_centered(np.tile([1600, 900], (image_count, 1)), np.full((image_count, 2), 1000.0))
    world_from_camera = rotations.from_rotation_vector(rng.normal(0, 0.002 + 0.05 * arch_height, (image_count, 3)))
    true_cameras = Cameras(world_from_camera, centers, intrinsics)
    points = rng.uniform([-60, -40, -0.3 - 4 * arch_height], [60, 40, 0.3], (point_count, 3))
    image_id, track_id = np.divmod(np.arange(image_count * point_count), point_count)
    pixels = true_cameras[image_id].project(points[track_id]) + rng.normal(0, 0.3, (len(image_id), 2))
    is_visible = ((pixels > 0) & (pixels < [1600, 900])).all(axis=1)
    observations = Observations.from_rows(image_id[is_visible], track_id[is_visible], pixels[is_visible], image_count)
    reconstruction = Reconstruction.create_unregistered(
        observations, true_cameras, create_image_table([0] * image_count)
    )
    reconstruction.is_registered[:] = True
    priors = Priors.from_intrinsics(true_cameras, 0.03)
    free_parameters = FreeParameters(np.arange(image_count), BASIC_LENS_PARAMETERS)
    # A wrong k1, held constant, bends the level flight into a dome.
    reconstruction.cameras.intrinsics.distortion[:, 0] = 0 if arch_height else 0.015
    triangulate_all_in_place(reconstruction, 10)
    adjust_and_filter_in_place(reconstruction, replace(free_parameters, lens=()), priors, round_count=3)
    assert arch_height or compare_cameras(reconstruction.cameras, true_cameras).path_pct > 0.15
    corrected, _ = correct_doming(reconstruction, free_parameters, priors, RefinementOptions())
    assert compare_cameras(corrected.cameras, true_cameras).path_pct < 0.07
