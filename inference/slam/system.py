"""The SLAM loop: tracking and pointmap fusion for each frame; loop closure and prompt tuning for each keyframe."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional

from ..common.arrays import ByteArray, FloatArray, norm
from ..networks.mast3r.prediction import ImageEncoding, PairNetwork, TrainingSample
from . import retrieval, sim3
from .alignment import Correspondences, Sim3Aligner
from .keyframes import FusedPointmap, Keyframe
from .options import SlamOptions
from .pair_matcher import MatchedPair, PairMatcher, Pointmap
from .pose_graph import Edge, PoseGraph
from .residual_models import ResidualModel

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrackedFrame:
    """The pose is relative to a keyframe, so that it follows every later pose-graph correction."""

    image_id: int
    keyframe_index: int
    keyframe_from_camera: FloatArray  # (4, 4) Sim(3)


@dataclass(frozen=True)
class _EncodedFrame:
    image_id: int
    image: ByteArray
    encoding: ImageEncoding


@dataclass
class _ReferenceKeyframe:
    """The device-side state of the keyframe that frames are tracked against."""

    index: int
    encoding: ImageEncoding
    fused_pointmap: FusedPointmap
    last_tracked: tuple[_EncodedFrame, MatchedPair] | None = None


@dataclass(frozen=True)
class _LoopCandidate:
    """A frame and an earlier keyframe, matched in both directions. The frame is the source of `forward`."""

    keyframe_index: int
    forward: MatchedPair
    backward: MatchedPair


class SlamSystem:
    _reference: _ReferenceKeyframe

    def __init__(
        self,
        network: PairNetwork,
        residual_model: ResidualModel,
        image_shape: tuple[int, int],
        options: SlamOptions = SlamOptions(),
    ) -> None:
        """`image_shape` is (height, width)."""
        self.keyframes: list[Keyframe] = []
        self.tracked_frames: list[TrackedFrame] = []
        self.loop_closures: list[tuple[int, int]] = []
        """The earlier and the later image ID of each loop closure and relocalisation."""
        self._network = network
        self._residual_model = residual_model
        self._options = options
        self._matcher = PairMatcher(network, residual_model, image_shape, options)
        self._aligner = Sim3Aligner(residual_model, options)
        self._graph = PoseGraph(
            self.keyframes, self._matcher.host_sample_indices, self._aligner, network.device, options
        )
        self._rng = np.random.default_rng(0)
        self._first_keyframe: Keyframe | None = None
        self._is_lost = False

    def add_frame(self, image_id: int, image: ByteArray) -> Pointmap | None:
        """Returns the frame's unfused pointmap in its camera coordinates, or None if tracking is lost."""
        frame = self._encode_frame(image_id, image)
        if not self.keyframes:
            return self._initialize_map(frame, self._matcher.match_pair(frame.encoding, frame.encoding).source_pointmap)
        if not self._is_lost:
            last_tracked = self._reference.last_tracked
            initial_indices = last_tracked[1].source_pixel_indices if last_tracked else None
            pair = self._matcher.match_pair(frame.encoding, self._reference.encoding, initial_indices)
            if self._track_frame(frame, pair):
                return pair.source_pointmap
            if len(self.tracked_frames) == 1:
                # The first frame may be a slate or black, and must not remain the only reference for the shot.
                logger.debug("No image was tracked yet: reinitialising the map at image %d", image_id)
                return self._initialize_map(frame, pair.source_pointmap)
            logger.info(
                "Tracking lost at image %d: match ratio %.3f (min %.3f)",
                image_id,
                pair.match_ratio,
                self._options.min_tracking_match_ratio,
            )
            if last_tracked:
                # The last tracked frame is the best relocalisation candidate for the frames after the gap.
                self._insert_keyframe(*last_tracked)
                frame = self._encode_frame(image_id, image)  # The insertion may have updated the prompts.
            self._is_lost = True
        return self._relocalize_frame(frame)

    def finalize(self) -> None:
        """Optimises the whole pose graph. If no frame was tracked, the result is the shot's first frame alone."""
        if self._first_keyframe and len(self.tracked_frames) == 1:
            logger.info("No image was tracked: keeping only image %d", self._first_keyframe.image_id)
            self.keyframes[:] = [self._first_keyframe]
            self.tracked_frames[:] = [TrackedFrame(self._first_keyframe.image_id, 0, np.eye(4))]
        else:
            self._store_fused_pointmap()
            self._graph.optimize_poses_in_place(first_free_index=1)

    def compute_world_poses(self) -> FloatArray:
        """(tracked frames, 4, 4): world_from_camera."""
        frames = self.tracked_frames
        world_from_keyframe = np.array([self.keyframes[frame.keyframe_index].world_from_camera for frame in frames])
        return world_from_keyframe @ np.array([frame.keyframe_from_camera for frame in frames])

    def _encode_frame(self, image_id: int, image: ByteArray) -> _EncodedFrame:
        return _EncodedFrame(image_id, image, self._matcher.encode_image(image))

    def _initialize_map(self, frame: _EncodedFrame, pointmap: Pointmap) -> Pointmap:
        self.keyframes[:] = [_create_keyframe(frame, pointmap)]
        self.tracked_frames.clear()
        self._first_keyframe = self._first_keyframe or self.keyframes[0]
        self._set_reference_keyframe(frame, pointmap)
        return pointmap

    def _track_frame(self, frame: _EncodedFrame, pair: MatchedPair) -> bool:
        """Estimates the frame's pose and fuses its prediction into the reference keyframe. Returns False on failure."""
        if pair.match_ratio < self._options.min_tracking_match_ratio:
            return False
        reference = self._reference
        source_points = pair.source_pointmap.points.flatten(0, 1)[pair.source_pixel_indices]
        target_points = reference.fused_pointmap.points.flatten(0, 1)[self._matcher.sample_indices]
        correspondences = Correspondences(source_points.T[None], target_points.T[None], pair.weights[None, None])
        initial_pose = self.tracked_frames[-1].keyframe_from_camera
        (keyframe_from_camera,), (is_valid,) = self._aligner.align_points(initial_pose[None], correspondences)
        if not is_valid:
            logger.debug("Image %d: its alignment to keyframe %d is degenerate", frame.image_id, reference.index)
            return False
        device_pose = source_points.new_tensor(keyframe_from_camera)
        keyframe_points = functional.linear(pair.target_pointmap.points, device_pose[:3, :3], device_pose[:3, 3])
        keyframe_points = self._residual_model.constrain_pointmap(keyframe_points)
        reference.fused_pointmap.add_prediction(keyframe_points, pair.target_pointmap.confidence)
        self.tracked_frames.append(TrackedFrame(frame.image_id, reference.index, keyframe_from_camera))
        reference.last_tracked = frame, pair
        if min(pair.match_ratio, pair.coverage_ratio) < self._options.keyframe_overlap_ratio:
            self._insert_keyframe(frame, pair)
        return True

    def _insert_keyframe(self, frame: _EncodedFrame, pair: MatchedPair) -> None:
        """`frame` must be the last tracked frame, and `pair` its match against the reference keyframe."""
        self._store_fused_pointmap()
        previous = self._reference
        previous_from_new = self.tracked_frames.pop().keyframe_from_camera
        new_index = previous.index + 1
        keyframe = _create_keyframe(frame, pair.source_pointmap)
        keyframe.world_from_camera = self.keyframes[-1].world_from_camera @ previous_from_new
        self.keyframes.append(keyframe)
        logger.debug(
            "Keyframe %d at image %d: match ratio %.3f, coverage ratio %.3f (threshold %.3f)",
            new_index,
            frame.image_id,
            pair.match_ratio,
            pair.coverage_ratio,
            self._options.keyframe_overlap_ratio,
        )

        backward_pair = self._matcher.match_pair(previous.encoding, frame.encoding)
        forward_edge = pair.to_edge(new_index, previous.index, previous_from_new)
        backward_edge = backward_pair.to_edge(previous.index, new_index, np.linalg.inv(previous_from_new))
        self._graph.add_edges([forward_edge, backward_edge])

        loop_poses = self._close_loops(frame) if self._options.enable_loop_closure else {}
        self._optimize_window(min([previous.index, *loop_poses]))
        self._set_reference_keyframe(frame, pair.source_pointmap)
        self._update_prompts(previous.fused_pointmap)

    def _close_loops(self, frame: _EncodedFrame) -> dict[int, FloatArray]:
        """`frame` is the latest keyframe. Returns the same as `_add_loop_edges`."""
        keyframe = self.keyframes[-1]
        earlier_keyframes = self.keyframes[:-2]  # The previous keyframe is already connected by the odometry edge.
        indices = [
            *retrieval.find_similar_keyframes(keyframe.global_descriptor, earlier_keyframes, self._options),
            *retrieval.find_nearby_keyframes(keyframe, earlier_keyframes, self._options),
        ]
        return self._add_loop_edges(self._match_candidates(frame, indices, self._options.min_loop_match_ratio))

    def _relocalize_frame(self, frame: _EncodedFrame) -> Pointmap | None:
        descriptor = frame.encoding.global_descriptor.cpu().numpy()
        indices = [self._reference.index, *retrieval.find_similar_keyframes(descriptor, self.keyframes, self._options)]
        candidates = self._match_candidates(frame, indices, self._options.min_relocalization_match_ratio)
        if not candidates:
            return None
        pointmap = candidates[0].forward.source_pointmap
        self._store_fused_pointmap()
        self.keyframes.append(_create_keyframe(frame, pointmap))
        loop_poses = self._add_loop_edges(candidates)
        if not loop_poses:
            self.keyframes.pop()
            return None
        matched_index, matched_from_new = next(iter(loop_poses.items()))
        self.keyframes[-1].world_from_camera = self.keyframes[matched_index].world_from_camera @ matched_from_new
        self._is_lost = False
        logger.info(
            "Relocalised image %d against image %d, after tracking ended at image %d",
            frame.image_id,
            self.keyframes[matched_index].image_id,
            self.tracked_frames[-1].image_id,
        )
        self._optimize_window(min(loop_poses))
        self._set_reference_keyframe(frame, pointmap)
        return pointmap

    def _match_candidates(
        self, frame: _EncodedFrame, keyframe_indices: Iterable[int], min_match_ratio: float
    ) -> list[_LoopCandidate]:
        candidates = []
        for index in dict.fromkeys(keyframe_indices):
            if index == self._reference.index:
                encoding = self._reference.encoding
            else:
                # Old encodings are not cached: they would be stale after a prompt update, and use device memory.
                encoding = self._matcher.encode_image(self.keyframes[index].image)
            forward = self._matcher.match_pair(frame.encoding, encoding)
            match_ratio = forward.match_ratio
            if match_ratio >= min_match_ratio:
                backward = self._matcher.match_pair(encoding, frame.encoding)
                match_ratio = min(match_ratio, backward.match_ratio)
            is_matched = match_ratio >= min_match_ratio
            logger.debug(
                "Loop candidate %d-%d %s: match ratio %.3f (min %.3f)",
                self.keyframes[index].image_id,
                frame.image_id,
                "matched" if is_matched else "rejected",
                match_ratio,
                min_match_ratio,
            )
            if is_matched:
                candidates.append(_LoopCandidate(index, forward, backward))
        return candidates

    def _add_loop_edges(self, candidates: list[_LoopCandidate]) -> dict[int, FloatArray]:
        """Connects the latest keyframe to the geometrically verified candidates.

        Returns candidate_from_latest by keyframe index, for the accepted candidates.
        """
        if not candidates:
            return {}
        latest_index = len(self.keyframes) - 1
        forward_edges = [
            self._matcher.initialize_edge(candidate.forward, latest_index, candidate.keyframe_index, self.keyframes)
            for candidate in candidates
        ]
        backward_edges = [
            self._matcher.initialize_edge(candidate.backward, candidate.keyframe_index, latest_index, self.keyframes)
            for candidate in candidates
        ]
        is_valid = self._graph.align_edges_in_place([*forward_edges, *backward_edges])
        is_aligned = is_valid[: len(candidates)] & is_valid[len(candidates) :]
        edge_pairs = list(zip(forward_edges, backward_edges, strict=True))
        cycles = [forward.target_from_source @ backward.target_from_source for forward, backward in edge_pairs]
        cycle_errors_rad = norm(sim3.to_tangent(np.array(cycles))[:, 3:6])
        accepted = [
            (forward, backward)
            for index, (forward, backward) in enumerate(edge_pairs)
            if self._verify_loop(forward, is_aligned[index], cycle_errors_rad[index])
        ]
        self._graph.add_edges([edge for edge_pair in accepted for edge in edge_pair])
        for forward, _ in accepted:
            self.loop_closures.append((self.keyframes[forward.target_index].image_id, self.keyframes[-1].image_id))
        return {forward.target_index: forward.target_from_source for forward, _ in accepted}

    def _verify_loop(self, edge: Edge, is_aligned: bool, cycle_error_rad: float) -> bool:
        """The odometry is not checked during relocalisation, where the new keyframe has none."""
        loop_keyframes = self.keyframes[edge.target_index :]
        is_accepted = False
        if not is_aligned:
            outcome = "rejected (degenerate alignment)"
        elif not cycle_error_rad < np.radians(self._options.max_cycle_error_deg):
            outcome = "rejected (forward and backward poses differ)"
        elif self._is_lost or retrieval.is_consistent_with_odometry(
            loop_keyframes, edge.target_from_source, self._options
        ):
            is_accepted = True
            outcome = "accepted"
        else:
            outcome = "rejected (contradicts the odometry)"
        logger.log(
            logging.INFO if is_accepted else logging.DEBUG,
            "Loop %d-%d %s: cycle error %.2f deg (max %.2f)",
            loop_keyframes[0].image_id,
            loop_keyframes[-1].image_id,
            outcome,
            np.degrees(cycle_error_rad),
            self._options.max_cycle_error_deg,
        )
        return is_accepted

    def _optimize_window(self, oldest_connected_index: int) -> None:
        """An edge cannot move keyframes before both its ends, so the cost per keyframe does not grow with the shot."""
        first_free_index = max(oldest_connected_index - self._options.optimization_margin_keyframe_count, 1)
        self._graph.optimize_poses_in_place(first_free_index)

    def _update_prompts(self, previous_pointmap: FusedPointmap) -> None:
        def upload_image(keyframe_index: int) -> Tensor:
            return self._matcher.upload_image(self.keyframes[keyframe_index].image)

        latest_index = self._reference.index
        earlier_images = None
        if latest_index >= 2:
            first_index, second_index = self._rng.choice(latest_index, 2, replace=False)
            earlier_images = upload_image(first_index), upload_image(second_index)
        sample = TrainingSample(
            upload_image(latest_index), upload_image(latest_index - 1), previous_pointmap.points, earlier_images
        )
        if self._network.update_prompts(sample):
            self._reference.encoding = self._network.encode_image(sample.newest_image)

    def _set_reference_keyframe(self, frame: _EncodedFrame, pointmap: Pointmap) -> None:
        """`frame` must be the latest keyframe. It is also appended to `tracked_frames`."""
        index = len(self.keyframes) - 1
        self._reference = _ReferenceKeyframe(index, frame.encoding, FusedPointmap(pointmap.points, pointmap.confidence))
        self.tracked_frames.append(TrackedFrame(frame.image_id, index, np.eye(4)))

    def _store_fused_pointmap(self) -> None:
        if self._reference.last_tracked:
            keyframe = self.keyframes[self._reference.index]
            keyframe.points, keyframe.confidence = self._reference.fused_pointmap.copy_to_host()
            self._graph.relinearize_keyframe(self._reference.index)


def _create_keyframe(frame: _EncodedFrame, pointmap: Pointmap) -> Keyframe:
    points, confidence = FusedPointmap(pointmap.points, pointmap.confidence).copy_to_host()
    descriptor = frame.encoding.global_descriptor.cpu().numpy()
    return Keyframe(frame.image_id, frame.image, descriptor, np.eye(4), points, confidence)
