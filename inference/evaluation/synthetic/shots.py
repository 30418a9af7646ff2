"""Synthetic shots: camera paths through a procedural scene, with lens effects and moving objects."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from ...common.arrays import ByteArray, FloatArray, IntArray, normalize
from ...geometry import rotations
from ...geometry.camera_models.brown import BrownCameraModel
from ...geometry.camera_models.fisheye import FisheyeCameraModel
from ...geometry.cameras import Cameras
from ...geometry.intrinsics import DEFAULT_CAMERA_MODEL, Intrinsics
from . import effects, scene
from .renderer import RayHits, TextureShader, cast_rays

CameraMove = Literal["dolly", "orbit", "truck", "walk", "pan", "locked", "pan_then_truck"]
FPS = 24
_SENSOR_NOISE_SIGMA = 1.5  # grey levels
# Gives moving objects the same detail per pixel as the room, and therefore the same density of tracks.
_DYNAMIC_TEXELS_PER_METER = 700.0
_RIPPLE_AMPLITUDE_TEXELS = 4.0
_RIPPLE_WAVELENGTH_TEXELS = 150.0
_RIPPLE_FREQUENCY_HZ = 0.7


@dataclass(frozen=True)
class ShotSpec:
    move: CameraMove = "orbit"
    frame_count: int = 48
    size: tuple[int, int] = (1280, 720)
    focal_ratio: float = 0.8
    """The first frame's focal length over the long side of the image."""
    k1: float = 0.0
    k2: float = 0.0
    zoom_ratio: float = 1.0
    """The last focal length over the first."""
    path_scale: float = 1.0
    """Scales the length of the camera path."""
    moving_box_size_m: float = 0.0
    """The side of a cube that moves along in front of the camera; 0 for none."""
    seed: int = 0
    pedestrian_count: int = 0
    """Person-sized boxes that cross the frame independently. Those with an odd index also follow the camera."""
    shake_deg: float = 0.0
    """The amplitude of handheld rotation, at up to 3 Hz."""
    readout_ms: float = 0.0
    """The rolling shutter's delay from the top row to the bottom row."""
    stabilizer_shift_ratio: float = 0.0
    """The amplitude of a stabiliser's image shift, over the long side. The image scale varies by a tenth of that."""
    pixel_aspect: float = 1.0
    p1: float = 0.0
    is_fisheye: bool = False
    """Whether `k1` and `k2` are those of the fisheye model."""
    crop_offset_ratio: float = 0.0
    """The horizontal offset of the principal point, over the width."""
    lens_switch_ratio: float = 1.0
    """The factor by which the focal length jumps at the middle frame."""
    black_frame_index: int | None = None
    visibility_m: float = 0.0
    """If positive, the shot is outdoors, and haze reduces the contrast to 1/e at this distance."""
    has_ripples: bool = False
    """Adds water and foliage, whose texture moves without being rigid."""
    exposure_frames: float = 0.0
    """The exposure time, for motion blur."""
    defocus_px: float = 0.0
    overlay: effects.Overlay = "none"
    crf: int = 16
    """x264's constant rate factor."""


