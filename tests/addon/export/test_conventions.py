"""All exports of a solve agree in space and time, and follow the conventions of the programs that read them."""

from dataclasses import replace

import bpy
import numpy as np
import pytest
from mathutils import Euler, Matrix

from support.blender import WORLD_FROM_ROOT, get_cloud_object
from support.readers import read_nuke_cameras
from support.scene_edits import Y_UP_FROM_Z_UP, measure_rendered_camera

FRAME_NUMBERS = range(1001, 1017)
FPS = 25
FBX_TICKS_PER_SECOND = 46186158000


def change_frame(frame):
    """A full orbit with a zoom and an animated shift."""
    index = frame.frame_index
    orbit = Matrix.Rotation(index * np.pi / 8, 4, "Z") @ Matrix(frame.transform_matrix)
    lens = {"fl_x": 400.0 + 8 * index, "fl_y": 400.0 + 8 * index, "cx": 240.0 + index, "cy": 130.0 - index}
    return replace(frame, frame_number=1001 + index, transform_matrix=np.array(orbit).tolist(), **lens)


@pytest.fixture
def expected(import_variant, image_sequence_directory):
    """A sequence on the scene frames 1 to 16, in centimetres. Returns Y-up poses in metres, and lenses in millimetres.

    A lens is the focal length, and the x and y offset of a film back that is 36 mm wide.
    """
    scene = bpy.context.scene
    scene.render.fps, scene.unit_settings.scale_length = FPS, 0.01
    root = import_variant(change_frame, is_movie=False, source=str(image_sequence_directory / "plate.1001.png"))
    root.matrix_world = WORLD_FROM_ROOT @ root.matrix_basis
    poses, lenses_mm = [], []
    for scene_frame in range(1, 17):
        poses.append(Y_UP_FROM_Z_UP @ measure_rendered_camera(scene, scene.camera, scene_frame)[0])
        data = scene.camera.data
        lenses_mm.append((data.lens, 36 * data.shift_x, 36 * data.shift_y))
    return np.array(poses), np.array(lenses_mm)


def export(format_id, path):
    bpy.ops.setsolve.export(format=format_id, filepath=str(path))
    return path


def compose_poses(translations, angles_deg, order):
    """Also asserts that no angle wraps between two frames."""
    assert np.abs(np.diff(angles_deg, axis=0)).max() < 90
    rows = zip(translations, np.radians(angles_deg), strict=True)
    return np.array([Matrix.LocRotScale(translation, Euler(angles, order), None) for translation, angles in rows])


@pytest.mark.newest_only
def test_nuke_camera_and_ply_cloud(expected, load_module, tmp_path):
    knobs = read_nuke_cameras(export("NUKE", tmp_path / "camera.nk"))[0]
    translations, angles_deg, focal_mm, window = (
        np.array([[curve[number] for curve in knobs[name]] for number in FRAME_NUMBERS])
        for name in ("translate", "rotate", "focal", "win_translate")
    )
    np.testing.assert_allclose(compose_poses(translations, angles_deg, knobs["rot_order"]), expected[0], atol=1e-4)
    np.testing.assert_allclose(np.hstack([focal_mm, window * float(knobs["haperture"]) / 2]), expected[1], atol=1e-4)
    cloud = load_module("inference.formats.ply").read_ply(export("PLY", tmp_path / "cloud.ply"), 200)
    cloud_object = get_cloud_object(bpy.context.scene)
    positions_m = np.array([cloud_object.matrix_world @ vertex.co for vertex in cloud_object.data.vertices]) / 100
    np.testing.assert_allclose(cloud.positions, positions_m @ Y_UP_FROM_Z_UP[:3, :3].T, atol=1e-4)


@pytest.mark.parametrize("suffix", [".usda", ".usdc"])
def test_usd_camera(suffix, expected, tmp_path):
    path = export("USD", tmp_path / f"camera{suffix}")
    from pxr import Usd, UsdGeom

    stage = Usd.Stage.Open(str(path))
    assert (stage.GetStartTimeCode(), stage.GetEndTimeCode(), stage.GetTimeCodesPerSecond()) == (1001, 1016, FPS)
    assert (UsdGeom.GetStageUpAxis(stage), UsdGeom.GetStageMetersPerUnit(stage)) == ("Y", 0.01)
    (prim,) = stage.GetDefaultPrim().GetChildren()

    def sample(name):
        return np.array([prim.GetAttribute(name).Get(number) for number in FRAME_NUMBERS])

    poses = compose_poses(sample("xformOp:translate") / 100, sample("xformOp:rotateZXY"), "ZXY")
    np.testing.assert_allclose(poses, expected[0], atol=1e-4)
    # Maya takes these values as millimetres.
    lenses_mm = [sample(name) for name in ("focalLength", "horizontalApertureOffset", "verticalApertureOffset")]
    np.testing.assert_allclose(np.transpose(lenses_mm), expected[1], atol=1e-4)
    assert set(sample("horizontalAperture")) == {36}


