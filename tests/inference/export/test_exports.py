"""Each export, read back by independent code, projects points to the same pixels as the result."""

import json
from dataclasses import replace

import cv2
import numpy as np
import OpenImageIO as oiio
import pytest
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.common.progress import ignore_progress
from setsolve.inference.export.formats import export_result
from setsolve.inference.formats.frame_cameras import build_cameras
from setsolve.inference.formats.result_directory import read_result
from setsolve.inference.media.solved_footage import open_solved_footage
from support.readers import evaluate_tcl_word, read_colmap_model, read_nuke_cameras

SPECIAL_CHARACTER_NAME = 'a "b" [exit 1] $HOME {x} \\ <i>'
FRAME_INDICES = (0, 1, 2)


@pytest.fixture(scope="module")
def zoom_result(solve_rendered_shot):
    """The first, middle and last frame of a zoom, with an off-centre principal point and radial distortion."""
    result = read_result(solve_rendered_shot("zoom"))
    intrinsics = {"cx": 471.0, "cy": 283.0, "k1": -0.12, "k2": 0.03, "k3": -0.004}
    return replace_cameras(
        result, frames=[replace(result.cameras.frames[index], **intrinsics) for index in (0, 18, 35)]
    )


def replace_cameras(result, **changes):
    return replace(result, cameras=replace(result.cameras, **changes))


def sample_correspondences(result, frame_index, with_distortion=True):
    """World points spread over one frame, and their pixels."""
    camera = build_cameras(result.cameras.frames)[frame_index]
    if not with_distortion:
        camera.intrinsics.distortion[:] = 0
    pixels = np.random.default_rng(frame_index).uniform(0, camera.intrinsics.size, (50, 2))
    return camera.center + 5 * camera.compute_world_rays(pixels), pixels


def build_opencv_camera_matrix(frame, cx, cy):
    return np.array([[frame.fl_x, 0, cx - 0.5], [0, frame.fl_y, cy - 0.5], [0, 0, 1]])


def assert_image_is_remapped_plate(image, plate, x, y):
    height, width = plate.shape[:2]
    assert min(x.min(), y.min()) >= -0.5 and x.max() <= width - 0.5 and y.max() <= height - 0.5
    assert cv2.PSNR(image, cv2.remap(plate, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)) > 40


def read_stmap(path):
    return oiio.ImageBuf(str(path)).get_pixels(oiio.FLOAT)[..., :2].astype(float)


def test_colmap_model_is_binary_pinhole_and_matches_its_undistorted_images(zoom_result, tmp_path):
    export_result(zoom_result, "colmap", tmp_path / "model", ignore_progress)
    model_directory = tmp_path / "model" / "sparse" / "0"
    assert sorted(path.name for path in model_directory.iterdir()) == ["cameras.bin", "images.bin", "points3D.bin"]
    samples = [sample_correspondences(zoom_result, index, with_distortion=False) for index in FRAME_INDICES]
    model = read_colmap_model(model_directory, [points.tolist() for points, _ in samples])
    assert model.image_names == sorted(path.name for path in (tmp_path / "model" / "images").iterdir())
    assert not (tmp_path / "model" / "masks").exists()
    assert 100_000 < model.point_count <= 200_000
    assert model.mean_track_length >= 2
    assert sum(model.observation_counts) == round(model.mean_track_length * model.point_count)
    assert model.mean_error_px < 1e-6

    _, width, height = model.cameras[0]
    assert model.cameras == [["PINHOLE", width, height]] * 3
    assert width > 900
    plates = open_solved_footage(zoom_result.cameras).read_images(FRAME_INDICES)
    for index, (frame, plate) in enumerate(zip(zoom_result.cameras.frames, plates, strict=True)):
        assert model.camera_parameters[index] == [frame.fl_x, frame.fl_y, width / 2, height / 2]
        expected_pixels = samples[index][1] - [frame.cx, frame.cy] + [width / 2, height / 2]
        np.testing.assert_allclose(model.pixels[index], expected_pixels, atol=0.05)
        plate_matrix, pinhole_matrix = (
            build_opencv_camera_matrix(frame, *center) for center in ((frame.cx, frame.cy), (width / 2, height / 2))
        )
        distortion = np.array([frame.k1, frame.k2, 0, 0, frame.k3])
        x, y = cv2.initUndistortRectifyMap(plate_matrix, distortion, None, pinhole_matrix, (width, height), cv2.CV_32F)
        image = cv2.imread(str(tmp_path / "model" / "images" / model.image_names[index]), cv2.IMREAD_COLOR_RGB)
        assert_image_is_remapped_plate(image, plate, x, y)


