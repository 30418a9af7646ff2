"""Sets a solve's floor, origin, scale and X axis from selected points. Only the root's transform changes."""

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ...inference.common.arrays import FloatArray
from ...inference.common.errors import SetSolveError
from .keyframes import get_fcurves
from .parts import list_cameras

_SELECTION_HINT = "tracker empties, or vertices of the cloud or the proxy in Edit Mode"
_MIN_SINGULAR_VALUE_RATIO = 0.01  # Second over first. Floor points at or below it count as collinear.


def get_selected_points(context: bpy.types.Context, root: bpy.types.Object) -> FloatArray:
    """Returns world positions (N, 3) of the selected vertices in Edit Mode, or else of the selected empties."""
    context.view_layer.update()
    edit_object = context.edit_object
    if edit_object is None or edit_object.type != "MESH":
        empties = (obj for obj in context.selected_objects if obj.type == "EMPTY" and obj != root)
        return np.array([empty.matrix_world.translation for empty in empties]).reshape(-1, 3)
    edit_object.update_from_editmode()
    vertices = edit_object.data.vertices
    is_selected = np.empty(len(vertices), bool)
    vertices.foreach_get("select", is_selected)
    positions = np.empty((len(vertices), 3), np.float32)
    vertices.foreach_get("co", positions.ravel())
    world_from_object = np.array(edit_object.matrix_world)
    return positions[is_selected] @ world_from_object[:3, :3].T + world_from_object[:3, 3]


def set_floor(root: bpy.types.Object, points: FloatArray) -> None:
    """Maps the least-squares plane of `points` to Z = 0, with the cameras above it."""
    if len(points) < 3:
        raise SetSolveError(f"Select three or more points on the floor, not {len(points)}: {_SELECTION_HINT}.")
    centroid = points.mean(axis=0)
    _, singular_values, principal_axes = np.linalg.svd(points - centroid, full_matrices=False)
    if singular_values[1] <= _MIN_SINGULAR_VALUE_RATIO * singular_values[0]:
        raise SetSolveError(f"The {len(points):,} selected points are collinear. Select points that span the floor.")
    camera_centers = [camera.matrix_world.translation for camera in list_cameras(root)]
    up_hint = np.mean(camera_centers, axis=0) - centroid if camera_centers else np.array([0, 0, 1])
    normal = Vector(principal_axes[2] * np.copysign(1, principal_axes[2] @ up_hint))
    rotation = normal.rotation_difference((0, 0, 1)).to_matrix().to_4x4()
    _transform_root(root, Matrix.Translation((*centroid[:2], 0)) @ rotation @ Matrix.Translation(-centroid))


def set_origin(root: bpy.types.Object, points: FloatArray) -> None:
    if not len(points):
        raise SetSolveError(f"Select the point that becomes the origin: {_SELECTION_HINT}.")
    _transform_root(root, Matrix.Translation(-points.mean(axis=0)))


def set_scale(root: bpy.types.Object, points: FloatArray, distance: float) -> None:
    """Scales about the world origin, which preserves the floor and the origin."""
    _transform_root(root, Matrix.Scale(distance / _compute_segment_vector(points).length, 4))
    root.setsolve.scale = "The scale was set from two points."


def set_x_axis(root: bpy.types.Object, points: FloatArray) -> None:
    """Rotates about Z by at most 90 degrees."""
    segment = _compute_segment_vector(points)
    angle_rad = (np.arctan2(segment.y, segment.x) + np.pi / 2) % np.pi - np.pi / 2
    _transform_root(root, Matrix.Rotation(-angle_rad, 4, "Z"))


def _compute_segment_vector(points: FloatArray) -> Vector:
    if len(points) != 2 or not np.ptp(points, axis=0).any():
        raise SetSolveError(f"Select exactly two different points, not {len(points):,}: {_SELECTION_HINT}.")
    return Vector(points[1] - points[0])


def _transform_root(root: bpy.types.Object, world_transform: Matrix) -> None:
    if get_fcurves(root, "location", "rotation_euler", "rotation_quaternion", "rotation_axis_angle", "scale"):
        raise SetSolveError(
            f'"{root.name}" has keyframes, which would undo this change on the next frame. Clear them first.'
        )
    root.matrix_world = world_transform @ root.matrix_world
