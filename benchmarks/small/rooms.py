"""The dataset: random rooms, each with a random camera path. They vary too much to infer a pose from one view."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import cv2
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from setsolve.inference.evaluation.synthetic import scene
from setsolve.inference.evaluation.synthetic.renderer import TextureShader
from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
from setsolve.inference.geometry.cameras import Cameras
from setsolve.inference.geometry.intrinsics import Intrinsics

TRAINING_FRAME_COUNT = 32
FIRST_HELD_OUT_SEED = 1_000_000
"""Rooms with this seed or a higher one are not in the training set, and use different textures."""
DEPTH_RANGE_M = (0.1, 30)
_TEXTURE_COUNT = 4
_MAX_BOX_COUNT = 16
_MIN_BOX_DISTANCE_M = 2.3  # from the midpoint of the camera path
_HORIZONTAL_CAMERA_ROTATION = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # looks along +X


def compute_image_size(width_px):
    """(width, height) at an aspect ratio of 4:3."""
    return width_px, width_px * 3 // 4


class RoomShot(SyntheticShot):
    def __init__(self, seed, frame_count, size):
        rng = np.random.default_rng([seed, 0])
        self.spec = ShotSpec(frame_count=frame_count, size=size, seed=seed)
        room_size_m = rng.uniform([7, 7, 2.8], [13, 13, 4.2])
        self.cameras = _sample_camera_path(rng, room_size_m, self.spec)
        room_tint = rng.uniform(0.7, 1.1, 3)
        self.static_faces = scene.build_box(room_size_m * [0, 0, 0.5], room_size_m, 0.0, room_tint, rng, inside=True)
        path_midpoint = self.cameras.center[[0, -1], :2].mean(axis=0)
        for _ in range(_MAX_BOX_COUNT):
            box_size_m = rng.uniform([0.5, 0.5, 0.4], [1.4, 1.4, 2.4])
            center = np.append(rng.uniform(-0.45, 0.45, 2) * room_size_m[:2], box_size_m[2] / 2)
            tint = rng.uniform(0.3, 1.1, 3)
            yaw_rad = rng.uniform(0, np.pi)
            box_faces = scene.build_box(center, box_size_m, yaw_rad, tint, rng)
            if np.linalg.norm(path_midpoint - center[:2]) > _MIN_BOX_DISTANCE_M:
                self.static_faces += box_faces

    @property
    def _shader(self):
        is_held_out = self.spec.seed >= FIRST_HELD_OUT_SEED
        return _build_shader(self.spec.seed % _TEXTURE_COUNT + _TEXTURE_COUNT * is_held_out)


@dataclass(frozen=True)
class RoomDataset:
    images: torch.Tensor  # (rooms, frames, height, width, 3)
    depth: torch.Tensor  # (rooms, frames, height, width)
    world_from_camera: torch.Tensor  # (rooms, frames, 4, 4)
    focal_ratio: torch.Tensor  # (rooms,) the focal length over the image's long side


def render_dataset(room_count, size, device):
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        tensors_by_room = [
            [torch.from_numpy(array).to(device) for array in arrays]
            for arrays in pool.map(partial(_render_room, size), range(room_count))
        ]
    return RoomDataset(*(torch.stack(tensors) for tensors in zip(*tensors_by_room, strict=True)))


def _render_room(size, seed):
    """Returns one room's array for each field of RoomDataset."""
    cv2.setNumThreads(1)
    shot = RoomShot(seed, TRAINING_FRAME_COUNT, size)
    shot.cast_rays = cache(shot.cast_rays)
    frame_indices = range(TRAINING_FRAME_COUNT)
    return (
        np.array([shot.render_image(index) for index in frame_indices]),
        np.array([shot.cast_rays(index).depth for index in frame_indices], np.float16).clip(*DEPTH_RANGE_M),
        shot.cameras.to_matrices().astype(np.float32),
        np.array(shot.cameras.intrinsics.focal_px[0, 0] / size[0], np.float32),
    )


@cache
def _build_shader(texture_index):
    return TextureShader(scene.generate_texture(np.random.default_rng([texture_index, 99])))


def _sample_camera_path(rng, room_size_m, spec):
    time = np.linspace(-1, 1, spec.frame_count)[:, None]

    def sample_offsets(amplitudes):
        """(frames, len(amplitudes)): a linear trend plus a sinusoid."""
        channel_count = len(amplitudes)
        sinusoids = np.sin(time * rng.uniform(1, 4, channel_count) + rng.uniform(0, 7, channel_count))
        return np.array(amplitudes) * (rng.uniform(-1, 1, channel_count) * time + 0.2 * sinusoids)

    midpoint = np.append(rng.uniform(-1, 1, 2) * (room_size_m[:2] / 2 - 2.5), rng.uniform(1.3, 1.9))
    yaw_rad = np.arctan2(-midpoint[1], -midpoint[0]) + rng.normal(0, 1.0)
    euler_angles_rad = np.array([yaw_rad, rng.uniform(0.05, 0.35), 0]) + sample_offsets([0.6, 0.12, 0.05])
    rotations = Rotation.from_euler("ZYX", euler_angles_rad).as_matrix() @ _HORIZONTAL_CAMERA_ROTATION
    focal_px = np.full((spec.frame_count, 2), rng.uniform(0.7, 0.95) * spec.size[0])
    intrinsics = Intrinsics.create_centered(np.tile(spec.size, (spec.frame_count, 1)), focal_px)
    return Cameras(rotations, midpoint + sample_offsets([1.0, 1.0, 0.2]), intrinsics)
