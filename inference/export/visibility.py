"""Observations for the points of a cloud: their projections into a sample of the images in which they are visible."""

from dataclasses import dataclass

import numpy as np

from ..common.arrays import FloatArray, IntArray, dot
from ..geometry.cameras import Cameras
from ..geometry.point_cloud import PointCloud

_MAX_TRACK_LENGTH = 8
_MIN_TRACK_LENGTH = 2  # COLMAP's bundle adjuster rejects a shorter track.
_DEPTH_BUFFER_LONG_SIDE = 160  # in cells, each of which should contain several points of the nearest surface
_MAX_VISIBLE_DEPTH_RATIO = 1.15  # over the nearest point of a cell; allows for a slanted surface


@dataclass(frozen=True)
class CloudObservations:
    """One row per observation, sorted by point."""

    point_index: IntArray  # (N,)
    image_index: IntArray  # (N,)
    pixel: FloatArray  # (N, 2)


def observe_cloud(cloud: PointCloud, cameras: Cameras) -> CloudObservations:
    """A point that is visible in too few images has no rows."""
    rng = np.random.default_rng(0)
    image_indices = np.full((len(cloud), _MAX_TRACK_LENGTH), -1)
    pixels = np.zeros((len(cloud), _MAX_TRACK_LENGTH, 2))
    view_counts = np.zeros(len(cloud), int)
    positions = cloud.positions.astype(float)
    for image_index in range(len(cameras)):
        points, point_pixels = _find_visible_points(positions, cloud.normals, cameras[image_index])
        # Reservoir sampling gives each point a uniform sample of its images.
        counts = view_counts[points]
        slots = np.where(counts < _MAX_TRACK_LENGTH, counts, rng.integers(counts + 1))
        is_sampled = slots < _MAX_TRACK_LENGTH
        image_indices[points[is_sampled], slots[is_sampled]] = image_index
        pixels[points[is_sampled], slots[is_sampled]] = point_pixels[is_sampled]
        view_counts[points] += 1
    is_observation = (image_indices >= 0) & (view_counts >= min(_MIN_TRACK_LENGTH, len(cameras)))[:, None]
    return CloudObservations(np.nonzero(is_observation)[0], image_indices[is_observation], pixels[is_observation])


def _find_visible_points(positions: FloatArray, normals: FloatArray, camera: Cameras) -> tuple[IntArray, FloatArray]:
    """The indices and pixels of the points that are in the image, unoccluded and not back-facing."""
    camera_points = camera.transform_to_camera(positions)
    pixels = camera.intrinsics.project(camera_points)
    points = np.flatnonzero(camera.intrinsics.is_visible(camera_points, pixels))
    depths = camera_points[points, 2]
    x, y = (pixels[points] * (_DEPTH_BUFFER_LONG_SIDE / camera.intrinsics.size.max())).astype(int).T
    cells = y * _DEPTH_BUFFER_LONG_SIDE + x
    depth_buffer = np.full((_DEPTH_BUFFER_LONG_SIDE + 1) ** 2, np.inf)
    np.minimum.at(depth_buffer, cells, depths)
    points = points[depths <= _MAX_VISIBLE_DEPTH_RATIO * depth_buffer[cells]]
    points = points[dot(normals[points], camera.center - positions[points]) >= 0]
    return points, pixels[points]
