"""Compares an adapter and the training-free schedule with dense attention, on held-out frames."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ..common.arrays import ByteArray, FloatArray, norm
from ..common.progress import ProgressCallback, iterate_with_progress
from ..media.shot import MAX_FRAME_COUNT
from ..networks.devices import Backend
from ..networks.vggt.anchors import create_training_free_routing
from ..networks.vggt.learned_routing import Compressors, LearnedRouting
from ..networks.vggt.model import Vggt
from ..networks.vggt.prediction import VggtPrediction
from ..networks.vggt.routing import DenseRouting, KeyCountingRouting, Routing
from ..networks.vggt.runner import predict_within_memory
from .options import TuningOptions


@dataclass(frozen=True)
class RoutingMetrics:
    """One routing's errors against dense attention, and its cost."""

    rotation_error_deg: float
    position_error_pct: float
    """Relative to the scene's median depth."""
    depth_error_pct: float
    kept_key_ratio: float
    duration_s: float

    def is_more_accurate_than(self, other: "RoutingMetrics") -> bool:
        return (
            self.rotation_error_deg < other.rotation_error_deg
            and self.position_error_pct < other.position_error_pct
            and self.depth_error_pct < other.depth_error_pct
        )

    def format_summary(self) -> str:
        return (
            f"rotation {self.rotation_error_deg:.2f} degrees, position {self.position_error_pct:.2f}%, "
            f"depth {self.depth_error_pct:.2f}%, with {self.kept_key_ratio:.0%} of the keys in {self.duration_s:.2f} s"
        )


@dataclass(frozen=True)
class AdapterEvaluation:
    frame_count: int
    dense: RoutingMetrics
    training_free: RoutingMetrics
    adapter: RoutingMetrics

    def compute_recommended_frame_counts(self) -> range:
        """The shot lengths for which the adapter should replace the training-free schedule.

        The range starts at the evaluated length, since the schedule's error only grows with the length, and ends
        where the adapter is extrapolated to be slower than the schedule or to keep more keys.
        """
        adapter, schedule = self.adapter, self.training_free
        time_saved_s = schedule.duration_s - adapter.duration_s
        if not adapter.is_more_accurate_than(schedule) or time_saved_s < 0:
            return range(0)
        # The schedule's time per frame is constant. The adapter's grows linearly with the number of keys.
        dense_attention_s = (self.dense.duration_s - schedule.duration_s) / (1 - schedule.kept_key_ratio)
        time_limit = 1 + time_saved_s / (dense_attention_s * adapter.kept_key_ratio) if dense_attention_s > 0 else 1
        key_limit = schedule.kept_key_ratio / adapter.kept_key_ratio
        max_length_ratio = max(min(time_limit, key_limit), 1)
        return range(self.frame_count, min(int(max_length_ratio * self.frame_count), MAX_FRAME_COUNT) + 1)

    def format_report(self) -> str:
        if frame_counts := self.compute_recommended_frame_counts():
            conclusion = f"The adapter won, for shots of {frame_counts[0]} to {frame_counts[-1]} keyframes."
        else:
            conclusion = "The adapter is slower or no more accurate, so it is used only when you choose it."
        return (
            f"Errors against dense attention ({self.dense.duration_s:.2f} s), "
            f"on {self.frame_count} frames not trained on:\n"
            f"Adapter: {self.adapter.format_summary()}.\n"
            f"Training-free schedule: {self.training_free.format_summary()}.\n"
            f"{conclusion}"
        )


def evaluate_adapter(
    model: Vggt,
    compressors: Compressors,
    shots: Sequence[ByteArray],
    backend: Backend,
    options: TuningOptions,
    report_progress: ProgressCallback,
) -> AdapterEvaluation:
    """Averages the metrics over `shots`, which must have equal frame counts."""
    frame_count = len(shots[0])
    layer_count = model.config.layers

    def predict_and_measure(images: ByteArray, routing: Routing) -> tuple[VggtPrediction, float, float]:
        """Returns the prediction, the kept key ratio and the duration in seconds."""
        if backend.device.type != "cpu":
            # Warm-up: a GPU's first run of each shape includes kernel selection.
            predict_within_memory(model, images, routing, backend)
        counting_routing = KeyCountingRouting(routing)
        start_time_s = time.perf_counter()
        prediction = predict_within_memory(model, images, counting_routing, backend)
        kept_key_ratio = counting_routing.compute_key_ratio(frame_count, layer_count)
        return prediction, kept_key_ratio, time.perf_counter() - start_time_s

    metrics = []  # (shots, routings, RoutingMetrics fields)
    for images in iterate_with_progress(shots, len(shots), report_progress):
        routings: list[Routing] = [
            DenseRouting(range(frame_count)),
            create_training_free_routing(model, images),
            LearnedRouting(range(frame_count), compressors),
        ]
        runs = [predict_and_measure(images, routing) for routing in routings]
        reference = runs[0][0]
        metrics.append(
            [(*compute_prediction_errors(prediction, reference, options), *costs) for prediction, *costs in runs]
        )
    dense, training_free, adapter = (RoutingMetrics(*row) for row in np.mean(metrics, axis=0).tolist())
    return AdapterEvaluation(frame_count, dense, training_free, adapter)


def compute_prediction_errors(
    prediction: VggtPrediction, reference: VggtPrediction, options: TuningOptions = TuningOptions()
) -> tuple[float, float, float]:
    """The mean rotation (degrees), position (%) and depth (%) errors after median scale alignment.

    Both predictions are in their first camera's coordinates.
    """
    subsample = np.s_[:, :: options.evaluation_depth_stride_px, :: options.evaluation_depth_stride_px]
    reference_depth = reference.depth[subsample]
    depth_ratios = prediction.depth[subsample] / reference_depth
    scale = np.median(depth_ratios)
    rotations, centers = _decode_poses(prediction)
    reference_rotations, reference_centers = _decode_poses(reference)
    return (
        float(np.degrees((rotations.inv() * reference_rotations).magnitude()).mean()),
        float(100 * norm(centers / scale - reference_centers).mean() / np.median(reference_depth)),
        float(100 * np.abs(depth_ratios / scale - 1).mean()),
    )


def _decode_poses(prediction: VggtPrediction) -> tuple[Rotation, FloatArray]:
    """The camera_from_world rotations and the camera centres."""
    camera_from_world = Rotation.from_quat(prediction.pose_encoding[:, 3:7])
    return camera_from_world, camera_from_world.inv().apply(-prediction.pose_encoding[:, :3])
