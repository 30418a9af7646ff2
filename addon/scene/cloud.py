"""The point cloud as a mesh of loose vertices."""

from collections.abc import Sequence

import bpy
import numpy as np

from ...inference.common.arrays import FloatArray, dot, sample_evenly
from ...inference.formats.records import FrameRecord
from ...inference.geometry.point_cloud import PointCloud
from .cloud_nodes import (
    COLOR_ATTRIBUTE,
    CONFIDENCE_ATTRIBUTE,
    MIN_CONFIDENCE_INPUT,
    NORMAL_ATTRIBUTE,
    SPACING_ATTRIBUTE,
    create_cloud_material,
    create_cloud_node_group,
    get_modifier_input,
)

CLOUD_MODIFIER_NAME = "SetSolve Cloud"
_SRGB_LEVELS = np.arange(256, dtype=np.float32) / 255
_SRGB_TO_LINEAR = np.where(_SRGB_LEVELS <= 0.04045, _SRGB_LEVELS / 12.92, ((_SRGB_LEVELS + 0.055) / 1.055) ** 2.4)
# A point's projected radius in the nearest camera, as a fraction of the image's long side.
_DENSE_RADIUS_RATIO = 1 / 600
_SPARSE_RADIUS_RATIO = 1 / 250
_MIN_RADIUS_PX = 1.6
_MIN_DENSE_POINT_COUNT = 50_000
_SAMPLED_CAMERA_COUNT = 16


def create_cloud_mesh(name: str, cloud: PointCloud, frames: Sequence[FrameRecord]) -> bpy.types.Mesh:
    mesh = bpy.data.meshes.new(name)
    mesh.vertices.add(len(cloud))
    rgba = np.ones((len(cloud), 4), np.float32)
    rgba[:, :3] = _SRGB_TO_LINEAR[cloud.colors]
    if len(cloud):
        mesh.attributes["position"].data.foreach_set("vector", cloud.positions.ravel())
    mesh.attributes.new(COLOR_ATTRIBUTE, "FLOAT_COLOR", "POINT").data.foreach_set("color", rgba.ravel())
    mesh.attributes.new(CONFIDENCE_ATTRIBUTE, "FLOAT", "POINT").data.foreach_set("value", cloud.confidences)
    mesh.attributes.new(NORMAL_ATTRIBUTE, "FLOAT_VECTOR", "POINT").data.foreach_set("vector", cloud.normals.ravel())
    mesh.attributes.new(SPACING_ATTRIBUTE, "FLOAT", "POINT").data.foreach_set("value", _estimate_spacing(cloud, frames))
    mesh.color_attributes.active_color_name = mesh.color_attributes.default_color_name = COLOR_ATTRIBUTE
    mesh.update()
    return mesh


def create_cloud_object(name: str, mesh: bpy.types.Mesh) -> bpy.types.Object:
    cloud_object = bpy.data.objects.new(name, mesh)
    modifier = cloud_object.modifiers.new(CLOUD_MODIFIER_NAME, "NODES")
    modifier.node_group = create_cloud_node_group(name, create_cloud_material(name))
    # The cloud is reference geometry, and must not light or shadow the user's objects.
    cloud_object.visible_diffuse = cloud_object.visible_glossy = cloud_object.visible_shadow = False
    return cloud_object


def read_point_cloud(cloud_object: bpy.types.Object) -> PointCloud:
    """Returns, in object space, the points that the user has neither deleted nor hidden with Min Confidence."""
    mesh = cloud_object.data

    def read_attribute(name: str, value_key: str, component_count: int) -> FloatArray:
        values = np.zeros((len(mesh.vertices), component_count), np.float32)
        if attribute := mesh.attributes.get(name):
            attribute.data.foreach_get(value_key, values.ravel())
        return values

    level_boundaries = (_SRGB_TO_LINEAR[1:] + _SRGB_TO_LINEAR[:-1]) / 2
    cloud = PointCloud(
        positions=read_attribute("position", "vector", 3),
        colors=np.searchsorted(level_boundaries, read_attribute(COLOR_ATTRIBUTE, "color", 4)[:, :3]).astype(np.uint8),
        confidences=read_attribute(CONFIDENCE_ATTRIBUTE, "value", 1)[:, 0],
        normals=read_attribute(NORMAL_ATTRIBUTE, "vector", 3),
    )
    modifier = cloud_object.modifiers.get(CLOUD_MODIFIER_NAME)
    if not (modifier and modifier.node_group and MIN_CONFIDENCE_INPUT in modifier.node_group.interface.items_tree):
        return cloud
    owner, data_path = get_modifier_input(modifier, MIN_CONFIDENCE_INPUT)
    return cloud[np.flatnonzero(cloud.confidences >= owner.path_resolve(data_path))]


def _estimate_spacing(cloud: PointCloud, frames: Sequence[FrameRecord]) -> FloatArray:
    """Points are about one pixel apart in their source view, so spacing grows with distance from the nearest camera."""
    camera_centers = np.array([frame.transform_matrix for frame in frames], np.float32)[:, :3, 3]
    # |p - c|^2 = |c|^2 - 2 p.c + |p|^2, and the last term is the same for every camera.
    min_camera_term = np.full(len(cloud), np.inf, np.float32)
    for center in camera_centers[sample_evenly(np.arange(len(camera_centers)), _SAMPLED_CAMERA_COUNT)]:
        np.minimum(min_camera_term, center @ center - cloud.positions @ (2 * center), out=min_camera_term)
    distances = np.sqrt(np.maximum(min_camera_term + dot(cloud.positions, cloud.positions), 0))
    radius_ratio = _SPARSE_RADIUS_RATIO if len(cloud) < _MIN_DENSE_POINT_COUNT else _DENSE_RADIUS_RATIO
    radius_px = max(radius_ratio * max(frames[0].w, frames[0].h), _MIN_RADIUS_PX)
    return distances * np.float32(radius_px / frames[0].fl_x)
