"""The plate's lens distortion: as a clip's settings, and as a compositor node group that applies it to a render.

Blender's Movie Distortion node supports neither overscan nor an animated lens, so the group computes an ST-map
from a polynomial fit of the inverse radial distortion, and applies it with Map UV.
"""

from collections.abc import Callable

import bpy
import numpy as np

from ...inference.common.arrays import FloatArray, IntArray, dot
from ...inference.geometry.camera_models.brown import BrownCameraModel
from ...inference.geometry.camera_models.fisheye import FisheyeCameraModel
from ...inference.geometry.intrinsics import Intrinsics
from .compositor import USES_NODE_GROUP
from .keyframes import set_keyframes
from .nodes import NodeTreeBuilder

_POLYNOMIAL_DEGREE = 8
_FIT_SAMPLE_COUNT = 200
_UNIT_CORNERS = np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]])


def create_distortion_group(
    name: str, intrinsics: Intrinsics, scene_frames: IntArray, overscan_factor: float
) -> bpy.types.NodeTree:
    """The group's input is a render with `overscan_factor` overscan. `intrinsics` has one row per scene frame."""
    tree = bpy.data.node_groups.new(name, "CompositorNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Image", in_out=direction, socket_type="NodeSocketColor")
    builder = NodeTreeBuilder(tree)

    def add_animated_vector(values: FloatArray) -> bpy.types.NodeSocket:
        vector = builder.add_node("ShaderNodeCombineXYZ", dict(enumerate(values[0].tolist())))[0]
        for socket, component in zip(vector.node.inputs, values.T, strict=False):
            if np.ptp(component) > 1e-9:
                set_keyframes(tree, socket.path_from_id("default_value"), scene_frames, component)
        return vector

    render = builder.add_node("NodeGroupInput")[0]
    principal_point_uv = add_animated_vector(intrinsics.principal_point_px / intrinsics.size * [1, -1] + [0, 1])
    distorted_uv = builder.add_node("CompositorNodeImageCoordinates", {0: render})["Normalized"]
    offset_uv = builder.add_vector_math("SUBTRACT", distorted_uv, principal_point_uv)
    distorted = builder.add_vector_math(
        "MULTIPLY", offset_uv, add_animated_vector(intrinsics.size / intrinsics.focal_px)
    )
    undistorted = _add_undistortion(builder, distorted, intrinsics, add_animated_vector)
    uv_from_normalized = add_animated_vector(intrinsics.focal_px / intrinsics.size)
    undistorted_uv = builder.add_vector_math("MULTIPLY_ADD", undistorted, uv_from_normalized, principal_point_uv)
    uv_scale = 1 / overscan_factor
    margin = (1 - uv_scale) / 2
    render_uv = builder.add_vector_math("MULTIPLY_ADD", undistorted_uv, (uv_scale, uv_scale, 0), (margin, margin, 1))
    extension: dict[str | int, str] = {"Extension X": "Extend", "Extension Y": "Extend"} if USES_NODE_GROUP else {}
    distorted_render = builder.add_node("CompositorNodeMapUV", {0: render, 1: render_uv, **extension})[0]
    builder.add_node("NodeGroupOutput", {0: distorted_render})
    return tree


def set_clip_distortion(lens: bpy.types.MovieTrackingCamera, intrinsics: Intrinsics) -> None:
    """For one camera. Blender has no fisheye model, but its Nuke model approximates one closely."""
    if isinstance(intrinsics.model, FisheyeCameraModel):
        lens.distortion_model = "NUKE"
        lens.nuke_k1, lens.nuke_k2 = _fit_nuke_model(intrinsics)
    elif isinstance(intrinsics.model, BrownCameraModel):
        lens.distortion_model = "BROWN"
        lens.brown_k1, lens.brown_k2, lens.brown_k3 = intrinsics.distortion[:3]
        lens.brown_k4 = 0
        lens.brown_p1, lens.brown_p2 = _get_tangential_vector(intrinsics)
    else:
        lens.distortion_model = "POLYNOMIAL"
        lens.k1, lens.k2, lens.k3 = intrinsics.distortion


