"""The camera, point cloud and proxy exports."""

import json
import shutil

import bpy
import numpy as np
import pytest
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Vector

from support.blender import WORLD_FROM_ROOT, get_cloud_object, render_scene, snapshot_scene, transform_root_to_world
from support.scene_edits import Y_UP_FROM_Z_UP

SCENE_FRAMES = (1, 19, 36)


def project_points(scene, camera, points):
    uv = np.array([world_to_camera_view(scene, camera, Vector(point))[:2] for point in points])
    return uv * (960, -540) + (0, 540)


def compute_max_world_z(mesh_object):
    return max((mesh_object.matrix_world @ vertex.co).z for vertex in mesh_object.data.vertices)


@pytest.mark.parametrize("format_id", ["USD", "ALEMBIC", "FBX"])
def test_exported_camera_includes_the_root_transform_and_projects_as_solved(
    format_id, transformed_zoom, run_tool, tmp_path
):
    _, cameras = transformed_zoom
    cameras.intrinsics.distortion[:] = 0
    scene = bpy.context.scene
    snapshot = snapshot_scene(scene)
    bpy.ops.setsolve.export(format=format_id, filepath=str(tmp_path / "camera"))
    (export_path,) = (path for path in tmp_path.iterdir() if path.stem == "camera")
    assert snapshot_scene(scene) == snapshot and len(bpy.data.scenes) == 1
    pixels = np.random.default_rng(0).uniform(0, (960, 540), (20, 2))
    points_by_frame = {
        frame: transform_root_to_world(cameras[frame - 1].center + 5 * cameras[frame - 1].compute_world_rays(pixels))
        for frame in SCENE_FRAMES
    }
    if format_id == "USD":
        usd_cameras = json.loads(run_tool("usd", export_path, *SCENE_FRAMES))
        for points, (world_from_camera, projection) in zip(points_by_frame.values(), usd_cameras, strict=True):
            points_cm = 100 * points @ Y_UP_FROM_Z_UP[:3, :3].T
            homogeneous = np.column_stack([points_cm, np.ones(20)]) @ (projection @ np.linalg.inv(world_from_camera)).T
            ndc = homogeneous[:, :2] / homogeneous[:, 3:]
            np.testing.assert_allclose(ndc * (480, -270) + (480, 270), pixels, atol=0.05)
        return
    if format_id == "ALEMBIC":
        bpy.ops.wm.alembic_import(filepath=str(export_path))
    else:
        bpy.ops.import_scene.fbx(filepath=str(export_path), anim_offset=0)
    (imported_camera,) = (obj for obj in scene.objects if obj.name not in snapshot["objects"])
    # Blender 4.5 exports a zoom to Alembic, but imports only its first focal length.
    for frame in SCENE_FRAMES[:1] if format_id == "ALEMBIC" and bpy.app.version[0] == 4 else SCENE_FRAMES:
        scene.frame_set(frame)
        np.testing.assert_allclose(project_points(scene, imported_camera, points_by_frame[frame]), pixels, atol=0.05)
    with pytest.raises(RuntimeError, match="already exists"):
        bpy.ops.setsolve.export(format=format_id, filepath=str(export_path))


def test_worker_export_includes_the_root_transform_and_cloud_edits(load_module, transformed_zoom, tmp_path):
    _, cameras = transformed_zoom
    get_cloud_object(bpy.context.scene).data.vertices[0].co = (1, 2, 3)
    output_directory = tmp_path / "data set"
    bpy.ops.setsolve.export(format="NERFSTUDIO", filepath=str(output_directory))
    frames = json.loads((output_directory / "transforms.json").read_text())["frames"]
    poses = np.array([frame["transform_matrix"] for frame in frames])
    np.testing.assert_allclose(poses[:, :3, 3], transform_root_to_world(cameras.center), atol=1e-4)
    np.testing.assert_allclose(
        poses[:, :3, 0], cameras.rotation[:, :, 0] @ np.array(WORLD_FROM_ROOT)[:3, :3].T / 2.5, atol=1e-5
    )
    np.testing.assert_allclose(
        [[frame["fl_x"], frame["cy"], frame["k1"]] for frame in frames],
        [[focal_px, 283, -0.15] for focal_px in cameras.intrinsics.focal_px[:, 0]],
        rtol=1e-5,
    )
    cloud = load_module("inference.formats.ply").read_ply(output_directory / "points.ply", 1000)
    np.testing.assert_allclose(cloud.positions[0], transform_root_to_world(np.array([1, 2, 3])), atol=1e-4)


def test_proxy_is_textured_catches_shadows_and_exports_without_the_result_directory(solve_rendered_shot, tmp_path):
    result_directory = shutil.copytree(solve_rendered_shot("small"), tmp_path / "result")
    bpy.ops.setsolve.import_result(directory=str(result_directory))
    shutil.rmtree(result_directory)
    bpy.data.objects.remove(bpy.data.objects["Cube"])
    bpy.context.scene.camera.parent.matrix_world = WORLD_FROM_ROOT
    bpy.ops.setsolve.make_proxy(faces=3000, texture_size=1024)
    bpy.context.scene.render.filepath = str(tmp_path / "render")
    bpy.ops.setsolve.set_up_composite()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "set.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "set.blend"))
    scene = bpy.context.scene
    proxy = next(obj for obj in scene.objects if obj.type == "MESH" and obj.is_shadow_catcher)
    assert 2800 < len(proxy.data.polygons) <= 3000 and proxy.name.endswith("Proxy")

    scene.render.engine = "BLENDER_WORKBENCH"
    scene.display.shading.light = "FLAT"
    scene.display.shading.color_type = "TEXTURE"
    composite = render_scene(scene, tmp_path / "composite.png")
    proxy.hide_render = True
    plate = render_scene(scene, tmp_path / "plate.png")
    assert (composite != plate).any(axis=2).mean() > 0.7
    assert np.corrcoef(composite[..., :3].ravel(), plate[..., :3].ravel())[0, 1] > 0.75

    bpy.ops.setsolve.export(format="GLTF", filepath=str(tmp_path / "proxy.glb"))
    bpy.ops.import_scene.gltf(filepath=str(tmp_path / "proxy.glb"))
    (imported_proxy,) = (obj for obj in scene.objects if obj.type == "MESH" and not obj.parent)
    assert any(node.type == "TEX_IMAGE" for node in imported_proxy.active_material.node_tree.nodes)
    assert compute_max_world_z(imported_proxy) == pytest.approx(compute_max_world_z(proxy), abs=1e-3)
