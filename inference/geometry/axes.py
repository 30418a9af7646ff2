"""Axis conventions: OpenCV's camera axes to Blender's, and Blender's Z-up world to the Y-up of glTF and Nuke."""

import numpy as np

from ..common.arrays import FloatArray

Y_UP_FROM_Z_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def flip_camera_axes(world_from_camera: FloatArray) -> FloatArray:
    """Converts (..., 4, 4) between y down, z forward and y up, z backward. It is its own inverse."""
    return world_from_camera * np.array([1.0, -1, -1, 1])