def test_nerfstudio_dataset_is_self_contained_and_projects_correctly(zoom_result, tmp_path):
    output_directory = tmp_path / "data"
    export_result(zoom_result, "nerfstudio", output_directory, ignore_progress)
    transforms = json.loads((output_directory / "transforms.json").read_text())
    assert (output_directory / transforms["ply_file_path"]).exists()
    assert len(transforms["frames"]) == 3
    for frame_index, frame in enumerate(transforms["frames"]):
        points, expected_pixels = sample_correspondences(zoom_result, frame_index)
        camera_from_world = np.linalg.inv(np.array(frame["transform_matrix"]) * [1, -1, -1, 1])
        rotation_vector, _ = cv2.Rodrigues(camera_from_world[:3, :3])
        camera_matrix = np.array([[frame["fl_x"], 0, frame["cx"]], [0, frame["fl_y"], frame["cy"]], [0, 0, 1]])
        distortion = np.array([frame[key] for key in ("k1", "k2", "p1", "p2", "k3")])
        pixels, _ = cv2.projectPoints(points, rotation_vector, camera_from_world[:3, 3], camera_matrix, distortion)
        np.testing.assert_allclose(pixels[:, 0], expected_pixels, atol=0.05)
        assert cv2.imread(str(output_directory / frame["file_path"])).shape == (frame["h"], frame["w"], 3)


def test_fisheye_solve_is_exported_in_the_opencv_fisheye_model_and_undistorted_with_it(zoom_result, tmp_path):
    lens = {"fl_x": 420.0, "fl_y": 420.0, "fisheye": [-0.03, 0.01, -0.002]}
    result = replace_cameras(zoom_result, frames=[replace(frame, **lens) for frame in zoom_result.cameras.frames[:2]])
    frame = result.cameras.frames[0]
    export_result(result, "nerfstudio", tmp_path / "data", ignore_progress)
    transforms = json.loads((tmp_path / "data" / "transforms.json").read_text())
    assert transforms["camera_model"] == "OPENCV_FISHEYE"
    distortion = np.array([transforms["frames"][0][key] for key in ("k1", "k2", "k3", "k4")])
    assert distortion.tolist() == [*frame.fisheye, 0]

    export_result(result, "colmap", tmp_path / "model", ignore_progress)
    image = cv2.imread(str(tmp_path / "model" / "images" / "frame_00001.jpg"), cv2.IMREAD_COLOR_RGB)
    height, width = image.shape[:2]
    plate_matrix, pinhole_matrix = (
        build_opencv_camera_matrix(frame, *center) for center in ((frame.cx, frame.cy), (width / 2, height / 2))
    )
    x, y = cv2.fisheye.initUndistortRectifyMap(
        plate_matrix, distortion, np.eye(3), pinhole_matrix, (width, height), cv2.CV_32FC1
    )
    assert width > frame.w
    assert_image_is_remapped_plate(image, next(open_solved_footage(zoom_result.cameras).read_images([0])), x, y)


