"""Error metrics of a result against a shot's truth.json (docs/formats.md)."""

import json
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from setsolve.inference.formats.frame_cameras import build_cameras
from setsolve.inference.geometry.camera_models.fisheye import FisheyeCameraModel
from setsolve.inference.geometry.cameras import Cameras
from setsolve.inference.geometry.intrinsics import Intrinsics
from setsolve.inference.geometry.similarity import compare_cameras, estimate_sim3_from_cameras

_MARK_STRIDE = 4
_MIN_MARK_OBSERVATION_COUNT = 3
_MAX_SAMPLE_POINT_COUNT = 20_000
_OUTLIER_DISTANCE_RATIO = 0.05
_DEPTH_CELL_SIZE_PX = 8


class GroundTruth:
    def __init__(self, directory: Path):
        self.directory = directory
        data = json.loads((directory / "truth.json").read_text())
        self._marks = data.get("marks")
        world_from_camera = np.array(list(data["poses"].values()))
        frame_count = len(world_from_camera)
        fx, fy = data["intrinsics"]["fx"], data["intrinsics"]["fy"]
        focal_px = np.array(data.get("focals", [fx] * frame_count))[:, None] * [1, fy / fx]
        size = np.tile([data["width"], data["height"]], (frame_count, 1))
        intrinsics = Intrinsics.create_centered(size, focal_px)
        self.cameras = Cameras(world_from_camera[:, :3, :3], world_from_camera[:, :3, 3], intrinsics)

    def compute_camera_errors(self, frames):
        return compare_cameras(build_cameras(frames), self._select_true_cameras(frames))

    def compute_slide_px(self, frames, readout_frames=0, readout_axis="y"):
        """The RMS reprojection error of the true surface marks, each triangulated with the solved cameras.

        With `readout_frames`, each observation's pose is interpolated linearly to the time of its scanline.
        """
        cameras = build_cameras(frames)
        row_by_frame_index = {frame.frame_index: row for row, frame in enumerate(frames)}
        residuals_px = []
        for mark in self._marks[::_MARK_STRIDE]:
            keys = [key for key in mark if int(key) in row_by_frame_index]
            if len(keys) >= _MIN_MARK_OBSERVATION_COUNT:
                rows = np.array([row_by_frame_index[int(key)] for key in keys])
                pixels = np.array([mark[key] for key in keys])
                axis = "xy".index(readout_axis)
                delays = readout_frames * (pixels[:, axis] / cameras.intrinsics.size[rows, axis] - 0.5)
                residuals_px.append(_compute_triangulation_residuals(_advance_cameras(cameras, rows, delays), pixels))
        return float(np.sqrt(2 * np.mean(np.concatenate(residuals_px) ** 2)))

    def transform_to_true_world(self, points, frames):
        true_from_solved = estimate_sim3_from_cameras(build_cameras(frames), self._select_true_cameras(frames))
        return true_from_solved.transform_points(points)

    def compute_outlier_ratio(self, faces, result):
        """The fraction of points whose distance to the rendered faces exceeds 5% of that to the mean camera centre."""
        stride = len(result.cloud) // _MAX_SAMPLE_POINT_COUNT + 1
        points = self.transform_to_true_world(result.cloud.positions[::stride], result.cameras.frames)
        camera_distances = np.linalg.norm(points - self.cameras.center.mean(axis=0), axis=1)
        return (compute_surface_distances(points, faces) > _OUTLIER_DISTANCE_RATIO * camera_distances).mean()

    def compute_depth_error(self, result):
        """The median relative depth error of the z-buffered cloud, at the scale that aligns the camera paths."""
        cameras = build_cameras(result.cameras.frames)
        scale = estimate_sim3_from_cameras(cameras, self.cameras).scale
        relative_errors = []
        for path in (self.directory / "depth").glob("*.png"):
            true_depth_m = cv2.imread(str(path), cv2.IMREAD_UNCHANGED) / 1000
            x, y, depths = _project_nearest_points(cameras[int(path.stem)], result.cloud.positions)
            true_depths_m = true_depth_m[y, x]
            is_known = true_depths_m > 0
            relative_errors.append(np.abs(scale * depths[is_known] / true_depths_m[is_known] - 1))
        return float(np.median(np.concatenate(relative_errors)))

    def _select_true_cameras(self, frames):
        return self.cameras[np.array([frame.frame_index for frame in frames])]


