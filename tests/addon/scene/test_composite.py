"""Set Up Composite."""

from dataclasses import replace

import bpy
import numpy as np
import pytest

from support.blender import read_pixels, render_scene, select_only, transform_root_to_world


def test_composited_sphere_lands_on_its_pixel_in_the_distorted_plate(load_module, transformed_zoom, tmp_path):
    root, cameras = transformed_zoom
    scene = bpy.context.scene
    bpy.data.objects.remove(bpy.data.objects["Cube"])
    compositor = load_module("addon.scene.compositor")
    tree = compositor.ensure_compositor_tree(scene)
    builder = load_module("addon.scene.nodes").NodeTreeBuilder(tree)
    compositor.add_output_node(builder, builder.add_node("CompositorNodeRLayers")[0])
    user_nodes = set(tree.nodes)
    scene.render.filepath = str(tmp_path / "composite" / "main")
    scene.render.image_settings.file_format = "OPEN_EXR"
    for _ in range(2):
        bpy.ops.setsolve.set_up_composite()
    assert user_nodes < set(tree.nodes) and len(tree.nodes) == 11
    assert [obj for obj in scene.objects if obj.type == "MESH" and obj.is_shadow_catcher] == [root.setsolve.catcher]

    # Without lights the spheres render black, so their coverage is the attenuation of the plate.
    root.setsolve.catcher.hide_render = True
    scene.world.node_tree.nodes["Background"].inputs[0].default_value = (0, 0, 0, 1)
    bpy.data.objects.remove(bpy.data.objects["Light"])
    scene.cycles.use_denoising = False

    def render_composites():
        """Returns the main output, which has the render's size, and the output at the plate's size."""
        main_output = render_scene(scene, tmp_path / "main.exr")
        return main_output, read_pixels(tmp_path / "composite" / f"Scene_composite.{scene.frame_current:04d}.exr")

    pixels = np.array([(x, y) for x in (12.3, 480, 947.6) for y in (12.2, 270, 527.5)])
    for scene_frame in (1, 36):
        scene.frame_set(scene_frame)
        camera = cameras[scene_frame - 1]
        scene.cycles.samples = 1
        plates = render_composites()
        for point in transform_root_to_world(camera.center + camera.compute_world_rays(pixels)):
            bpy.ops.mesh.primitive_uv_sphere_add(radius=2.5 * 4 / camera.intrinsics.focal_px[0], location=point)
        scene.cycles.samples = 16
        assert plates[1].shape[:2] == (540, 960) and plates[1][..., 1].std() > 0.02
        for composite, plate in zip(render_composites(), plates, strict=True):
            coverage = 1 - composite[..., 1] / plate[..., 1]
            scale = np.divide(plate.shape[1::-1], (960, 540))
            for pixel in pixels * scale:
                y, x = np.mgrid[-10:11, -10:11] + pixel[::-1, None, None].astype(int)
                centroid = np.array([np.average(axis, weights=coverage[y, x]) for axis in (x, y)]) + 0.5
                assert np.linalg.norm((centroid - pixel) / scale) < 0.5
        bpy.data.batch_remove([obj for obj in scene.objects if obj.name.startswith("Sphere")])


def get_composite_plates(scene):
    tree = getattr(scene, "compositing_node_group", None) or scene.node_tree
    return [node.clip for node in tree.nodes if node.type == "MOVIECLIP"]


def list_rendered_meshes(scene):
    return [obj for obj in scene.objects if obj.type == "MESH" and not obj.hide_render and obj.name != "Cube"]


def test_overscan_camera_has_the_plate_and_follows_the_lens_and_depth_of_field(import_variant):
    root = import_variant(lambda frame: replace(frame, k1=-0.2, cx=250.0))
    scene = bpy.context.scene
    camera = scene.camera
    camera.data.dof.focus_object = bpy.data.objects["Cube"]
    scene.timeline_markers.new("Shot", frame=1).camera = camera
    bpy.ops.setsolve.set_up_composite()
    camera.data.lens, camera.data.dof.use_dof, camera.data.dof.aperture_fstop = 40, True, 1.5
    scene.frame_set(3)
    assert scene.camera == root.setsolve.render_camera != camera
    data = scene.camera.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
    assert (data.lens, data.dof.use_dof, data.dof.aperture_fstop, data.dof.focus_object.name) == (40, True, 1.5, "Cube")
    overscan_factor = data.sensor_width / camera.data.sensor_width
    assert 1.1 < overscan_factor <= scene.render.resolution_x / 480 < 1.03 * overscan_factor
    assert data.shift_x * overscan_factor == pytest.approx(camera.data.shift_x)
    (background,) = scene.camera.data.background_images
    assert background.clip == root.setsolve.plate and background.scale == pytest.approx(1 / overscan_factor)
    assert all(fcurve.driver.is_simple_expression for fcurve in scene.camera.data.animation_data.drivers)


def test_composite_shows_the_active_solve(load_module, import_variant):
    scene = bpy.context.scene
    first_root = import_variant()
    bpy.ops.setsolve.set_up_composite()
    second_root = import_variant(lambda frame: replace(frame, k1=-0.2))
    for root, operator in [(second_root, None), (first_root, "set_up_composite"), (second_root, "activate")]:
        if operator:
            select_only([root])
            getattr(bpy.ops.setsolve, operator)()
        solve_info = root.setsolve
        assert get_composite_plates(scene) == [solve_info.plate] and scene.camera == solve_info.render_camera
        assert list_rendered_meshes(scene) == [solve_info.catcher]
    scene.camera = first_root.setsolve.render_camera
    assert "plate of another solve" in load_module("addon.scene.activation").list_scene_conflicts(scene, first_root)[0]


@pytest.mark.parametrize("steps", ["ppc", "pcp", "cpp"])
def test_only_the_newest_proxy_renders_and_it_catches_shadows(steps, load_module, import_variant):
    root = import_variant()
    for step in steps:
        if step == "c":
            bpy.ops.setsolve.set_up_composite()
        else:
            bpy.ops.mesh.primitive_plane_add()
            proxy = bpy.context.active_object
            proxy.parent = root
            load_module("addon.scene.shadow_catcher").replace_proxy(root, proxy)
    assert list_rendered_meshes(bpy.context.scene) == [proxy] and proxy.is_shadow_catcher


def test_nodes_without_roles_from_release_0_5_are_reused(import_variant):
    root = import_variant()
    bpy.ops.setsolve.set_up_composite()
    scene = bpy.context.scene
    for node in (getattr(scene, "compositing_node_group", None) or scene.node_tree).nodes:
        node.pop("setsolve_role", None)
    bpy.ops.setsolve.set_up_composite()
    assert get_composite_plates(scene) == [root.setsolve.plate]
