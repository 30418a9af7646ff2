"""Alignment of a solve to gravity, the floor and a metric scale."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from setsolve.inference.common.diagnostics import DiagnosticCode
from setsolve.inference.common.progress import ignore_progress
from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
from setsolve.inference.geometry import rotations
from setsolve.inference.geometry.point_cloud import PointCloud
from setsolve.inference.geometry.similarity import Sim3
from setsolve.inference.media.gps import convert_gps_to_enu
from setsolve.inference.media.loader import open_shot
from setsolve.inference.mvs.fusion import fuse_depth_maps
from setsolve.inference.sfm.alignment.gps_fit import fit_gps_positions
from setsolve.inference.sfm.alignment.gravity import align_to_gravity
from setsolve.inference.sfm.alignment.options import AlignmentOptions
from support.depth_views import build_ground_truth_views
from support.line_scenes import build_oriented_cameras, compute_up_error_deg

GPS_IFD_TAG = 0x8825


@pytest.mark.parametrize("seed", range(4))
def test_alignment_inverts_a_random_similarity(seed):
    shot = SyntheticShot(ShotSpec("orbit", frame_count=5, size=(160, 90), seed=seed))
    rng = np.random.default_rng(seed)
    solve_from_truth = Sim3(
        rotations.from_rotation_vector(rng.normal(size=3)), rng.normal(size=3), rng.uniform(0.1, 10)
    )
    cameras = solve_from_truth.transform_cameras(shot.cameras)
    dense_cloud = fuse_depth_maps(build_ground_truth_views(shot), ignore_progress)
    # Like a cloud of tracks: few points, and no normals.
    sparse_cloud = replace(dense_cloud, normals=0 * dense_cloud.normals)[rng.permutation(len(dense_cloud))[:2000]]
    true_heights = shot.cameras.center[:, 2]
    for cloud in (dense_cloud, sparse_cloud):
        alignment = align_to_gravity(cameras, solve_from_truth.transform_cloud(cloud), has_depth=True)
        world_from_truth = alignment.world_from_solve.rotation @ solve_from_truth.rotation
        assert np.abs(world_from_truth).max(axis=0).min() > np.cos(np.radians(1.5))
        heights = alignment.world_from_solve.transform_cameras(cameras).center[:, 2]
        np.testing.assert_allclose(heights, 1.6 * true_heights / true_heights.mean(), atol=0.03)


def test_gps_positions_determine_scale_and_up_direction(tmp_path):
    for index, (south_arcsec, west_arcsec) in enumerate(np.ndindex(3, 3)):
        latitude = (33.0, 0.0, float(south_arcsec))
        longitude = (70.0, 0.0, float(west_arcsec))
        exif = Image.Exif()
        exif.get_ifd(GPS_IFD_TAG).update({1: "S", 2: latitude, 3: "W", 4: longitude, 6: 120.0})
        Image.new("RGB", (96, 64)).save(tmp_path / f"{index}.jpg", exif=exif)
    positions_m = convert_gps_to_enu([frame.gps_position for frame in open_shot(tmp_path).frames])
    np.testing.assert_allclose(positions_m[4] - positions_m[0], [-25.9, -30.9, 0], atol=0.1)

    cameras = SyntheticShot(ShotSpec(frame_count=9)).cameras
    cameras.rotation[:] = np.eye(3)
    cameras.center[:] = (positions_m - positions_m[0]) * [1, -1, -1] / 50
    ground_points = np.random.default_rng(0).uniform([-2, -1, 0.8], [1, 2, 0.8], (500, 3))
    cloud = PointCloud(ground_points, np.zeros((500, 3), np.uint8), np.ones(500), np.zeros((500, 3)))
    gps_fit = fit_gps_positions(cameras.center, positions_m, np.arange(9), AlignmentOptions())
    alignment = align_to_gravity(cameras, cloud, has_depth=True, gps_from_solve=gps_fit.gps_from_solve)
    np.testing.assert_allclose(alignment.world_from_solve.transform_cameras(cameras).center[:, 2], 40, atol=0.01)
    assert alignment.scale_source.code == DiagnosticCode.SCALE_FROM_GPS


def build_plane_cloud(center, normal_axis):
    """A square of side 6 with normals towards the origin."""
    rng = np.random.default_rng(0)
    is_normal_axis = np.arange(3) == normal_axis
    positions = center + rng.uniform(-3, 3, (2000, 3)) * np.where(is_normal_axis, 0.002, 1)
    normals = np.tile(-np.sign(center) * is_normal_axis, (2000, 1))
    return PointCloud(positions, np.zeros((2000, 3), np.uint8), np.ones(2000), normals)


@pytest.mark.parametrize(
    ("pitch_deg", "path_axis", "plane_center", "normal_axis"),
    [(-90, 1, [0.0, 0, -4], 2), (0, 0, [0.0, 4, 0], 1)],
    ids=["nadir_flight_line", "truck_past_a_wall"],
)
def test_path_distinguishes_ground_from_a_wall(pitch_deg, path_axis, plane_center, normal_axis):
    cameras = build_oriented_cameras(np.zeros(20), pitch_deg)
    cameras.center[:, path_axis] = np.linspace(-2, 2, 20)
    alignment = align_to_gravity(cameras, build_plane_cloud(np.array(plane_center), normal_axis), has_depth=True)
    assert compute_up_error_deg(alignment.world_from_solve.rotation[2]) < 1
    assert alignment.has_floor == (normal_axis == 2)
