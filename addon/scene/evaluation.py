"""Evaluates an object through a dependency graph, with its parents, constraints, drivers and F-Curve modifiers."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import bpy
import numpy as np

from ...inference.common.arrays import FloatArray
from ...inference.common.errors import SetSolveError

_Sample = TypeVar("_Sample")


def sample_object(
    source_scene: bpy.types.Scene,
    obj: bpy.types.Object,
    scene_frames: Iterable[int],
    read_sample: Callable[[bpy.types.Object], _Sample],
) -> list[_Sample]:
    """Calls `read_sample` with the evaluated `obj` on each frame.

    A temporary scene evaluates only the object's dependencies. Changing the frame of `source_scene` would evaluate
    all of it, discard the user's unkeyed changes, and skip a hidden object.
    """
    scene = bpy.data.scenes.new("SetSolve Evaluation")
    try:
        for name in ("fps", "fps_base", "frame_map_old", "frame_map_new"):
            setattr(scene.render, name, getattr(source_scene.render, name))
        for name in ("frame_start", "frame_end", "active_clip"):
            setattr(scene, name, getattr(source_scene, name))
        # Blender evaluates a scene's camera, of any object type, even if it is hidden or in no collection.
        scene.camera = obj
        samples = []
        for scene_frame in scene_frames:
            scene.frame_set(scene_frame)
            samples.append(read_sample(obj.evaluated_get(scene.view_layers[0].depsgraph)))
        _check_is_not_simulated(obj, scene.view_layers[0].depsgraph)
        return samples
    finally:
        bpy.data.scenes.remove(scene)


def sample_world_matrices(scene: bpy.types.Scene, obj: bpy.types.Object, scene_frames: Iterable[int]) -> FloatArray:
    """Returns (N, 4, 4)."""
    return np.array(sample_object(scene, obj, scene_frames, lambda evaluated: np.array(evaluated.matrix_world)), float)


def _check_is_not_simulated(obj: bpy.types.Object, depsgraph: bpy.types.Depsgraph) -> None:
    """A rigid body simulation runs only in its own scene."""
    for data_block in depsgraph.ids:
        rigid_body = data_block.rigid_body if isinstance(data_block, bpy.types.Object) else None
        if rigid_body and rigid_body.type == "ACTIVE" and not rigid_body.kinematic:
            raise SetSolveError(
                f'"{obj.name}" depends on the rigid body "{data_block.name}". '
                "Apply Object > Rigid Body > Bake to Keyframes to it first."
            )
