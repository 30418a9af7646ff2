"""A fake MASt3R that returns the ground-truth geometry with errors typical of such networks.

It uses the network's pixel and pose conventions, and identifies each input image by its thumbnail.
An encoding's `tokens` hold the image ID, or -1 for a black image.
"""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional

from setsolve.inference.networks.mast3r.prediction import ImageEncoding, PairPrediction

_BLACK_LEVEL_THRESHOLD = 8
_THUMBNAIL_SHAPE = (16, 24)
_FREQUENCY_COUNT = 12  # A descriptor has a sine and a cosine for each.


@dataclass(frozen=True)
class Mast3rNoise:
    log_scale: float = 0.08
    """RMS, independent for each pair."""
    focal_bias_ratio: float = 0.04
    """Constant. It makes the camera path drift."""
    log_depth_warp: float = 0.04
    """RMS of a smooth warp, independent for each pair."""
    log_depth_slope: float = 0.05
    """A constant gradient from the left of the image to the right. It makes the scale drift."""
    rotation_deg: float = 0.4
    """RMS, of the second view relative to the first."""
    log_depth_per_pixel: float = 0.004
    outlier_ratio: float = 0.02
    descriptor_sigma: float = 0.01


class FakeMast3r:
    """Implements both PairNetworkRunner and PairNetwork."""

    def __init__(self, images, cameras, get_true_depth, image_size=256, noise=None, device="cpu", seed=0):
        """`images` has one frame for each of `cameras`. `get_true_depth(image_id)` returns a depth map of any size."""
        self.image_size = image_size
        self.device = torch.device(device)
        self.training_step_count = 0
        self._cameras = cameras
        self._get_true_depth = get_true_depth
        self._noise = noise or Mast3rNoise()
        self._seed = seed
        small_images = [cv2.resize(image, (96, 64), interpolation=cv2.INTER_AREA) for image in images]
        thumbnails = [_compute_thumbnail(torch.from_numpy(image)) for image in small_images]
        self._thumbnails = torch.stack(thumbnails).to(device)
        # Descriptors are random Fourier features of the world position, at 0.4 to 12 radians per metre.
        rng = np.random.default_rng(0)
        local_frequencies = rng.normal(size=(3, _FREQUENCY_COUNT)) * np.geomspace(0.4, 12, _FREQUENCY_COUNT)
        self._local_frequencies = self._to_tensor(local_frequencies)
        self._global_frequencies = self._to_tensor(rng.normal(0, 0.6, (3, 64)))
        self._get_world_points = lru_cache(maxsize=8)(self._compute_world_points)

    def run(self, task):
        self._rng = np.random.default_rng(self._seed)
        self._torch_rng = torch.Generator(self.device)
        self._torch_rng.manual_seed(self._seed)
        return task(self)

    def encode_image(self, image):
        height, width, _ = self._image_shape = image.shape
        assert height % 16 == width % 16 == 0 and max(height, width) == self.image_size
        if image.max() < _BLACK_LEVEL_THRESHOLD:
            return ImageEncoding(torch.tensor(-1), torch.ones(128, device=self.device))
        thumbnail = _compute_thumbnail(image[self._compute_content_region()])
        image_id = int((self._thumbnails - thumbnail).abs().sum(dim=1).argmin())
        phases = self._get_world_points(image_id)[::8, ::8].flatten(0, 1) @ self._global_frequencies
        return ImageEncoding(torch.tensor(image_id), 1 + torch.cat([phases.sin(), phases.cos()], dim=1).mean(dim=0))

    def predict_pair(self, first, second):
        image_ids = int(first.tokens), int(second.tokens)
        if min(image_ids) < 0:
            return self._predict_random_pair()
        noise, rng = self._noise, self._rng
        world_points = torch.stack([self._get_world_points(image_id) for image_id in image_ids])
        camera = self._cameras[image_ids[0]]
        rotation_error = Rotation.from_rotvec(rng.normal(0, np.radians(noise.rotation_deg) / np.sqrt(3), 3)).as_matrix()
        world_from_camera = self._to_tensor([camera.rotation, camera.rotation @ rotation_error])
        points = (world_points - self._to_tensor(camera.center)) @ world_from_camera[:, None]

        rays = functional.normalize(points, dim=-1)
        warp_phases = rays @ self._to_tensor(rng.normal(0, 2.5, (3, 4))) + self._to_tensor(rng.uniform(0, 7, 4))
        warp = warp_phases.sin().sum(dim=-1)
        is_outlier = torch.rand(warp.shape, generator=self._torch_rng, device=self.device) < noise.outlier_ratio
        log_errors = noise.log_depth_warp / np.sqrt(2) * warp + noise.log_depth_slope * rays[..., 0]
        log_errors += rng.normal(0, noise.log_scale)
        log_errors += self._sample_normal(*warp.shape) * torch.where(is_outlier, 0.4, noise.log_depth_per_pixel)
        points *= log_errors.exp()[..., None] * self._to_tensor([1, 1, 1 + noise.focal_bias_ratio])

        # Perturbing the phases preserves the descriptors' unit length. Only a quarter of them are sampled, for speed.
        phases = world_points @ self._local_frequencies
        phase_noise = self._sample_normal(*phases.shape[:-1], _FREQUENCY_COUNT // 4).repeat(1, 1, 1, 4)
        phases += noise.descriptor_sigma * _FREQUENCY_COUNT**0.5 * phase_noise
        descriptors = torch.cat([phases.sin(), phases.cos()], dim=-1) / _FREQUENCY_COUNT**0.5
        return PairPrediction(points, torch.where(is_outlier, 1.2, 6.0), descriptors, torch.where(is_outlier, 0.3, 4.0))

    def update_prompts(self, sample):
        self.training_step_count += 1
        return False

    def compute_true_pointmap(self, image_id):
        """In the image's camera coordinates."""
        return self._cameras[image_id].transform_to_camera(self._get_world_points(image_id).cpu().numpy())

    def _predict_random_pair(self):
        points = self._sample_normal(2, *self._image_shape) + self._to_tensor([0, 0, 3])
        descriptors = self._sample_normal(2, *self._image_shape[:2], 2 * _FREQUENCY_COUNT)
        return PairPrediction(points, 1 + 0.1 * points[..., 0].abs(), descriptors, points[..., 0].sigmoid())

    def _compute_content_region(self):
        plate_size = self._cameras.intrinsics.size[0]
        height, width, _ = self._image_shape
        content_size = np.round(plate_size * self.image_size / plate_size.max()).astype(int)
        left, top = offset = (np.array([width, height]) - content_size) // 2
        right, bottom = offset + content_size
        return np.s_[top:bottom, left:right]

    def _compute_world_points(self, image_id):
        rows, columns = self._compute_content_region()
        height, width, _ = self._image_shape
        content_size = np.array([columns.stop - columns.start, rows.stop - rows.start])
        depth = self._get_true_depth(image_id).astype(np.float32)
        depth = cv2.resize(depth, content_size.tolist(), interpolation=cv2.INTER_LINEAR)
        depth = np.pad(depth, ((rows.start, height - rows.stop), (columns.start, width - columns.stop)), mode="edge")
        pixels = np.stack(np.meshgrid(np.arange(width) - columns.start, np.arange(height) - rows.start), axis=-1) + 0.5
        camera = self._cameras[image_id].resize(content_size)
        return self._to_tensor(camera.center + camera.compute_world_rays(pixels.astype(np.float32)) * depth[..., None])

    def _to_tensor(self, values):
        return torch.tensor(np.array(values), dtype=torch.float32, device=self.device)

    def _sample_normal(self, *shape):
        return torch.randn(shape, generator=self._torch_rng, device=self.device)


def _compute_thumbnail(image):
    return functional.adaptive_avg_pool2d(image.permute(2, 0, 1).float(), _THUMBNAIL_SHAPE).flatten()