def compute_surface_distances(points, faces):
    """The distance of each point (N, 3) to the nearest of the rectangular faces."""

    def compute_face_distances(face):
        face_coordinates = np.clip((points - face.corner) @ face.edges.T / (face.edges**2).sum(axis=1), 0, 1)
        return np.linalg.norm(face.corner + face_coordinates @ face.edges - points, axis=1)

    return np.min([compute_face_distances(face) for face in faces], axis=0)


def _project_nearest_points(camera, points):
    """The integer x and y, and the depth, of the nearest visible point in each cell of the image."""
    camera_points = camera.transform_to_camera(points)
    pixels = camera.intrinsics.project(camera_points)
    is_visible = camera.intrinsics.is_visible(camera_points, pixels)
    depth_order = np.argsort(camera_points[is_visible, 2])
    x, y = pixels[is_visible][depth_order].astype(int).T
    depths = camera_points[is_visible, 2][depth_order]
    cell_ids = y // _DEPTH_CELL_SIZE_PX * camera.intrinsics.size[0] + x // _DEPTH_CELL_SIZE_PX
    nearest_rows = np.unique(cell_ids, return_index=True)[1]
    return x[nearest_rows], y[nearest_rows], depths[nearest_rows]


def _advance_cameras(cameras, rows, delays):
    """The cameras of `rows`, `delays` frames later. Beyond the first and last frame, the motion continues."""
    starts = np.clip(rows - (delays < 0), 0, len(cameras) - 2)
    before, after, advanced = cameras[starts], cameras[starts + 1], cameras[rows]
    steps = Rotation.from_matrix(before.rotation.mT @ after.rotation).as_rotvec()
    advanced.rotation[:] = advanced.rotation @ Rotation.from_rotvec(delays[:, None] * steps).as_matrix()
    advanced.center[:] += delays[:, None] * (after.center - before.center)
    return advanced


def _distort_with_opencv(camera_points, intrinsics):
    coefficients = dict(zip(intrinsics.model.parameter_names, intrinsics.distortion[0], strict=True))
    is_fisheye = isinstance(intrinsics.model, FisheyeCameraModel)
    names = ("k1", "k2", "k3", "k4") if is_fisheye else ("k1", "k2", "p1", "p2", "k3")
    distortion = np.array([coefficients.get(name, 0.0) for name in names])
    project_points = cv2.fisheye.projectPoints if is_fisheye else cv2.projectPoints
    return project_points(camera_points[:, None], np.zeros(3), np.zeros(3), np.eye(3), distortion)[0][:, 0]


def _compute_triangulation_residuals(cameras, pixels):
    """The residuals (2 N,) of the least-squares point. OpenCV projects it, independently of the code under test."""
    intrinsics = cameras.intrinsics

    def compute_residuals(parameters):
        x, y, inverse_depth = parameters  # in the first camera
        direction = cameras.rotation[0] @ [x, y, 1]
        homogeneous_point = np.append(direction + inverse_depth * cameras.center[0], inverse_depth)
        normalized = _distort_with_opencv(cameras.transform_to_camera(homogeneous_point), intrinsics)
        return (normalized * intrinsics.focal_px + intrinsics.principal_point_px - pixels).ravel()

    initial_parameters = [*intrinsics[0].unproject(pixels[0])[:2], 0.2]
    return least_squares(compute_residuals, initial_parameters, bounds=([-20, -20, 0], np.inf)).fun