class SyntheticShot:
    def __init__(self, spec: ShotSpec) -> None:
        self.spec = spec
        self.cameras = _compute_cameras(spec, np.arange(spec.frame_count))
        build_scene = scene.build_landscape if spec.visibility_m else scene.build_room
        self.static_faces = build_scene(np.random.default_rng([spec.seed, 0]))

    def build_faces(self, frame_index: int) -> list[scene.Face]:
        """`static_faces`, followed by the rippling faces and those of the moving objects."""
        dynamic_faces = self._build_moving_box(frame_index) if self.spec.moving_box_size_m else []
        for pedestrian_index in range(self.spec.pedestrian_count):
            dynamic_faces += self._build_pedestrian(pedestrian_index, frame_index)
        dynamic_faces = [replace(face, texels_per_meter=_DYNAMIC_TEXELS_PER_METER) for face in dynamic_faces]
        return self.static_faces + self._rippling_faces + dynamic_faces

    def cast_rays(self, frame_index: int) -> RayHits:
        spec = self.spec
        camera = self.cameras[frame_index]
        faces = self.build_faces(frame_index)
        has_varying_intrinsics = spec.zoom_ratio != 1 or spec.lens_switch_ratio != 1 or spec.stabilizer_shift_ratio
        rays = camera.intrinsics.compute_ray_grid() if has_varying_intrinsics else self._first_frame_rays
        if not spec.readout_ms:
            return cast_rays(faces, camera, rays)
        row_cameras = self.compute_row_cameras(frame_index, np.arange(spec.size[1]) + 0.5)
        rays = rays @ (camera.rotation.T @ row_cameras.rotation).mT.astype(np.float32)
        return cast_rays(faces, camera, rays / rays[..., 2:], camera.transform_to_camera(row_cameras.center))

    def compute_row_cameras(self, frame_index: int, rows_px: FloatArray) -> Cameras:
        """The camera at the exposure time of each y coordinate in `rows_px`."""
        readout_offsets = np.clip(rows_px / self.spec.size[1], 0, 1) - 0.5
        return _compute_cameras(self.spec, frame_index + readout_offsets * self.spec.readout_ms * FPS / 1000)

    def render_image(self, frame_index: int, hits: RayHits | None = None) -> ByteArray:
        spec = self.spec
        hits = self._add_ripples(hits or self.cast_rays(frame_index), frame_index)
        color = self._shader.shade_hits(self.build_faces(frame_index), hits)
        if spec.visibility_m:
            color = effects.add_haze(color, hits.depth, spec.visibility_m)
        if spec.defocus_px:
            color = effects.add_defocus(color, hits.depth, spec.defocus_px)
        if spec.exposure_frames:
            color = effects.add_motion_blur(color, self._compute_exposure_displacement_px(frame_index, hits))
        if spec.overlay != "none":
            color = effects.add_overlay(color, spec.overlay, self._overlay_pattern)
        if frame_index == spec.black_frame_index:
            color[:] = 0
        rng = np.random.default_rng([spec.seed, 2, frame_index])
        color += _SENSOR_NOISE_SIGMA * rng.standard_normal((*color.shape[:2], 1), np.float32)
        return np.clip(color + 0.5, 0, 255).astype(np.uint8)

    def _add_ripples(self, hits: RayHits, frame_index: int) -> RayHits:
        if not self._rippling_faces:
            return hits
        ripple_index = hits.face_index - len(self.static_faces)
        is_rippling = (ripple_index >= 0) & (ripple_index < len(self._rippling_faces))
        phase = hits.texel[..., ::-1] / _RIPPLE_WAVELENGTH_TEXELS + _RIPPLE_FREQUENCY_HZ * frame_index / FPS
        offsets = _RIPPLE_AMPLITUDE_TEXELS * np.sin(2 * np.pi * phase)
        return replace(hits, texel=hits.texel + offsets * is_rippling[..., None])

    def _compute_exposure_displacement_px(self, frame_index: int, hits: RayHits) -> FloatArray:
        """Of the point on the optical axis at the median depth."""
        point = self.cameras[frame_index].transform_to_world(np.array([0, 0, float(np.median(hits.depth))]))
        cameras = _compute_cameras(self.spec, frame_index + self.spec.exposure_frames * np.array([-0.5, 0.5]))
        start_px, end_px = cameras.project(np.tile(point, (2, 1)))
        return end_px - start_px

    def _build_moving_box(self, frame_index: int) -> list[scene.Face]:
        time = frame_index / (self.spec.frame_count - 1)
        camera = self.cameras[frame_index]
        size_m = self.spec.moving_box_size_m
        center = camera.transform_to_world(np.array([0.5 * time - 0.25, 0.05 * np.sin(5 * time), 1.3 + size_m / 2]))
        yaw_rad = np.arctan2(camera.rotation[1, 2], camera.rotation[0, 2]) + 0.9 - 0.5 * time
        rng = np.random.default_rng([self.spec.seed, 1])
        return scene.build_box(center, np.full(3, size_m), yaw_rad, np.array([1.1, 0.7, 1.1]), rng)

    def _build_pedestrian(self, index: int, frame_index: int) -> list[scene.Face]:
        spec = self.spec
        time = frame_index / (spec.frame_count - 1) - 0.5
        parent_camera = self.cameras[frame_index if index % 2 else spec.frame_count // 2]
        rng = np.random.default_rng([spec.seed, 5, index])
        x = 2.4 * ((index + 0.5) / spec.pedestrian_count - 0.5) + rng.uniform(0.2, 0.7) * (-1) ** index * time
        y = 0.1 + 0.02 * np.sin(rng.uniform(15, 25) * time)
        z = rng.uniform(2, 2.6) + rng.uniform(-0.3, 0.3) * time
        center = parent_camera.transform_to_world(np.array([x, y, z]))
        yaw_rad = rng.uniform(0, np.pi) + rng.uniform(-1, 1) * time
        return scene.build_box(center, np.array([0.3, 0.3, 1.3]), yaw_rad, rng.uniform(0.6, 1.1, 3), rng)

    @cached_property
    def _rippling_faces(self) -> list[scene.Face]:
        """A pond and a hedge, beside the centre of the scene."""
        if not self.spec.has_ripples:
            return []
        pond = scene.build_ground(np.array([1.5, 0, 0.01]), 3, np.array([0.6, 0.8, 1]), 170)
        rng = np.random.default_rng([self.spec.seed, 6])
        return [
            pond,
            *scene.build_box(np.array([-2, 0.5, 1]), np.array([1, 2, 2]), 0.0, np.array([0.5, 0.8, 0.4]), rng),
        ]

    @cached_property
    def _overlay_pattern(self) -> FloatArray:
        return self._shader.shade_hits(self.build_faces(0), self.cast_rays(0))[::-1, ::-1] / 2

    @cached_property
    def _first_frame_rays(self) -> FloatArray:
        return self.cameras[0].intrinsics.compute_ray_grid()

    @cached_property
    def _shader(self) -> TextureShader:
        return TextureShader(scene.generate_texture(np.random.default_rng([self.spec.seed, 3])))


def _compute_cameras(spec: ShotSpec, frame_indices: FloatArray | IntArray) -> Cameras:
    """`frame_indices` may be fractional."""
    rng = np.random.default_rng([spec.seed, 4])
    time = frame_indices / (spec.frame_count - 1)  # from 0 to 1
    time_s = frame_indices / FPS
    sway = _sample_sinusoids(rng, time, (5, 12), channel_count=6) * (spec.move != "locked")
    yaw = rotations.from_rotation_vector(np.array([0, 0, rng.uniform(0, 2 * np.pi)]))
    shake = _sample_sinusoids(rng, time_s, (8, 19), channel_count=3)
    stabilization = spec.stabilizer_shift_ratio * _sample_sinusoids(rng, time_s, (8, 19), channel_count=3)

    centers, targets = _evaluate_path(spec.move, (time - 0.5) * spec.path_scale)
    if spec.move not in ("pan", "pan_then_truck"):
        centers = centers + 0.02 * sway[:, :3]
    forward = normalize(targets - centers)
    right = normalize(np.cross(forward, [0, 0, 1]))
    look_at = np.stack([right, np.cross(forward, right), forward], axis=-1)
    rotation = look_at @ rotations.from_rotation_vector(np.radians(0.6 * sway[:, 3:] + spec.shake_deg * shake))

    long_side_px = max(spec.size)
    focal_px = spec.focal_ratio * long_side_px * spec.zoom_ratio**time * (1 + stabilization[:, 2] / 10)
    focal_px = focal_px * np.where(frame_indices > spec.frame_count // 2 - 0.5, spec.lens_switch_ratio, 1)
    model = FisheyeCameraModel() if spec.is_fisheye else BrownCameraModel() if spec.p1 else DEFAULT_CAMERA_MODEL
    coefficients = [spec.k1, spec.k2, 0.0, spec.p1, 0.0][: len(model.parameter_names)]
    offsets_px = stabilization[:, :2] * long_side_px + [spec.crop_offset_ratio * spec.size[0], 0]
    sizes = np.tile(spec.size, (len(time), 1))
    centered = Intrinsics.create_centered(sizes, focal_px[:, None] / np.array([spec.pixel_aspect, 1]), model)
    intrinsics = replace(
        centered,
        principal_point_px=centered.principal_point_px + offsets_px,
        distortion=np.tile(coefficients, (len(time), 1)),
    )
    return Cameras(yaw @ rotation, centers @ yaw.T, intrinsics)


def _sample_sinusoids(
    rng: np.random.Generator, time: FloatArray, angular_frequency_range: tuple[float, float], channel_count: int
) -> FloatArray:
    """(len(time), channel_count): sinusoids of unit amplitude, with random frequencies and phases."""
    angular_frequencies = rng.uniform(*angular_frequency_range, channel_count)
    phases = rng.uniform(0, 2 * np.pi, channel_count)
    return np.sin(time[:, None] * angular_frequencies + phases)


def _evaluate_path(move: CameraMove, t: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Camera centres and look-at targets, each (N, 3). The path parameter `t` is 0 in the middle of the shot."""
    one = np.ones_like(t)
    match move:
        case "orbit":
            center = [4.2 * np.sin(0.9 * t), -4.2 * np.cos(0.9 * t), 1.8 + 0.3 * np.sin(t)]
            target = [0 * t, 0 * t, 0.7 * one]
        case "dolly":
            center = [0.9 + 0.5 * t, -3.9 + 1.8 * t, 1.6 * one]
            target = [-0.4 * t, 0 * t, 0.8 * one]
        case "truck":
            center = [3 * t, -4.2 * one, 1.7 * one]
            target = [2 * t, 0 * t, 0.9 + 0.3 * t]
        case "walk":
            center = [3.6 * np.sin(0.9 * t), -3.6 * np.cos(0.9 * t), 1.6 * one]
            target = [7 * np.sin(0.9 * t + 0.9), -7 * np.cos(0.9 * t + 0.9), 0.6 * one]
        case "pan":
            center = [0 * t, -4.2 * one, 1.6 * one]
            target = [4 * np.sin(0.8 * t), 4 * np.cos(0.8 * t) - 4.2, 0.9 + 0.3 * t]
        case "pan_then_truck":
            x = 8 * np.maximum(t, 0) ** 2
            pan_rad = 1.6 * np.minimum(t, 0) - 1.2 * np.maximum(t, 0) ** 2
            center = [x, -4.2 * one, 1.6 * one]
            target = [x + 4 * np.sin(pan_rad), 4 * np.cos(pan_rad) - 4.2, 0.9 + 0.3 * t]
        case "locked":
            center = [0 * t, -4.2 * one, 1.6 * one]
            target = [0 * t, 0 * t, 0.8 * one]
    return np.column_stack(center), np.column_stack(target)
