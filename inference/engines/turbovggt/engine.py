"""The turbovggt engine: converts VGGT's prediction to an EngineEstimate in plate pixels."""

import logging
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ...common.arrays import ByteArray, FloatArray, IntArray
from ...common.errors import SetSolveError
from ...common.parallel import map_in_threads
from ...common.progress import ProgressCallback, scale_progress
from ...geometry.cameras import Cameras
from ...geometry.field_of_view import FIELD_OF_VIEW_BOUNDS_RAD
from ...geometry.intrinsics import Intrinsics
from ...geometry.point_cloud import PointCloud
from ...media.shot import Shot
from ...mvs.raw_cloud import build_raw_cloud
from ...networks.vggt.prediction import MultiViewNetwork
from ...reconstruction.estimate import DepthMap, EngineEstimate
from ..letterbox import Letterbox
from ..live_preview import LivePreview
from .preprocessing import compute_letterboxes, compute_plate_focal_px, preprocess_image

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TurboVggtEngine:
    """Processes all frames in one pass, so it publishes no previews and cannot stop early."""

    network: MultiViewNetwork
    title: str = "TurboVGGT"
    uses_focal_prior: bool = False

    def estimate_cameras(
        self, shot: Shot, image_ids: IntArray, report_progress: ProgressCallback, live_preview: LivePreview
    ) -> EngineEstimate:
        letterboxes = compute_letterboxes(shot.frame_sizes[image_ids], shot.pixel_aspect, self.network.image_size)
        logger.info("Running VGGT on %d images of %dx%d px", len(image_ids), *letterboxes[0].canvas_size)
        prediction = self.network.predict_geometry(
            load_network_inputs(shot, image_ids, letterboxes), scale_progress(report_progress, 0.02, 1)
        )
        depth_maps = [
            DepthMap(letterbox.crop_padding(depth), (1 - 1 / letterbox.crop_padding(confidence)).astype(np.float16))
            for letterbox, depth, confidence in zip(letterboxes, prediction.depth, prediction.confidence, strict=True)
        ]
        cameras = decode_cameras(prediction.pose_encoding, letterboxes)
        note = f"It used the adapter {prediction.adapter_name}." if prediction.adapter_name else ""
        return EngineEstimate("turbovggt", image_ids, cameras, depth_maps=depth_maps, note=note)

    def reconstruct_raw(
        self, shot: Shot, with_cloud: bool, report_progress: ProgressCallback, live_preview: LivePreview
    ) -> tuple[EngineEstimate, PointCloud]:
        image_ids = np.arange(len(shot))
        estimate = self.estimate_cameras(shot, image_ids, scale_progress(report_progress, 0, 0.95), live_preview)
        if not with_cloud:
            return estimate, PointCloud.concatenate([])
        return estimate, build_raw_cloud(shot, estimate, scale_progress(report_progress, 0.95, 1))


def load_network_inputs(shot: Shot, image_ids: IntArray, letterboxes: list[Letterbox]) -> ByteArray:
    """(images, height, width, 3). `letterboxes` has one element for each of `image_ids`."""
    width, height = letterboxes[0].canvas_size
    images = np.empty((len(image_ids), height, width, 3), np.uint8)
    letterboxes_and_plates = zip(letterboxes, shot.read_images(image_ids), strict=True)
    for index, image in enumerate(map_in_threads(lambda pair: preprocess_image(*pair), letterboxes_and_plates)):
        images[index] = image
    return images


def decode_cameras(pose_encoding: FloatArray, letterboxes: list[Letterbox]) -> Cameras:
    """`pose_encoding` is (images, 9): camera_from_world's translation and xyzw quaternion, then fov_y and fov_x."""
    translations, quaternions, fields_of_view_rad = np.split(pose_encoding.astype(float), [3, 7], axis=1)
    if not quaternions.any(axis=1).all():
        raise SetSolveError("The network predicted a zero quaternion as a camera rotation. Download its weights again.")
    world_from_camera = Rotation.from_quat(quaternions).as_matrix().swapaxes(1, 2)
    centers = -np.einsum("nij,nj->ni", world_from_camera, translations)
    # The network clamps its field of view at 0, which would be an infinite focal length.
    angles_rad = np.clip(fields_of_view_rad[:, ::-1], *FIELD_OF_VIEW_BOUNDS_RAD)
    focals_px = [compute_plate_focal_px(box, angles) for box, angles in zip(letterboxes, angles_rad, strict=True)]
    plate_sizes = np.array([letterbox.plate_size for letterbox in letterboxes])
    return Cameras(world_from_camera, centers, Intrinsics.create_centered(plate_sizes, np.array(focals_px)))
