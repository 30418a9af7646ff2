"""The part of a reconstruction that one adjustment reads and writes."""

import numpy as np

from ..common.arrays import BoolArray, compact_indices, gather_rows, norm, sum_rows_by_group
from ..reconstruction.constraints import CameraConstraints
from ..reconstruction.reconstruction import Reconstruction
from .layout import Layout
from .parameters import (
    IMAGE_BLOCK_SIZE,
    LENS_FOCAL,
    LENS_READOUT,
    PRINCIPAL_POINT_DRIFT,
    ROTATION,
    TRANSLATION,
    ZOOM,
    FreeParameters,
    LensParameter,
    ParameterValues,
    apply_camera_step,
    apply_point_step,
    compute_point_bases,
    get_lens_parameter_names,
)
from .schur import Step


class ParameterBlocks:
    """The free images and their inliers. With free points, also every other inlier of those tracks, and its image.

    `image_ids`, `camera_ids` and `track_ids` map the problem's image, lens and point indices to stable IDs.
    """

    def __init__(self, reconstruction: Reconstruction, free: FreeParameters, constraints: CameraConstraints) -> None:
        self.reconstruction = reconstruction
        self._constraints = constraints
        observations = reconstruction.observations
        rows = reconstruction.get_inlier_rows(free.image_ids)
        rows = rows[reconstruction.tracks.constrains_cameras[observations.track_id[rows]]]
        if free.points:
            rows = observations.get_track_rows(compact_indices(observations.track_id[rows])[0])
        self.rows = np.sort(rows[reconstruction.is_inlier[rows]])

        self.image_ids, image_indices = compact_indices(
            np.concatenate([observations.image_id[self.rows], free.image_ids])
        )
        image_indices = image_indices[: len(self.rows)]
        self.track_ids, point_indices = compact_indices(observations.track_id[self.rows])
        self.camera_ids, self.first_image_of_lens, lens_indices = np.unique(
            reconstruction.camera_ids[self.image_ids], return_index=True, return_inverse=True
        )
        cameras = reconstruction.cameras[self.image_ids]
        self.lens_parameter_names = get_lens_parameter_names(cameras.intrinsics.model)
        self.layout = Layout(image_indices, point_indices, lens_indices, *self.compute_free_masks(free), free.points)

        # Each point is anchored at the mean centre of its cameras, and scaled so that w is its inverse distance.
        point_count = len(self.track_ids)
        anchors = sum_rows_by_group(point_indices, gather_rows(cameras.center, image_indices), point_count)
        anchors /= np.bincount(point_indices, minlength=point_count)[:, None]
        points = reconstruction.points[self.track_ids]
        points = points / np.maximum(norm(points[:, :3] - points[:, 3:] * anchors), 1e-12)[:, None]
        self.point_bases = compute_point_bases(points, anchors)
        self.initial_values = ParameterValues(cameras, reconstruction.image_readouts[self.image_ids], points)

    def compute_free_masks(self, free: FreeParameters) -> tuple[BoolArray, BoolArray]:
        """Which parameters of each image block and of each lens block `free` selects."""
        is_free_image = np.isin(self.image_ids, free.image_ids)
        shot_ids = self.reconstruction.images.shot_id[self.image_ids[is_free_image]]
        motions = np.array(self.reconstruction.shot_motions)[shot_ids, None]
        image_mask = np.zeros((len(self.image_ids), IMAGE_BLOCK_SIZE), bool)
        image_mask[is_free_image, ROTATION] = motions != "locked"
        image_mask[is_free_image, TRANSLATION] = motions == "free"
        image_mask[is_free_image, ZOOM] = free.zoom
        image_mask[is_free_image, PRINCIPAL_POINT_DRIFT] = free.principal_point_drift
        lens_mask = np.tile([name in free.lens for name in self.lens_parameter_names], (len(self.camera_ids), 1))
        lens_mask[:, LENS_FOCAL] &= not self._constraints.is_focal_locked
        if LensParameter.FOCAL in free.lens:
            # Gauge: a lens's focal length is that of its first image, and the other images zoom relative to it.
            image_mask[self.first_image_of_lens, ZOOM] = False
        return image_mask, lens_mask

    def apply_step(self, values: ParameterValues, step: Step) -> ParameterValues:
        lens_steps = step.lenses[self.layout.lens_indices]
        return ParameterValues(
            apply_camera_step(values.cameras, step.images, lens_steps),
            values.image_readouts + lens_steps[:, LENS_READOUT],
            apply_point_step(values.points, self.point_bases, step.points),
        )

    def write_to_reconstruction(self, values: ParameterValues) -> None:
        reconstruction = self.reconstruction
        if self.layout.is_lens_parameter_free.any():
            # Images outside the problem share these lenses.
            intrinsics, image_readouts = reconstruction.cameras.intrinsics, reconstruction.image_readouts.copy()
            for camera_id, image_index in zip(self.camera_ids, self.first_image_of_lens, strict=True):
                has_lens = reconstruction.camera_ids == camera_id
                old, new = self.initial_values.cameras.intrinsics[image_index], values.cameras.intrinsics[image_index]
                intrinsics.focal_px[has_lens] *= new.focal_px / old.focal_px
                intrinsics.principal_point_px[has_lens] += new.principal_point_px - old.principal_point_px
                intrinsics.distortion[has_lens] = new.distortion
                image_readouts[has_lens] = values.image_readouts[image_index]
            reconstruction.set_readouts(image_readouts)
        reconstruction.cameras[self.image_ids] = values.cameras
        reconstruction.points[self.track_ids] = values.points
