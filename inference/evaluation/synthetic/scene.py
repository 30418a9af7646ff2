"""A procedural room or landscape with boxes in it, built from textured rectangles. Units are metres, and Z is up."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ...common.arrays import ByteArray, FloatArray
from ...geometry import rotations

TEXTURE_SIZE_PX = 2048
ROOM_SIZE_M = np.array([14.0, 14.0, 4.5])
_BUILDING_COUNT = 24
_LIGHT_DIRECTION = np.array([0.35, -0.5, 0.79])
_ROOM_TINT = np.array([1.0, 0.95, 0.86])
_BOX_TINTS = np.array([[1.0, 0.55, 0.3], [0.4, 0.7, 1.0], [0.55, 0.9, 0.5], [1.0, 0.85, 0.35], [0.95, 0.45, 0.5]])


@dataclass(frozen=True)
class Face:
    """A single-sided rectangle, whose normal is cross(edges[0], edges[1])."""

    corner: FloatArray  # (3,)
    edges: FloatArray  # (2, 3)
    tint: FloatArray  # (3,)
    texture_offset: FloatArray  # (2,) texels
    texels_per_meter: float = 170.0


def build_room(rng: np.random.Generator) -> list[Face]:
    """The room's six faces, then those of two concentric rings of boxes. Camera paths run between the rings."""
    faces = build_box(np.array([0, 0, ROOM_SIZE_M[2] / 2]), ROOM_SIZE_M, 0.0, _ROOM_TINT, rng, inside=True)
    return faces + _build_box_rings(rng)


def build_landscape(rng: np.random.Generator) -> list[Face]:
    """Ground up to the horizon, the room's boxes, and distant buildings. The texture is coarser with distance."""
    faces = [
        build_ground(np.array([0, 0, -size_m / 5000]), size_m, _ROOM_TINT, texels_per_meter)
        for size_m, texels_per_meter in ((24, 170), (120, 15), (3000, 1))
    ]
    faces += _build_box_rings(rng)
    for angle in np.linspace(0, 2 * np.pi, _BUILDING_COUNT, endpoint=False):
        distance_m = np.exp(rng.uniform(np.log(25), np.log(300)))
        size = distance_m * rng.uniform([0.1, 0.1, 0.04], [0.25, 0.25, 0.25])
        center = np.array([distance_m * np.cos(angle), distance_m * np.sin(angle), size[2] / 2 - 0.6])
        building = build_box(center, size, 0.0, rng.uniform(0.6, 1, 3), rng)
        faces += [replace(face, texels_per_meter=900 / distance_m) for face in building]
    return faces


def build_ground(center: FloatArray, size_m: float, tint: FloatArray, texels_per_meter: float) -> Face:
    edges = size_m * np.eye(3)[:2]
    return Face(center - edges.sum(axis=0) / 2, edges, tint, np.zeros(2), texels_per_meter)


def _build_box_rings(rng: np.random.Generator) -> list[Face]:
    faces = []
    for box_count, radius_m in ((5, 1.2), (11, 5.9)):
        for box_index in range(box_count):
            angle = 2 * np.pi * (box_index + rng.uniform(-0.2, 0.2)) / box_count
            size = rng.uniform([0.6, 0.6, 0.5], [1.1, 1.1, 1.0 + 0.25 * radius_m])
            center = np.array([radius_m * np.cos(angle), radius_m * np.sin(angle), size[2] / 2])
            faces += build_box(center, size, rng.uniform(0, np.pi), _BOX_TINTS[box_index % len(_BOX_TINTS)], rng)
    return faces


def build_box(
    center: FloatArray,
    size: FloatArray,
    yaw_rad: float,
    tint: FloatArray,
    rng: np.random.Generator,
    inside: bool = False,
) -> list[Face]:
    """Six faces, whose normals point inwards if `inside` is set."""
    axes = rotations.from_rotation_vector(np.array([0, 0, yaw_rad])).T
    faces = []
    for axis in range(3):
        for side in (-1, 1):
            normal_sign = -side if inside else side
            edge_axes = [(axis + 1) % 3, (axis + 2) % 3][::normal_sign]
            edges = axes[edge_axes] * size[edge_axes, None]
            corner = center + side * axes[axis] * size[axis] / 2 - edges.sum(axis=0) / 2
            shading = 0.82 + 0.28 * normal_sign * float(axes[axis] @ _LIGHT_DIRECTION)
            faces.append(Face(corner, edges, tint * shading, rng.uniform(0, TEXTURE_SIZE_PX, 2)))
    return faces


def generate_texture(rng: np.random.Generator) -> ByteArray:
    """A dead-leaves pattern plus multi-octave value noise, which has detail at every scale like a natural image."""
    image = np.full((TEXTURE_SIZE_PX, TEXTURE_SIZE_PX, 3), 175, np.uint8)
    for radius_px in np.sort(4 / rng.uniform(0.03, 1, 14_000) ** 0.7)[::-1]:
        vertices = rng.uniform(0, TEXTURE_SIZE_PX, 2) + radius_px * rng.normal(size=(4, 2))
        color = rng.normal(175, 34) + rng.normal(0, 7, 3)
        cv2.fillConvexPoly(image, cv2.convexHull(vertices.astype(np.int32)), color.tolist(), cv2.LINE_AA)
    octaves = [rng.normal(0, 6, (grid_size, grid_size)).astype(np.float32) for grid_size in (16, 64, 256, 640)]
    noise = sum(cv2.resize(octave, image.shape[:2], interpolation=cv2.INTER_CUBIC) for octave in octaves)
    return np.clip(image + np.atleast_3d(noise), 0, 255).astype(np.uint8)
