"""The online3r engine: runs the SLAM system on a shot, and converts its map to an EngineEstimate in plate pixels."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np
import torch

from ...common.arrays import ByteArray, FloatArray, IntArray
from ...common.parallel import map_in_threads
from ...common.progress import ProgressCallback, iterate_with_progress
from ...formats.preview import Preview
from ...geometry.cameras import Cameras
from ...geometry.intrinsics import Intrinsics
from ...geometry.point_cloud import DEFAULT_MAX_POINT_COUNT, PointCloud
from ...media.shot import Shot
from ...networks.mast3r.prediction import PairNetwork
from ...reconstruction.estimate import DepthMap, EngineEstimate
from ...slam import sim3
from ...slam.focal_length import estimate_focal_length
from ...slam.keyframes import Keyframe
from ...slam.options import SlamOptions
from ...slam.pair_matcher import Pointmap
from ...slam.residual_models import PixelResidualModel, RayResidualModel, ResidualModel
from ...slam.system import SlamSystem
from ..live_preview import LivePreview
from .keyframe_cloud import PreviewBuilder, build_keyframe_cloud
from .preprocessing import compute_letterboxes, preprocess_image

logger = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")
_MAX_FLOAT16_DEPTH = 60_000.0


class PairNetworkRunner(Protocol):
    @property
    def image_size(self) -> int:
        """The long side of the network's input, in pixels."""

    def run(self, task: Callable[[PairNetwork], ResultT], /) -> ResultT:
        """Calls `task` with a network whose prompts are in their initial state."""


@dataclass(frozen=True)
class Online3rEngine:
    runner: PairNetworkRunner
    options: SlamOptions = SlamOptions()
    title: str = "Online3R"
    uses_focal_prior: bool = True

    def estimate_cameras(
        self, shot: Shot, image_ids: IntArray, report_progress: ProgressCallback, live_preview: LivePreview
    ) -> EngineEstimate:
        def run_slam(network: PairNetwork) -> EngineEstimate:
            session = _SlamSession(network, shot, self.runner.image_size, self.options)
            session.track_frames(image_ids.tolist(), report_progress, live_preview, store_depth=True)
            return replace(session.build_estimate(), depth_maps=session.pop_depth_maps())

        return self.runner.run(run_slam)

    def reconstruct_raw(
        self, shot: Shot, with_cloud: bool, report_progress: ProgressCallback, live_preview: LivePreview
    ) -> tuple[EngineEstimate, PointCloud]:
        def run_slam(network: PairNetwork) -> tuple[EngineEstimate, PointCloud]:
            session = _SlamSession(network, shot, self.runner.image_size, self.options)
            session.track_frames(list(range(len(shot))), report_progress, live_preview, store_depth=False)
            return session.build_estimate(), session.build_cloud() if with_cloud else PointCloud.concatenate([])

        return self.runner.run(run_slam)


