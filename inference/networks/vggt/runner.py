"""Loads VGGT, selects a routing for the shot, and runs it within the available device memory."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...common.arrays import ByteArray
from ...common.progress import ProgressCallback, ignore_progress
from ..checkpoint import Checkpoint
from ..devices import Backend, is_out_of_memory
from ..retry import NonFiniteOutputError, run_with_fp32_fallback
from .adapter import find_preferred_adapter, read_adapter
from .anchors import create_training_free_routing
from .learned_routing import LearnedRouting
from .memory_planning import create_memory_plan, reduce_memory_plan
from .model import Vggt, build_meta_vggt, load_vggt
from .options import RoutingOptions
from .prediction import VggtPrediction
from .routing import AttentionMode, DenseRouting, Routing
from .streaming import predict_in_chunks

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RoutingRequest:
    attention: AttentionMode = "auto"
    adapter_path: Path | None = None
    """This adapter is used for any frame count."""
    adapters_directory: Path | None = None
    """These adapters are used only for the frame counts at which they are preferred."""


class VggtRunner:
    """Validates the checkpoint's header and the adapter on construction, and loads the weights only to predict."""

    def __init__(
        self,
        weights_path: Path,
        backend: Backend,
        request: RoutingRequest | None = None,
        options: RoutingOptions = RoutingOptions(),
    ) -> None:
        self._checkpoint = Checkpoint.from_file(weights_path)
        self._backend = backend
        self._request = request or RoutingRequest()
        self._options = options
        self._config = build_meta_vggt(self._checkpoint).config
        adapter_path = self._request.adapter_path
        self._requested_adapter = read_adapter(adapter_path, self._checkpoint, self._config) if adapter_path else None
        self.image_size = self._config.image_size

    def predict_geometry(self, images: ByteArray, report_progress: ProgressCallback) -> VggtPrediction:
        weights_path = self._checkpoint.path

        def load_and_run(backend: Backend) -> VggtPrediction:
            model = load_vggt(weights_path, backend)
            routing, adapter_name = self._select_routing(model, images)
            prediction = predict_within_memory(model, images, routing, backend, report_progress)
            return replace(prediction, adapter_name=adapter_name)

        return run_with_fp32_fallback(load_and_run, self._backend, weights_path)

    def _select_routing(self, model: Vggt, images: ByteArray) -> tuple[Routing, str]:
        """Returns the routing and its adapter's file name, which is empty without an adapter."""
        frame_count = len(images)
        if self._request.attention == "dense":
            logger.info("Using dense attention for %d frames, as requested.", frame_count)
            return DenseRouting(range(frame_count)), ""
        adapter = self._requested_adapter
        if adapter is None and (directory := self._request.adapters_directory):
            adapter = find_preferred_adapter(directory, self._checkpoint, self._config, frame_count)
        if adapter is None:
            return create_training_free_routing(model, images, self._options), ""
        reason = "requested" if adapter is self._requested_adapter else "preferred at this frame count"
        logger.info("Using learned routing for %d frames with adapter %s (%s).", frame_count, adapter.path, reason)
        return LearnedRouting(range(frame_count), adapter.compressors.to(self._backend.device)), adapter.path.name


def predict_within_memory(
    model: Vggt,
    images: ByteArray,
    routing: Routing,
    backend: Backend,
    report_progress: ProgressCallback = ignore_progress,
) -> VggtPrediction:
    """Retries with a reduced memory plan after each out-of-memory error."""
    plan = create_memory_plan(model.config, images.shape[:3], routing, backend)
    while True:
        try:
            prediction = predict_in_chunks(model, images, routing, plan, report_progress)
            break
        except RuntimeError as error:
            if not is_out_of_memory(error) or (reduced_plan := reduce_memory_plan(plan)) is None:
                raise
        # Outside the except block, whose traceback keeps the failed run's tensors alive.
        logger.info("Out of memory with %s. Retrying with %s.", plan, reduced_plan)
        plan = reduced_plan
        backend.release_cached_memory()
    # Depth and confidence are exponentials, so their maxima reveal any non-finite value.
    if not np.isfinite([prediction.pose_encoding.sum(), prediction.depth.max(), prediction.confidence.max()]).all():
        raise NonFiniteOutputError
    return prediction
