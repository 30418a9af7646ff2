"""Noise-free reconstructions, and a second camera model, for the tests of the data model and the adjuster."""

from dataclasses import dataclass, replace

import numpy as np

from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
from setsolve.inference.geometry.camera_models.base import CameraModel
from setsolve.inference.optim.parameters import IMAGE_BLOCK_SIZE, apply_camera_step, get_lens_parameter_names
from setsolve.inference.reconstruction.images import ImageTable
from setsolve.inference.reconstruction.observations import Observations
from setsolve.inference.reconstruction.reconstruction import Reconstruction

IMAGE_COUNT = 8


@dataclass(frozen=True)
class DivisionCameraModel(CameraModel):
    """r_distorted = r / (1 + division r^2). It implements only the abstract methods."""

    @property
    def parameter_sigmas(self):
        return {"division": 0.3}

    def project(self, parameters, x, y):
        denominator = 1 + parameters[..., 0] * (x * x + y * y)
        return x / denominator, y / denominator

    def unproject(self, parameters, x, y):
        scale = 2 / (1 + np.sqrt(1 - 4 * parameters[..., 0] * (x * x + y * y)))
        return x * scale, y * scale

    def compute_projection_jacobian(self, parameters, x, y):
        gain = 1 / (1 + parameters[..., 0] * (x * x + y * y))
        slope = -2 * parameters[..., 0] * gain**2
        return np.array([[gain + slope * x * x, slope * x * y], [slope * x * y, gain + slope * y * y]])

    def compute_parameter_jacobian(self, parameters, x, y, name):
        radius_squared = x * x + y * y
        return -np.array([x, y]) * radius_squared / (1 + parameters[..., 0] * radius_squared) ** 2


def create_image_table(shot_ids):
    """Each shot has one camera, and runs at 24 frames per second."""
    shot_ids = np.array(shot_ids)
    frame_indices = np.arange(len(shot_ids)) - np.searchsorted(shot_ids, shot_ids)
    return ImageTable(shot_ids, frame_indices, frame_indices / 24, shot_ids.copy())


def create_cameras(seed, move="dolly"):
    return SyntheticShot(ShotSpec(move, frame_count=IMAGE_COUNT, k1=-0.1, k2=0.02, seed=seed)).cameras


def create_exact_reconstruction(seed, point_count=300, cameras=None, shot_ids=(0,) * IMAGE_COUNT, far_stride=5):
    """Every image observes every point. One point in `far_stride` is at infinity, and none if that is 0."""
    rng = np.random.default_rng(seed)
    cameras = create_cameras(seed) if cameras is None else cameras
    inverse_depths = rng.uniform(0.1, 0.3, (point_count, 1))
    if far_stride:
        inverse_depths[::far_stride] = 0
    rays = cameras[4].compute_world_rays(rng.uniform([100, 100], [1180, 620], (point_count, 2)))
    points = np.hstack([rays + inverse_depths * cameras.center[4], inverse_depths])
    image_ids, track_ids = np.divmod(np.arange(len(cameras) * point_count), point_count)
    pixels = cameras[image_ids].project(points[track_ids])
    observations = Observations.from_rows(image_ids, track_ids, pixels, len(cameras))
    reconstruction = Reconstruction.create_unregistered(observations, cameras, create_image_table(shot_ids))
    reconstruction.is_registered[:] = True
    reconstruction.is_inlier[:] = True
    reconstruction.points = points
    return reconstruction


def perturb_cameras(cameras, rng, pose_sigma, **lens_steps):
    names = get_lens_parameter_names(cameras.intrinsics.model)
    image_steps = rng.normal(0, pose_sigma, (len(cameras), IMAGE_BLOCK_SIZE)) * (np.arange(IMAGE_BLOCK_SIZE) < 6)
    lens_step = [lens_steps.get(name, 0.0) for name in names]
    return apply_camera_step(cameras, image_steps, np.tile(lens_step, (len(cameras), 1)))


def replace_track_fields(reconstruction, **fields):
    tracks = replace(reconstruction.tracks, **fields)
    reconstruction.observations = replace(reconstruction.observations, tracks=tracks)