class _SlamSession:
    """One run of the SLAM system on a shot, with the conversions between plate pixels and network pixels."""

    def __init__(self, network: PairNetwork, shot: Shot, long_side_px: int, options: SlamOptions) -> None:
        self._shot = shot
        self._options = options
        self._letterboxes = compute_letterboxes(shot.frame_sizes, shot.pixel_aspect, long_side_px)
        # (frames, 2): plate pixels per network pixel, in x and y.
        self._plate_scales = np.array([box.plate_size / box.content_size for box in self._letterboxes])
        focal_priors_px = np.array([frame.focal_prior_px or 0 for frame in shot.frames]) / self._plate_scales[:, 0]
        # In network pixels; 0 unless all frames have the same prior.
        self._known_focal_px = float(focal_priors_px[0]) if np.allclose(focal_priors_px, focal_priors_px[0]) else 0.0
        width, height = self._letterboxes[0].canvas_size.tolist()
        residual_model: ResidualModel
        if self._known_focal_px:
            logger.info(
                "Calibrated SLAM at %dx%d px, with a focal length of %.1f px", width, height, self._known_focal_px
            )
            residual_model = PixelResidualModel(self._known_focal_px, height, width, network.device, options)
        else:
            logger.info("Uncalibrated SLAM at %dx%d px: the frames have no common focal length prior", width, height)
            residual_model = RayResidualModel(network.device, options)
        self._slam = SlamSystem(network, residual_model, (height, width), options)
        self._preview_builder = PreviewBuilder(self._letterboxes[0], options)
        self._unscaled_depth_maps: dict[int, DepthMap] = {}
        self._last_image_before_stop: int | None = None

    def track_frames(
        self, image_ids: list[int], report_progress: ProgressCallback, live_preview: LivePreview, store_depth: bool
    ) -> None:
        plates = zip(image_ids, self._shot.read_images(image_ids), strict=True)
        network_inputs = zip(image_ids, map_in_threads(self._preprocess_plate, plates), strict=True)
        for image_id, image in iterate_with_progress(network_inputs, len(image_ids), report_progress):
            pointmap = self._slam.add_frame(image_id, image)
            if pointmap and store_depth:
                self._store_depth_map(image_id, pointmap)
            live_preview.publish_if_due(self._build_preview)
            if live_preview.is_stop_requested and image_ids[0] < image_id < image_ids[-1]:
                logger.info("Stop requested: SLAM ends after image %d of %d", image_id, image_ids[-1])
                self._last_image_before_stop = image_id
                break
        self._slam.finalize()
        logger.info(
            "SLAM tracked %d of %d images, with %d keyframes and %d loop closures or relocalisations",
            len(self._slam.tracked_frames),
            len(image_ids),
            len(self._slam.keyframes),
            len(self._slam.loop_closures),
        )
        live_preview.publish_if_due(self._build_preview, force=True)

    def build_estimate(self) -> EngineEstimate:
        image_ids = self._get_tracked_image_ids()
        keyframe_image_ids = [keyframe.image_id for keyframe in self._slam.keyframes]
        keyframe_focals_px = [self._compute_focal_px(keyframe) for keyframe in self._slam.keyframes]
        return EngineEstimate(
            "online3r",
            image_ids,
            self._build_cameras(np.interp(image_ids, keyframe_image_ids, keyframe_focals_px)),
            has_drift=True,
            loop_pairs=self._slam.loop_closures,
            last_image_before_stop=self._last_image_before_stop,
        )

    def pop_depth_maps(self) -> list[DepthMap]:
        """One for each tracked frame, in world units. A keyframe's comes from its fused pointmap."""
        for keyframe in self._slam.keyframes:
            fused_pointmap = Pointmap(torch.from_numpy(keyframe.points), torch.from_numpy(keyframe.confidence))
            self._store_depth_map(keyframe.image_id, fused_pointmap)
        scales = sim3.get_scale(self._slam.compute_world_poses()).astype(np.float32)
        depth_maps = []
        for frame, scale in zip(self._slam.tracked_frames, scales, strict=True):
            unscaled = self._unscaled_depth_maps.pop(frame.image_id)
            depth_maps.append(DepthMap(unscaled.depth * scale, unscaled.confidence))
        return depth_maps

    def build_cloud(self) -> PointCloud:
        return build_keyframe_cloud(self._slam.keyframes, self._letterboxes[0], DEFAULT_MAX_POINT_COUNT, self._options)

    def _preprocess_plate(self, image_id_and_plate: tuple[int, ByteArray]) -> ByteArray:
        image_id, plate = image_id_and_plate
        return preprocess_image(self._letterboxes[image_id], plate)

    def _store_depth_map(self, image_id: int, pointmap: Pointmap) -> None:
        channels = torch.stack([pointmap.points[..., 2].clamp(0, _MAX_FLOAT16_DEPTH), 1 - 1 / pointmap.confidence])
        depth, confidence = map(self._letterboxes[image_id].crop_padding, channels.to("cpu", torch.float16).numpy())
        self._unscaled_depth_maps[image_id] = DepthMap(depth, confidence)

    def _get_tracked_image_ids(self) -> IntArray:
        return np.array([frame.image_id for frame in self._slam.tracked_frames])

    def _compute_focal_px(self, keyframe: Keyframe) -> float:
        return self._known_focal_px or estimate_focal_length(keyframe, self._options)

    def _build_cameras(self, focals_px: FloatArray) -> Cameras:
        """`focals_px` has one value for each tracked frame, in network pixels."""
        image_ids = self._get_tracked_image_ids()
        world_from_camera = self._slam.compute_world_poses()
        plate_sizes = np.array([self._letterboxes[image_id].plate_size for image_id in image_ids])
        intrinsics = Intrinsics.create_centered(plate_sizes, self._plate_scales[image_ids] * focals_px[:, None])
        return Cameras(sim3.get_rotation(world_from_camera), world_from_camera[:, :3, 3], intrinsics)

    def _build_preview(self) -> Preview:
        keyframes, frames = self._slam.keyframes, self._slam.tracked_frames
        cameras = self._build_cameras(np.full(len(frames), self._compute_focal_px(keyframes[-1])))
        frame_count = frames[-1].image_id - frames[0].image_id + 1
        return self._preview_builder.build_preview(keyframes, cameras, frame_count)
