"""Each camera model, through Blender's compositor. The input's colours are its own pixel coordinates."""

from dataclasses import replace

import bpy
import numpy as np
import pytest

from support.blender import render_scene
from support.paths import ROOT

SIZE = np.array([320, 180])
LENSES = {
    "radial": {"k1": -0.15, "k2": 0.03},
    "tangential": {"k1": -0.1, "p1": 0.004, "p2": -0.003},
    "fisheye": {"fl_x": 150.0, "fl_y": 150.0, "fisheye": [0.04, -0.005, 0.0]},
}


@pytest.fixture(params=LENSES)
def record(request, read_result):
    record = read_result(next((ROOT / "tests" / "released").rglob("cameras.json")).parent).cameras
    pinhole = {"w": 320, "h": 180, "fl_x": 250.0, "fl_y": 250.0, "cx": 163.0, "cy": 88.0, "k1": 0, "k2": 0, "k3": 0}
    return replace(record, frames=[replace(record.frames[0], **pinhole | LENSES[request.param])], pixel_aspect=1)


@pytest.fixture
def intrinsics(load_module, record):
    return load_module("inference.formats.frame_cameras").build_intrinsics(record.frames)


@pytest.fixture
def render_source_pixels(load_module, tmp_path):
    """Returns a function from a node to the input pixel that each of its output pixels shows."""

    def render_source_pixels(node_type, **properties):
        scene = bpy.context.scene
        scene.render.resolution_x, scene.render.resolution_y = SIZE
        scene.render.image_settings.file_format = "OPEN_EXR"
        scene.render.image_settings.color_depth = "32"
        image = bpy.data.images.new("Coordinates", *SIZE, float_buffer=True)
        pixels = load_module("inference.geometry.intrinsics").create_pixel_grid(SIZE)
        image.pixels = np.dstack([pixels, np.ones_like(pixels)])[::-1].ravel()
        compositor = load_module("addon.scene.compositor")
        builder = load_module("addon.scene.nodes").NodeTreeBuilder(compositor.ensure_compositor_tree(scene))
        source = builder.add_node("CompositorNodeImage", image=image)[0]
        compositor.add_output_node(builder, builder.add_node(node_type, {0: source}, **properties)[0])
        return render_scene(scene, tmp_path / "coordinates.exr")[..., :2]

    return render_source_pixels


def test_distortion_group_samples_the_overscan_render_along_each_ray(load_module, intrinsics, render_source_pixels):
    factor = load_module("inference.geometry.overscan").compute_overscan_factor(intrinsics)
    switching = intrinsics[np.array([0, 0])]  # The first frame has another lens.
    switching.distortion[0] /= 2
    group = load_module("addon.scene.distortion").create_distortion_group("Lens", switching, np.array([1, 2]), factor)
    bpy.context.scene.frame_set(2)
    lens = intrinsics[0]
    undistorted_px = lens.compute_ray_grid()[..., :2] * lens.focal_px + lens.principal_point_px
    expected_px = (undistorted_px - SIZE / 2) / factor + SIZE / 2
    errors_px = render_source_pixels("CompositorNodeGroup", node_tree=group) - expected_px
    filter_error_px = 0.25 if bpy.app.version < (5, 0) else 0  # Of the Map UV node's anisotropic sampling.
    assert np.abs(errors_px)[4:-4, 4:-4].max() < 0.15 + filter_error_px


def test_blender_undistorts_the_clip_as_the_solved_lens(
    load_module, record, intrinsics, render_source_pixels, tmp_path
):
    plate = bpy.data.images.new("Plate", *SIZE)
    plate.save(filepath=str(tmp_path / "plate.png"))
    clip = bpy.data.movieclips.load(str(tmp_path / "plate.png"))
    load_module("addon.scene.plate").set_clip_lens(clip, record)
    lens = intrinsics[0]
    source_px = render_source_pixels("CompositorNodeMovieDistortion", clip=clip)
    # The node pads its output unevenly and then centres it. At the principal point, that shift is the only change.
    column, row = lens.principal_point_px.astype(int)
    shift_px = source_px[row, column] - [column + 0.5, row + 0.5]
    pinhole = type(lens)(lens.size, lens.focal_px, lens.principal_point_px - shift_px, np.zeros(3))
    assert np.abs(source_px - lens.project(pinhole.compute_ray_grid()))[4:-4, 4:-4].max() < 0.15
