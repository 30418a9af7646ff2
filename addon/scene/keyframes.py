"""Bulk access to keyframes through foreach_get and foreach_set, many times faster than keyframe_insert."""

from typing import Any

import bpy
import numpy as np
from bpy_extras import anim_utils

from ...inference.common.arrays import FloatArray, IntArray

_LINEAR_INTERPOLATION = 1


def set_keyframes(owner: bpy.types.ID, data_path: str, scene_frames: IntArray, values: FloatArray) -> None:
    """Replaces the keyframes, but not the F-Curves' modifiers. `values` is (N,), or (N, components) for a vector."""
    animation_data = owner.animation_data_create()
    animation_data.action = animation_data.action or bpy.data.actions.new(owner.name)
    frame_count = len(scene_frames)
    for index, component in enumerate(values.reshape(frame_count, -1).T):
        fcurve = animation_data.action.fcurve_ensure_for_datablock(owner, data_path, index=index)
        fcurve.keyframe_points.clear()
        fcurve.keyframe_points.add(frame_count)
        fcurve.keyframe_points.foreach_set("co", np.column_stack([scene_frames, component]).astype(np.float32).ravel())
        fcurve.keyframe_points.foreach_set("interpolation", np.full(frame_count, _LINEAR_INTERPOLATION, np.int32))
        fcurve.update()


def set_constant(owner: bpy.types.ID, data_path: str, value: float) -> None:
    """Removes the F-Curve of a scalar property, unless it has modifiers."""
    setattr(owner, data_path, value)
    if any(fcurve.modifiers for fcurve in get_fcurves(owner, data_path)):
        set_keyframes(owner, data_path, np.array([1]), np.array([value]))
    else:
        remove_keyframes(owner, data_path)


def make_action_single_user(owner: bpy.types.ID) -> None:
    animation_data = owner.animation_data
    if animation_data and animation_data.action and animation_data.action.users > 1:
        animation_data.action = animation_data.action.copy()


def remove_keyframes(owner: bpy.types.ID, data_path: str) -> None:
    for fcurve in get_fcurves(owner, data_path):
        _get_channelbag(owner).fcurves.remove(fcurve)


def get_fcurves(owner: bpy.types.ID, *data_paths: str) -> list[bpy.types.FCurve]:
    channelbag = _get_channelbag(owner)
    return [fcurve for fcurve in channelbag.fcurves if fcurve.data_path in data_paths] if channelbag else []


def read_keyframes(fcurve: bpy.types.FCurve) -> FloatArray:
    """Returns (scene frame, value) rows, (N, 2)."""
    keyframes = np.empty((len(fcurve.keyframe_points), 2), np.float32)
    fcurve.keyframe_points.foreach_get("co", keyframes.ravel())
    return keyframes


def _get_channelbag(owner: bpy.types.ID) -> Any:
    if not (animation_data := owner.animation_data):
        return None
    return anim_utils.action_get_channelbag_for_slot(animation_data.action, animation_data.action_slot)
