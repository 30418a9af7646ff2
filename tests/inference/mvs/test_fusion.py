"""Depth map fusion with corrupted views."""

from setsolve.inference.common.progress import ignore_progress
from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
from setsolve.inference.mvs.fusion import fuse_depth_maps
from support.depth_views import build_ground_truth_views
from support.scoring import compute_surface_distances


def test_fusion_rejects_duplicate_surfaces_and_free_space_violations_and_limits_the_point_count():
    shot = SyntheticShot(ShotSpec("orbit", frame_count=7, size=(320, 180), path_scale=0.3, seed=4))
    views = build_ground_truth_views(shot)
    for view in views[:2]:
        view.depth_map.depth[:, 110:170] *= 1.07  # a duplicate behind the true surface
        view.depth_map.depth[60:120, 200:260] = 2.0  # a surface in free space
    cloud = fuse_depth_maps(views, ignore_progress)
    assert len(cloud) > 50_000
    assert (compute_surface_distances(cloud.positions[::5], shot.static_faces) > 0.1).mean() < 0.005
    assert len(fuse_depth_maps(views, ignore_progress, max_point_count=1000)) == 1000
