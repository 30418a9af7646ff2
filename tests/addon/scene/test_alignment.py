"""Set Floor, Set Origin, Set X Axis and Set Scale."""

import bpy
import numpy as np
import pytest
from mathutils import Matrix

from support.blender import WORLD_FROM_ROOT, get_cloud_object, get_track_empties, select_only


def test_alignment_operators_transform_only_the_root(import_solve):
    root = import_solve("small")
    floor_empties = sorted(get_track_empties(root), key=lambda empty: abs(empty.location.z))[:5]
    child_matrices_before = [child.matrix_basis.copy() for child in root.children]
    root.matrix_world = WORLD_FROM_ROOT @ Matrix.Rotation(3, 4, "X")
    select_only(floor_empties)
    bpy.ops.setsolve.set_floor()
    select_only(floor_empties[:1])
    bpy.ops.setsolve.set_origin()
    select_only(floor_empties[:2])
    bpy.ops.setsolve.set_x_axis()
    bpy.ops.setsolve.set_scale(length=7)
    bpy.context.view_layer.update()
    origin_point, axis_point = (empty.matrix_world.translation for empty in floor_empties[:2])
    assert origin_point.length < 1e-4 and abs(axis_point.y) < 1e-4 and axis_point.length == pytest.approx(7)
    assert root.matrix_world.to_3x3().normalized()[2][2] > 0.9999
    assert bpy.context.scene.camera.matrix_world.translation.z > 0
    assert [child.matrix_basis for child in root.children] == child_matrices_before
    assert "two points" in root.setsolve.scale
    select_only(floor_empties[:3])
    with pytest.raises(RuntimeError, match="exactly two"):
        bpy.ops.setsolve.set_scale()
    root.keyframe_insert("location")
    with pytest.raises(RuntimeError, match="has keyframes"):
        bpy.ops.setsolve.set_origin()


def test_set_origin_accepts_a_cloud_vertex(transformed_zoom):
    cloud_object = bpy.context.view_layer.objects.active = get_cloud_object(bpy.context.scene)
    cloud_object.data.vertices.foreach_set("select", np.arange(1000) == 7)
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.setsolve.set_origin()
    bpy.context.view_layer.update()
    assert (cloud_object.matrix_world @ cloud_object.data.vertices[7].co).length < 1e-4
