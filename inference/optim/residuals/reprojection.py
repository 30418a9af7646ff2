"""The reprojection error, under a Cauchy loss."""

import numpy as np

from ...common.arrays import FloatArray, IntArray, dot, gather_rows
from ...geometry.cameras import Cameras
from ...geometry.intrinsics import clamp_depth
from ..parameter_blocks import ParameterBlocks
from ..parameters import TRANSLATION, ZOOM, LensParameter, ParameterValues, get_lens_parameter_names
from ..schur import NormalEquations
from .base import Evaluation, ResidualBlock

# The zoom and the principal point drift of an image block have the derivatives of these lens parameters.
_PER_IMAGE_INTRINSICS = (LensParameter.FOCAL, LensParameter.CX, LensParameter.CY)


class ReprojectionBlock(ResidualBlock):
    """Each observation costs weight * log(1 + (error / scale)^2).

    The scale is `loss_scale_px`, or the track's own sigma if that is larger.
    """

    def __init__(self, blocks: ParameterBlocks, loss_scale_px: float) -> None:
        reconstruction, rows = blocks.reconstruction, blocks.rows
        self._layout = blocks.layout
        self._initial_readouts = blocks.initial_values.image_readouts
        self._pixels = np.asfortranarray(np.take(reconstruction.observations.pixel, rows, axis=0), float)
        track_ids, tracks = reconstruction.observations.track_id[rows], reconstruction.tracks
        self._weights = reconstruction.track_weights[track_ids] * tracks.vote_counts[track_ids]
        self._scales_px = np.maximum(tracks.sigma_px[track_ids], loss_scale_px, dtype=float)
        displacements_px = reconstruction.shutter_displacement_px
        self._shutter_displacements_px = (
            np.zeros_like(self._pixels) if displacements_px is None else np.asfortranarray(displacements_px[rows])
        )
        self._point_bases = gather_rows(blocks.point_bases[:, :, :3], self._layout.point_indices)

    def evaluate(self, values: ParameterValues) -> Evaluation:
        layout, pixels = self._layout, self._pixels
        if (readout_changes := values.image_readouts - self._initial_readouts).any():
            pixels = pixels - readout_changes[layout.image_indices, None] * self._shutter_displacements_px
        cameras = values.cameras[layout.image_indices]
        points = gather_rows(values.points, layout.point_indices)
        residuals = (cameras.project(points) - pixels) / self._scales_px[:, None]
        squared_norms = dot(residuals, residuals)

        def add_linearization(equations: NormalEquations) -> None:
            # Iteratively reweighted least squares.
            sqrt_weights = np.sqrt(self._weights / (1 + squared_norms))
            camera_jacobian, point_jacobian = compute_reprojection_jacobians(
                cameras,
                points,
                self._point_bases,
                self._shutter_displacements_px,
                sqrt_weights / self._scales_px,
                layout.active_parameters,
            )
            weighted_residuals = residuals.T * sqrt_weights
            if (is_at_infinity := values.points[:, 3] <= 0).any():
                # Active set: the inverse distance is constant while its gradient points beyond the bound.
                gradients = dot(point_jacobian[2].T, weighted_residuals.T)
                is_blocked = is_at_infinity & (np.bincount(layout.point_indices, gradients, layout.point_count) > 0)
                point_jacobian[2] *= ~is_blocked[layout.point_indices]
            equations.set_observations(camera_jacobian, point_jacobian, weighted_residuals)

        return Evaluation(float(self._weights @ np.log1p(squared_norms)), add_linearization)


def compute_reprojection_jacobians(
    cameras: Cameras,
    points: FloatArray,
    point_bases: FloatArray,
    shutter_displacements_px: FloatArray,
    row_scales: FloatArray,
    active_parameters: IntArray,
) -> tuple[FloatArray, FloatArray]:
    """By the `active_parameters` of the image block followed by the lens block (K, 2, N), and by the point (3, 2, N).

    All other arguments have one row per observation. `point_bases` (N, 3, 3) lacks the w column, and `row_scales`
    multiplies the derivatives.
    """
    intrinsics, model = cameras.intrinsics, cameras.intrinsics.model
    camera_points = cameras.transform_to_camera(points)
    z = clamp_depth(camera_points)
    x, y = camera_points[:, 0] / z, camera_points[:, 1] / z
    focal = intrinsics.focal_px.T * row_scales
    # The derivatives of the pixel by the normalised coordinates, each (2, N).
    by_x, by_y = focal * model.compute_projection_jacobian(intrinsics.distortion, x, y)
    by_camera_point = np.array([by_x, by_y, -(by_x * x + by_y * y)]) / z
    by_world_point = np.einsum("jin,jrn->irn", cameras.rotation.T, by_camera_point)
    intrinsic_names = (*_PER_IMAGE_INTRINSICS, *get_lens_parameter_names(model))

    def compute_pose_derivative(parameter_index: int) -> FloatArray:
        match parameter_index:
            case 0:
                return by_x * (x * y) + by_y * (1 + y * y)
            case 1:
                return by_x * (-1 - x * x) - by_y * (x * y)
            case 2:
                return by_x * y - by_y * x
        return -points[:, 3] * by_world_point[parameter_index - TRANSLATION.start]

    def compute_intrinsic_derivative(name: str) -> FloatArray:
        match name:
            case LensParameter.FOCAL:
                return focal * model.project(intrinsics.distortion, x, y)
            case LensParameter.ASPECT:
                return compute_intrinsic_derivative(LensParameter.FOCAL) * np.array([[0], [1]])
            case LensParameter.CX | LensParameter.CY:
                direction = np.eye(2)[int(name == LensParameter.CY), :, None]
                return direction * (np.maximum(*intrinsics.size.T) * row_scales)
            case LensParameter.READOUT:
                return shutter_displacements_px.T * row_scales
        return focal * model.compute_parameter_jacobian(intrinsics.distortion, x, y, name)

    camera_jacobian = np.empty((len(active_parameters), *by_x.shape))
    for derivative, index in zip(camera_jacobian, active_parameters.tolist(), strict=True):
        is_pose = index < ZOOM
        derivative[:] = (
            compute_pose_derivative(index) if is_pose else compute_intrinsic_derivative(intrinsic_names[index - ZOOM])
        )
    point_jacobian = np.einsum("irn,ikn->krn", by_world_point, point_bases.T)
    point_jacobian[2] -= np.einsum("irn,in->rn", by_world_point, cameras.center.T)
    return camera_jacobian, point_jacobian