def _add_undistortion(
    builder: NodeTreeBuilder,
    distorted: bpy.types.NodeSocket,
    intrinsics: Intrinsics,
    add_animated_vector: Callable[[FloatArray], bpy.types.NodeSocket],
) -> bpy.types.NodeSocket:
    """From distorted to undistorted normalised coordinates, with y up. `intrinsics` has one row per frame."""

    def add_scalar(values: FloatArray) -> bpy.types.NodeSocket | float:
        if not np.ptp(values):
            return float(values[0])
        return builder.add_vector_math("DOT_PRODUCT", add_animated_vector(values[:, None]), (1, 0, 0))

    # The distortion varies only where the shot switches lenses.
    _, lens_indices = np.unique(intrinsics.distortion, axis=0, return_inverse=True)
    lens_indices = lens_indices.ravel()
    lenses = [
        _select_widest_view(intrinsics[np.flatnonzero(lens_indices == index)]) for index in np.unique(lens_indices)
    ]
    polynomials = [_fit_inverse_radial_gain(lens) for lens in lenses]
    max_radius_squared = add_scalar(np.array([polynomial.domain[1] for polynomial in polynomials])[lens_indices])
    coefficients = [add_scalar(row[lens_indices]) for row in np.transpose([each.coef for each in polynomials])]

    def invert_radial_distortion(point: bpy.types.NodeSocket) -> bpy.types.NodeSocket:
        radius_squared = builder.add_vector_math("DOT_PRODUCT", point, point)
        fraction = builder.add_math("MINIMUM", builder.add_math("DIVIDE", radius_squared, max_radius_squared), 1.0)
        # Horner's method on an argument mapped to [-1, 1], which keeps the coefficients small enough for float32.
        argument = builder.add_math("MULTIPLY_ADD", fraction, 2.0, -1.0)
        scale = coefficients[-1]
        for coefficient in coefficients[-2::-1]:
            scale = builder.add_math("MULTIPLY_ADD", scale, argument, coefficient)
        return builder.add_vector_math("MULTIPLY", point, scale)

    undistorted = invert_radial_distortion(distorted)
    if isinstance(intrinsics.model, BrownCameraModel):
        # The tangential offset is p r^2 + 2 (p . x) x. One fixed-point iteration leaves an error of the order of p^2.
        negated = add_animated_vector(-_get_tangential_vector(intrinsics))
        radius_squared = builder.add_vector_math("DOT_PRODUCT", undistorted, undistorted)
        projection = builder.add_math("MULTIPLY", builder.add_vector_math("DOT_PRODUCT", undistorted, negated), 2.0)
        corrected = builder.add_vector_math("MULTIPLY_ADD", radius_squared, negated, distorted)
        corrected = builder.add_vector_math("MULTIPLY_ADD", projection, undistorted, corrected)
        undistorted = invert_radial_distortion(corrected)
    return undistorted


def _get_tangential_vector(intrinsics: Intrinsics) -> FloatArray:
    """(..., 2) OpenCV's p2 and -p1, which is the tangential term with y up."""
    return intrinsics.distortion[..., [4, 3]] * [1, -1]


def _fit_inverse_radial_gain(intrinsics: Intrinsics) -> "np.polynomial.Polynomial":
    """r_undistorted / r_distorted as a polynomial in r_distorted^2. Its domain ends at one camera's image corner."""
    distorted_radii, undistorted_radii = _sample_radial_distortion(intrinsics)
    return np.polynomial.Polynomial.fit(
        distorted_radii**2,
        undistorted_radii / distorted_radii,
        _POLYNOMIAL_DEGREE,
        domain=[0, distorted_radii[-1] ** 2],
    )


def _select_widest_view(intrinsics: Intrinsics) -> Intrinsics:
    corners = (_UNIT_CORNERS[:, None] * intrinsics.size - intrinsics.principal_point_px) / intrinsics.focal_px
    return intrinsics[int(dot(corners, corners).max(axis=0).argmax())]


def _sample_radial_distortion(intrinsics: Intrinsics) -> tuple[FloatArray, FloatArray]:
    """The distorted and the undistorted normalised radii, at equal angles up to one camera's image corner."""
    max_angle_rad = np.arctan(np.sqrt(intrinsics.max_valid_radius_squared))
    radii = np.tan(np.linspace(0, max_angle_rad, _FIT_SAMPLE_COUNT)[1:])
    # The tangential terms cancel between opposite points.
    right, left = (intrinsics.model.project(intrinsics.distortion, x, 0 * x)[0] for x in (radii, -radii))
    return (right - left) / 2, radii


def _fit_nuke_model(intrinsics: Intrinsics) -> FloatArray:
    """k1 and k2 of r_undistorted = r / (1 + k1 r^2 + k2 r^4), where r is in halves of the image's long side."""
    distorted_radii, undistorted_radii = _sample_radial_distortion(intrinsics)
    radii = distorted_radii * 2 * intrinsics.focal_px[0] / intrinsics.size.max()
    return np.linalg.lstsq(radii[:, None] ** [2, 4], distorted_radii / undistorted_radii - 1, rcond=None)[0]
