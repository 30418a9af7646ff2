"""The COLMAP baseline: pycolmap's SIFT, matching and global mapper with default options, on every frame.

colmap.py INPUT RESULT writes RESULT/cameras.json. It needs `pip install pycolmap`.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import pycolmap

import checkout  # noqa: F401
from setsolve.inference.geometry.axes import flip_camera_axes
from setsolve.inference.media.loader import open_shot

_GLOG_ERROR_LEVEL = 2


def reconstruct_images(image_directory, work_directory, is_sequential):
    """Returns the reconstruction with the most registered images."""
    database_path = work_directory / "database.db"
    pycolmap.extract_features(database_path, image_directory, camera_mode=pycolmap.CameraMode.SINGLE)
    match_features = pycolmap.match_sequential if is_sequential else pycolmap.match_exhaustive
    match_features(database_path)
    pycolmap.calibrate_view_graph(database_path)
    reconstructions = pycolmap.global_mapping(database_path, image_directory, work_directory)
    return max(reconstructions.values(), key=lambda reconstruction: reconstruction.num_reg_images())


def encode_frame(colmap_image, frame):
    """An entry of `frames` in cameras.json."""
    focal_px, cx, cy, k1 = colmap_image.camera.params
    world_from_camera = np.vstack([colmap_image.cam_from_world().inverse().matrix(), [0, 0, 0, 1]])
    return {
        "file_path": str(frame.path),
        "frame_index": frame.frame_index,
        "transform_matrix": flip_camera_axes(world_from_camera).tolist(),
        "fl_x": focal_px,
        "fl_y": focal_px,
        "cx": cx,
        "cy": cy,
        "k1": k1,
    }


def main(footage_path, result_directory):
    shot = open_shot(footage_path)
    pycolmap.logging.minloglevel = _GLOG_ERROR_LEVEL
    with tempfile.TemporaryDirectory() as work_directory:
        image_directory = Path(work_directory) / "images"
        image_directory.mkdir()
        for image_id, image in enumerate(shot.read_images(range(len(shot)))):
            cv2.imwrite(str(image_directory / f"{image_id:05d}.bmp"), image[..., ::-1])
        start_cpu_s = time.process_time()
        reconstruction = reconstruct_images(image_directory, Path(work_directory), is_sequential=shot.is_movie)
        cpu_s = time.process_time() - start_cpu_s
    registered_images = [image for image in reconstruction.images.values() if image.has_pose]
    registered_images.sort(key=lambda image: image.name)
    frames = [encode_frame(image, shot.frames[int(Path(image.name).stem)]) for image in registered_images]
    result_directory.mkdir(parents=True)
    (result_directory / "cameras.json").write_text(json.dumps({"frames": frames, "cpu_seconds": cpu_s}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