def test_fbx_camera(expected, tmp_path):
    from io_scene_fbx import parse_fbx

    document = parse_fbx.parse(str(export("FBX", tmp_path / "camera.fbx")))[0]
    sections = {section.id: section.elems for section in document.elems}
    settings = {entry.props[0]: entry.props[-1] for entry in sections[b"GlobalSettings"][1].elems}
    assert (settings[b"UpAxis"], settings[b"UnitScaleFactor"]) == (1, 100)
    assert settings[b"TimeSpanStart"] * FPS / FBX_TICKS_PER_SECOND == pytest.approx(1001)
    object_by_id = {element.props[0]: element for element in sections[b"Objects"]}
    connections = [connection.props[1:] for connection in sections[b"Connections"] if len(connection.props) == 4]

    def sample(name):
        (node_id,) = (source_id for source_id, _, target_name in connections if target_name == name)
        curves = [object_by_id[source_id] for source_id, target_id, _ in connections if target_id == node_id]
        arrays = [{child.id: child.props[0] for child in curve.elems} for curve in curves]
        np.testing.assert_allclose(np.array(arrays[0][b"KeyTime"]) * FPS / FBX_TICKS_PER_SECOND, FRAME_NUMBERS)
        return np.transpose([entry[b"KeyValueFloat"] for entry in arrays])

    np.testing.assert_allclose(sample(b"Lcl Scaling"), 1, atol=1e-5)
    # An FBX camera looks along +X, and its film offset is in inches.
    poses = compose_poses(sample(b"Lcl Translation"), sample(b"Lcl Rotation"), "XYZ")
    np.testing.assert_allclose(poses @ np.array(Matrix.Rotation(-np.pi / 2, 4, "Y")), expected[0], atol=1e-4)
    lenses_mm = np.hstack([sample(b"FocalLength"), 25.4 * sample(b"FilmOffsetX"), 25.4 * sample(b"FilmOffsetY")])
    np.testing.assert_allclose(lenses_mm, expected[1], atol=1e-4)


def test_alembic_camera(expected, tmp_path):
    """Blender's importer converts from Y up, and from seconds to the scene's frames."""
    path = export("ALEMBIC", tmp_path / "camera.abc")
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    scene = bpy.context.scene
    scene.render.fps = FPS
    bpy.ops.wm.alembic_import(filepath=str(path))
    (camera,) = scene.objects
    assert (scene.frame_start, scene.frame_end) == (1001, 1016)
    poses = [Y_UP_FROM_Z_UP @ measure_rendered_camera(scene, camera, number)[0] for number in FRAME_NUMBERS]
    np.testing.assert_allclose(poses, expected[0], atol=1e-4)
    assert tuple(camera.matrix_world.to_scale()) == pytest.approx((1, 1, 1))


@pytest.mark.parametrize("format_id", ["USD", "ALEMBIC", "FBX"])
def test_each_photo_is_exported_as_a_camera(format_id, import_variant, tmp_path):
    names = {index: f"{'镜' * (index % 2)}{'头' * (1 - index % 2)}{index // 2}.png" for index in range(16)}
    import_variant(
        lambda frame: replace(frame, file_path=names[frame.frame_index]), kind="photos", is_movie=False, source=names[0]
    )
    cameras = [obj for obj in bpy.context.scene.camera.parent.children if obj.type == "CAMERA"]
    expected_x = sorted(camera.location.x for camera in cameras)
    export(format_id, tmp_path / "cameras")
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    importers = {"USD": bpy.ops.wm.usd_import, "ALEMBIC": bpy.ops.wm.alembic_import, "FBX": bpy.ops.import_scene.fbx}
    importers[format_id](filepath=str(next(tmp_path.glob("cameras.*"))))
    bpy.context.view_layer.update()
    cameras = [obj for obj in bpy.context.scene.objects if obj.type == "CAMERA"]
    np.testing.assert_allclose(sorted(camera.matrix_world.translation.x for camera in cameras), expected_x, atol=1e-4)
