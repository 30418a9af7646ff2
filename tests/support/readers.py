"""Readers for exported cameras that are independent of SetSolve's code."""

import json
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np

_COLMAP_SCRIPT = """
import json, sys, numpy, pycolmap
reconstruction = pycolmap.Reconstruction(sys.argv[1])
images = sorted(reconstruction.images.values(), key=lambda image: image.name)
pixels = [
    [image.project_point(numpy.array(point)).tolist() for point in points]
    for image, points in zip(images, json.load(sys.stdin))
]
reconstruction.update_point_3d_errors()
print(json.dumps({
    "image_names": [image.name for image in images],
    "cameras": [[image.camera.model.name, image.camera.width, image.camera.height] for image in images],
    "camera_parameters": [image.camera.params.tolist() for image in images],
    "pixels": pixels,
    "point_count": reconstruction.num_points3D(),
    "observation_counts": [image.num_points3D for image in images],
    "mean_track_length": reconstruction.compute_mean_track_length(),
    "mean_error_px": reconstruction.compute_mean_reprojection_error(),
}))
"""


def read_usd_camera(path, time_codes):
    """For each time code, the world-from-camera matrix and the projection matrix, both for column vectors."""
    from pxr import Usd, UsdGeom

    stage = Usd.Stage.Open(str(path))
    (camera,) = (UsdGeom.Camera(prim) for prim in stage.Traverse() if prim.IsA(UsdGeom.Camera))
    samples = [camera.GetCamera(time_code) for time_code in time_codes]
    return [
        (np.array(sample.transform).T.tolist(), np.array(sample.frustum.ComputeProjectionMatrix()).T.tolist())
        for sample in samples
    ]


def read_nuke_cameras(path):
    """The knobs of each camera node: a string, or a list of curves that map frame numbers to values."""
    cameras = []
    for node in re.findall(r"^Camera2 \{\n(.*?)^\}", path.read_text("utf-8"), re.DOTALL | re.MULTILINE):
        knobs = dict(line.strip().split(" ", 1) for line in node.splitlines())
        for name, text in knobs.items():
            if curves := re.findall(r"\{curve L ([^}]*)\}", text):
                knobs[name] = [_parse_nuke_curve(curve) for curve in curves]
        cameras.append(knobs)
    return cameras


def _parse_nuke_curve(curve):
    return {int(frame_number): float(value) for frame_number, value in re.findall(r"x(\d+) (\S+)", curve)}


def evaluate_tcl_word(word):
    """The value of a quoted word after Tcl has parsed it and applied `subst`. None if tclsh is not installed."""
    if not shutil.which("tclsh"):
        return None
    process = subprocess.run(["tclsh"], input=f"puts [subst {word}]\n", capture_output=True, text=True, check=True)
    return process.stdout.strip()


def read_colmap_model(model_directory, points_per_image):
    """The model's cameras and statistics, and each image's projections of its `points_per_image`.

    Runs in a subprocess, because pycolmap and torch cannot be loaded into one process.
    """
    command = [sys.executable, "-c", _COLMAP_SCRIPT, model_directory]
    process = subprocess.run(command, input=json.dumps(points_per_image), stdout=subprocess.PIPE, text=True, check=True)
    return SimpleNamespace(**json.loads(process.stdout))