def test_nuke_cameras_project_correctly_and_the_label_is_escaped(zoom_result, tmp_path):
    renamed_result = replace_cameras(zoom_result, source=f"{SPECIAL_CHARACTER_NAME}.mov")
    export_result(renamed_result, "nuke", tmp_path / "a.nk", ignore_progress)
    export_result(zoom_result, "stmaps", tmp_path / "maps", ignore_progress)
    overscan_width = read_stmap(tmp_path / "maps" / "undistort.0001.exr").shape[1]
    cameras = read_nuke_cameras(tmp_path / "a.nk")
    for camera, width in zip(cameras, (960, overscan_width), strict=True):
        assert camera["rot_order"] == "ZXY"
        assert camera["name"].isidentifier()
        for frame_index in FRAME_INDICES:
            frame_number = zoom_result.cameras.frames[frame_index].frame_number
            translation, (tilt, pan, roll), (focal_mm,), window_translation = (
                [curve[frame_number] for curve in camera[knob]]
                for knob in ("translate", "rotate", "focal", "win_translate")
            )
            points, expected_pixels = sample_correspondences(zoom_result, frame_index, with_distortion=False)
            camera_from_world = Rotation.from_euler("zxy", [roll, tilt, pan], degrees=True).inv()
            camera_points = camera_from_world.apply(points[:, [0, 2, 1]] * [1, 1, -1] - translation)
            normalized = camera_points[:, :2] / -camera_points[:, 2:]
            ndc = 2 * focal_mm / float(camera["haperture"]) * normalized - window_translation
            np.testing.assert_allclose(ndc * [1, -1] * width / 2 + [480, 270], expected_pixels, atol=0.05)
    label = cameras[0]["label"]
    assert label == r'"a \"b\" \\\[exit 1\\\] \\\$HOME \{x\} \\\\ &lt;i&gt; 960x540"'
    assert evaluate_tcl_word(label) in (None, SPECIAL_CHARACTER_NAME.replace("<i>", "&lt;i&gt; 960x540"))


@pytest.mark.parametrize("k1", [-0.12, 0.08], ids=["barrel", "pincushion"])
def test_stmaps_round_trip_over_the_whole_plate(k1, zoom_result, tmp_path):
    frame = replace(zoom_result.cameras.frames[0], k1=k1)
    export_result(replace_cameras(zoom_result, frames=[frame]), "stmaps", tmp_path / "maps", ignore_progress)
    undistort = read_stmap(tmp_path / "maps" / "undistort.exr")
    redistort = read_stmap(tmp_path / "maps" / "redistort.exr")
    height, width = undistort.shape[:2]
    assert redistort.shape[:2] == (540, 960)
    assert (width > 960) == (k1 < 0)
    assert 0 < redistort.min() < redistort.max() < 1

    coordinates = (1 - redistort[..., 1]) * height - 0.5, redistort[..., 0] * width - 0.5
    s, t = (map_coordinates(undistort[..., channel], coordinates, order=1, mode="nearest") for channel in (0, 1))
    y, x = np.indices((540, 960)) + 0.5
    assert np.hypot(s * 960 - x, (1 - t) * 540 - y).max() < 0.05

    normalized = (np.array([100.5, 60.5]) - [(width - 960) / 2 + 471, (height - 540) / 2 + 283]) / frame.fl_x
    r2 = normalized @ normalized
    expected_pixel = normalized * (1 + k1 * r2 + 0.03 * r2**2 - 0.004 * r2**3) * frame.fl_x + [471, 283]
    np.testing.assert_allclose(undistort[60, 100] * [960, -540] + [0, 540], expected_pixel, atol=0.01)


def test_export_does_not_overwrite_and_leaves_no_files_on_failure(zoom_result, tmp_path):
    (tmp_path / "scan.ply").write_text("existing content")
    with pytest.raises(SetSolveError, match="already exists"):
        export_result(zoom_result, "ply", tmp_path / "scan.ply", ignore_progress)
    frame = replace(zoom_result.cameras.frames[0], file_path=str(tmp_path / "deleted.mp4"))
    with pytest.raises(SetSolveError, match="is missing"):
        export_result(replace_cameras(zoom_result, frames=[frame]), "colmap", tmp_path / "model", ignore_progress)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["existing content"]
