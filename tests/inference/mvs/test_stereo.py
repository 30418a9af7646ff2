"""Stereo depth in textureless regions."""

import numpy as np

from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
from setsolve.inference.mvs.options import DepthOptions
from setsolve.inference.mvs.stereo import compute_stereo_depth
from setsolve.inference.mvs.stereo_image import StereoImage


def compute_depth_with_uniform_region(is_in_region, color):
    """Overwrites a region of an empty room with `color`. Returns the stereo depth, the true depth and the region."""
    shot = SyntheticShot(ShotSpec("truck", frame_count=9, size=(480, 270), path_scale=0.5, seed=3))
    shot.static_faces = shot.static_faces[:6]
    stereo_images, color_images, true_depths, regions = [], [], [], []
    for frame_index in (4, 3, 5, 0, 8):  # The reference, then the sources by increasing baseline.
        camera = shot.cameras[frame_index]
        true_depth = shot.cast_rays(frame_index).depth
        points = camera.transform_to_world(camera.intrinsics.compute_ray_grid() * true_depth[..., None])
        region = is_in_region(points, shot.cameras.center[4])
        image = shot.render_image(frame_index)
        image[region] = color
        stereo_images.append(StereoImage(camera, image[..., 1].copy()))
        color_images.append(image)
        true_depths.append(true_depth)
        regions.append(region)
    assert regions[0].mean() > 0.03
    reference, *sources = stereo_images
    y, x = np.random.default_rng(0).permutation(np.argwhere(~regions[0]))[:200].T
    track_pixels = np.column_stack([x, y]) + 0.5
    depth_map = compute_stereo_depth(
        reference, color_images[0], sources, track_pixels, true_depths[0][y, x], DepthOptions()
    )
    return depth_map.depth, true_depths[0], regions[0]


def test_textureless_plane_is_filled():
    def is_in_floor_disk(points, reference_center):
        disk_center = reference_center * [-0.1, -0.1, 0]
        return (points[..., 2] < 0.01) & (np.linalg.norm(points - disk_center, axis=2) < 0.9)

    depth, true_depth, region = compute_depth_with_uniform_region(is_in_floor_disk, color=(150, 150, 150))
    assert (np.abs(depth / true_depth - 1)[region] < 0.02).mean() > 0.9


def test_sky_gets_no_depth():
    depth, _, region = compute_depth_with_uniform_region(lambda points, _: points[..., 2] > 0.8, color=(120, 160, 230))
    assert (depth[region] > 0).mean() < 0.03
