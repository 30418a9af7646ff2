"""Surface normals from depth maps, by finite differences."""

import cv2
import numpy as np

from ..common.arrays import FloatArray, dot, norm, normalize
from ..geometry.sampling import limit_size
from .views import DepthView

_MAX_GRID_PIXEL_COUNT = 160 * 90  # On a finer grid, noise dominates the differences.


def compute_normal_map(view: DepthView) -> FloatArray:
    """Unit normals (height, width, 3) in world space, oriented towards the camera."""
    depth = view.depth_map.depth
    grid_size = limit_size(view.camera.intrinsics.size, _MAX_GRID_PIXEL_COUNT)
    has_depth = (depth > 0).astype(np.float32)
    coverage = cv2.resize(has_depth, grid_size.tolist(), interpolation=cv2.INTER_AREA)
    inverse_depth = cv2.resize(has_depth / np.maximum(depth, 1e-9), grid_size.tolist(), interpolation=cv2.INTER_AREA)
    grid_depth = coverage / np.maximum(inverse_depth, 1e-12)
    rays = view.camera.intrinsics.resize(grid_size).compute_ray_grid()
    points = np.where((coverage > 0.5)[..., None], rays * grid_depth[..., None], np.nan)
    normals = compute_grid_normals(points) @ view.camera.rotation.T
    return cv2.resize(normals.astype(np.float32), depth.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def compute_grid_normals(points: FloatArray) -> FloatArray:
    """Unit normals towards the camera for a point map (height, width, 3) in camera space, with NaN where unknown."""
    tangent_x = _compute_tangents(points, axis=1)
    tangent_y = _compute_tangents(points, axis=0)
    bearings = np.nan_to_num(normalize(points), nan=1.0)
    normals = cv2.blur(np.nan_to_num(normalize(np.cross(tangent_y, tangent_x))), (3, 3)) - 1e-3 * bearings
    return normalize(normals * np.where(dot(normals, bearings) > 0, -1, 1)[..., None])


def _compute_tangents(points: FloatArray, axis: int) -> FloatArray:
    """Central differences, or the shorter one-sided difference where the other crosses a depth discontinuity."""
    differences = np.diff(points, axis=axis, prepend=np.nan, append=np.nan)
    backward = np.delete(differences, -1, axis)
    forward = np.delete(differences, 0, axis)
    backward_length = np.nan_to_num(norm(backward), nan=1e30)[..., None]
    forward_length = np.nan_to_num(norm(forward), nan=1e30)[..., None]
    tangents = np.where(forward_length > 2 * backward_length, backward, (backward + forward) / 2)
    return np.where(backward_length > 2 * forward_length, forward, tangents)
