"""A fake VGGT that returns the ground-truth geometry with errors typical of such networks.

It uses the network's pixel and pose conventions, and locates the content on the canvas itself,
so that the engine's preprocessing and its inverse are tested too.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from setsolve.inference.geometry.cameras import Cameras
from setsolve.inference.media.shot import Shot
from setsolve.inference.networks.vggt.prediction import VggtPrediction

_PADDING_VALUE = 255
_MIN_SKY_DEPTH_M = 1e5
_SKY_DOME_RADIUS_M = 60.0


@dataclass(frozen=True)
class VggtNoise:
    rotation_deg: float = 2.0
    """RMS, independent for each frame."""
    position_ratio: float = 0.02
    """RMS, relative to the scene's median depth."""
    focal_bias_ratio: float = 0.05
    log_depth: float = 0.05
    """RMS of a smooth warp, and also of each frame's log scale."""
    outlier_ratio: float = 0.01
    block_rotation_deg: tuple[float, float, float] = (0, 0, 0)
    """A rotation vector in the first camera's axes. It turns the later half of the images about the scene's centre."""
    block_scale: float = 1.0
    """Of that half's path and depth."""
    failed_image_indices: tuple[int, ...] = ()
    """Of the network's input. These images get a random pose and a random smooth depth map."""
    sky_confidence: float = 1.05
    """The sky gets the depth of a dome, on which all views agree."""


class FakeVggt:
    image_size = 518

    def __init__(self, shot: Shot, cameras: Cameras, get_true_depth, noise=None, seed=0):
        """`get_true_depth(image_id)` returns a depth map of any size."""
        self._cameras = cameras
        self._get_true_depth = get_true_depth
        self._noise = noise or VggtNoise()
        self._rng = np.random.default_rng(seed)
        self._thumbnails = np.array([_compute_thumbnail(image) for image in shot.read_images(range(len(shot)))])

    def predict_geometry(self, images, report_progress):
        image_count, height, width, _ = images.shape
        assert width == self.image_size and height <= width and height % 14 == 0
        is_content = (images != _PADDING_VALUE).any(axis=(0, 3))
        rows, columns = np.flatnonzero(is_content.any(axis=1)), np.flatnonzero(is_content.any(axis=0))
        content_region = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        content_size = np.array([len(columns), len(rows)])
        image_ids = np.array([self._identify_image(image[content_region]) for image in images])

        true_depth = np.array(
            [
                cv2.resize(self._get_true_depth(image_id), content_size.tolist(), interpolation=cv2.INTER_NEAREST_EXACT)
                for image_id in image_ids
            ]
        )
        is_sky = true_depth > _MIN_SKY_DEPTH_M
        for index in np.flatnonzero(is_sky.any(axis=(1, 2))):
            dome_depth = _compute_dome_depth(self._cameras[image_ids[index]].resize(content_size))
            true_depth[index] = np.where(is_sky[index], dome_depth, true_depth[index])
        median_depth = np.median(true_depth)
        depth, confidence = np.ones((2, image_count, height, width), np.float32)
        for index in range(image_count):
            depth_factors, is_outlier = self._sample_depth_errors(content_size)
            depth[index][content_region] = true_depth[index] / median_depth * depth_factors
            confidence[index][content_region] = np.select(
                [is_sky[index], is_outlier], [self._noise.sky_confidence, 1.5], 6.0
            )
        depth[image_count // 2 :] *= self._noise.block_scale
        for index in self._noise.failed_image_indices:
            depth[index] = np.exp(cv2.resize(self._rng.normal(0, 1, (4, 6)), (width, height)))
        pose_encoding = self._encode_noisy_cameras(image_ids, median_depth, content_size, (width, height))
        report_progress(1.0)
        return VggtPrediction(pose_encoding.astype(np.float32), depth, confidence)

    def _identify_image(self, image):
        return np.abs(self._thumbnails - _compute_thumbnail(image)).sum(axis=1).argmin()

    def _sample_depth_errors(self, content_size):
        """Returns one frame's multiplicative depth errors and its outlier mask."""
        rng, sigma = self._rng, self._noise.log_depth
        warp = cv2.resize(rng.normal(0, sigma, (3, 4)), content_size.tolist(), interpolation=cv2.INTER_CUBIC)
        pixel_and_scale_noise = rng.normal(0, sigma / 10, warp.shape) + rng.normal(0, sigma)
        is_outlier = rng.random(warp.shape) < self._noise.outlier_ratio
        return np.exp(warp + pixel_and_scale_noise + is_outlier * rng.normal(0, 0.5, warp.shape)), is_outlier

    def _encode_noisy_cameras(self, image_ids, median_depth, content_size, canvas_size):
        """The network's world frame is its first camera's, with the median depth as the unit of length."""
        rng, noise, truth = self._rng, self._noise, self._cameras[image_ids]
        rotation_sigma_rad = np.radians(noise.rotation_deg) / np.sqrt(3)
        rotation_errors = Rotation.from_rotvec(rng.normal(0, rotation_sigma_rad, (len(image_ids), 3))).as_matrix()
        world_from_camera = truth.rotation[0].T @ truth.rotation @ rotation_errors
        centers = (truth.center - truth.center[0]) @ truth.rotation[0] / median_depth
        centers += rng.normal(0, noise.position_ratio / np.sqrt(3), centers.shape)
        block, scene_center = np.s_[len(image_ids) // 2 :], np.array([0, 0, 1])
        block_rotation = Rotation.from_rotvec(noise.block_rotation_deg, degrees=True).as_matrix()
        world_from_camera[block] = block_rotation @ world_from_camera[block]
        centers[block] = scene_center + noise.block_scale * (centers[block] - scene_center) @ block_rotation.T
        for index in noise.failed_image_indices:
            world_from_camera[index] = Rotation.random(rng=rng).as_matrix()
            centers[index] = rng.normal(0, 0.5, 3)
        camera_from_world = world_from_camera.swapaxes(1, 2)
        focal_factors = 1 + noise.focal_bias_ratio + rng.normal(0, noise.focal_bias_ratio / 4, (len(image_ids), 2))
        focals_px = truth.intrinsics.focal_px * content_size / truth.intrinsics.size * focal_factors
        width, height = canvas_size
        return np.column_stack(
            [
                -np.einsum("nij,nj->ni", camera_from_world, centers),
                Rotation.from_matrix(camera_from_world).as_quat() * 1.1,  # VGGT does not normalise its quaternions.
                2 * np.arctan(height / 2 / focals_px[:, 1]),
                2 * np.arctan(width / 2 / focals_px[:, 0]),
            ]
        )


def _compute_dome_depth(camera):
    """The depth of a sphere about the origin, to first order in the camera's distance from that."""
    rays = camera.intrinsics.compute_ray_grid() @ camera.rotation.T
    lengths = np.linalg.norm(rays, axis=-1)
    return (_SKY_DOME_RADIUS_M - rays @ camera.center / lengths) / lengths


def _compute_thumbnail(image):
    return cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
