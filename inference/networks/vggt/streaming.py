"""Chunked VGGT inference with a KV cache, for any number of frames in bounded device memory.

The source frames, which contribute keys, are processed together layer by layer. They depend on no other frame, so
their keys and values are cached, and the remaining (query-only) frames attend to the cache chunk by chunk. The result
equals one joint pass. Only the camera head processes all frames at once, with one token per frame.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from ...common.arrays import ByteArray
from ...common.progress import ProgressCallback, ignore_progress
from ..layers.attention import KeyValues
from ..transfers import AsyncHostCopy, copy_to_device
from .depth_head import select_depth_head_dtype
from .model import Vggt
from .prediction import VggtPrediction
from .routing import Routing

_CPU = torch.device("cpu")
# Depth-head batch size relative to the chunk size: full-resolution feature maps are much larger than a frame's tokens.
_DEPTH_HEAD_BATCH_RATIO = 1 / 6
# Each step's fraction of the run time, for progress reporting.
_ENCODER_TIME_FRACTION = 0.2
_AGGREGATOR_TIME_FRACTION = 0.7
_DEPTH_HEAD_TIME_FRACTION = 0.1


@dataclass(frozen=True)
class MemoryPlan:
    chunk_frame_count: int
    offload_levels: bool = False
    """Store the source frames' depth-head inputs in host memory."""
    offload_tokens: bool = False
    """Store the source frames' tokens in host memory between layers."""
    offload_keys: bool = False
    """Store the KV cache in host memory."""


@dataclass
class _Chunk:
    frame_indices: list[int]
    tokens: Tensor
    levels: list[Tensor] = field(default_factory=list)
    camera_tokens: Tensor | None = None

    def set_tokens(self, tokens: Tensor) -> None:
        """Offloaded tokens reuse their host buffer, because page faults in a new one cost more than the copy."""
        self.tokens = tokens if tokens.device == self.tokens.device else self.tokens.copy_(tokens)


@torch.no_grad()
def predict_in_chunks(
    model: Vggt,
    images: ByteArray,
    routing: Routing,
    plan: MemoryPlan,
    report_progress: ProgressCallback = ignore_progress,
) -> VggtPrediction:
    """`images` is 8-bit RGB, (frames, height, width, 3). Height and width are multiples of 14."""
    inference = _ChunkedInference(model, images, routing, plan, report_progress)
    source_frames = set(routing.source_frames)
    query_frames = [frame_index for frame_index in range(len(images)) if frame_index not in source_frames]
    kv_cache = inference.process_source_frames(build_kv_cache=bool(query_frames))
    for frame_indices in _split_into_chunks(query_frames, plan.chunk_frame_count):
        inference.process_query_frames(frame_indices, kv_cache)
    del kv_cache
    inference.wait_for_outputs()
    camera_head_weights = {name: tensor.to(inference.device) for name, tensor in model.camera_head.state_dict().items()}
    camera_tokens = inference.camera_tokens[None].to(inference.device)
    pose_encoding = functional_call(model.camera_head, camera_head_weights, camera_tokens)[0]
    return VggtPrediction(pose_encoding.cpu().numpy(), inference.depth, inference.confidence)


def _split_into_chunks(frame_indices: Sequence[int], max_chunk_size: int) -> list[list[int]]:
    """Chunk sizes differ by at most one, because a GPU plans its kernels again for each new size."""
    if not frame_indices:
        return []
    chunk_count = math.ceil(len(frame_indices) / max_chunk_size)
    return [chunk.tolist() for chunk in np.array_split(frame_indices, chunk_count)]


class _ChunkedInference:
    def __init__(
        self, model: Vggt, images: ByteArray, routing: Routing, plan: MemoryPlan, report_progress: ProgressCallback
    ) -> None:
        self._model = model
        self._images = images
        self._routing = routing
        self._plan = plan
        self._report_progress = report_progress
        self.device = model.aggregator.camera_token.device
        self._image_shape = images.shape[1:3]
        self._grid = model.aggregator.build_token_grid(*self._image_shape)
        self._completed_frame_count = 0.0
        self._pending_copies: list[tuple[list[int], AsyncHostCopy, AsyncHostCopy]] = []
        self.camera_tokens = torch.empty(len(images), 2 * model.config.channels)
        self.depth, self.confidence = np.empty((2, *images.shape[:3]), np.float32)

    def process_source_frames(self, build_kv_cache: bool) -> list[KeyValues | None]:
        """Returns the KV cache by layer, with None for a layer that is not global."""
        plan = self._plan
        token_device = _CPU if plan.offload_tokens else self.device
        level_device = _CPU if plan.offload_levels else self.device
        chunks = [
            self._embed_chunk(frame_indices, token_device)
            for frame_indices in _split_into_chunks(self._routing.source_frames, plan.chunk_frame_count)
        ]
        kv_cache: list[KeyValues | None] = []
        for layer_index in range(self._model.config.layers):
            chunk_contexts = []
            for chunk in chunks:
                tokens = self._apply_frame_block(layer_index, chunk.tokens)
                if self._routing.is_global_layer(layer_index):
                    block = self._model.aggregator.get_global_block(layer_index)
                    chunk_contexts.append(
                        block.compute_context(tokens, chunk.frame_indices, layer_index, self._routing, self._grid)
                    )
                chunk.set_tokens(tokens)
            context = KeyValues.from_parts(chunk_contexts) if chunk_contexts else None
            del chunk_contexts
            for chunk in chunks:
                self._apply_global_block_in_place(layer_index, chunk, context, level_device)
            if build_kv_cache:
                kv_cache.append(context.to(_CPU) if context and plan.offload_keys else context)
            del context
        while chunks:
            self._apply_depth_head(chunks.pop())
        return kv_cache

    def process_query_frames(self, frame_indices: list[int], kv_cache: list[KeyValues | None]) -> None:
        chunk = self._embed_chunk(frame_indices, self.device)
        for layer_index, context in enumerate(kv_cache):
            chunk.tokens = self._apply_frame_block(layer_index, chunk.tokens)
            self._apply_global_block_in_place(
                layer_index, chunk, context.to(self.device) if context else None, self.device
            )
        self._apply_depth_head(chunk)

    def wait_for_outputs(self, max_pending_count: int = 0) -> None:
        while len(self._pending_copies) > max_pending_count:
            frame_indices, maps_copy, camera_tokens_copy = self._pending_copies.pop(0)
            self.depth[frame_indices], self.confidence[frame_indices] = maps_copy.wait_for_tensor().numpy()
            self.camera_tokens[frame_indices] = camera_tokens_copy.wait_for_tensor()

    def _embed_chunk(self, frame_indices: list[int], token_device: torch.device) -> _Chunk:
        images = copy_to_device(torch.from_numpy(self._images[frame_indices]), self.device)
        tokens = self._model.aggregator.embed_images(
            images, starts_with_reference=frame_indices[0] == 0, grid=self._grid
        )
        self._add_progress(frame_indices, _ENCODER_TIME_FRACTION)
        return _Chunk(frame_indices, tokens.to(token_device))

    def _apply_frame_block(self, layer_index: int, tokens: Tensor) -> Tensor:
        return self._model.aggregator.frame_blocks[layer_index](tokens.to(self.device), self._grid.rope)

    def _apply_global_block_in_place(
        self, layer_index: int, chunk: _Chunk, context: KeyValues | None, level_device: torch.device
    ) -> None:
        config = self._model.config
        frame_tokens = chunk.tokens.to(self.device)
        global_tokens = self._model.aggregator.global_blocks[layer_index](frame_tokens, self._grid.rope, context)
        if layer_index in config.head_layers:
            level = self._model.depth_head.project_level(
                len(chunk.levels), torch.cat([frame_tokens, global_tokens], dim=2), *self._image_shape
            )
            chunk.levels.append(level.to(level_device))
        if layer_index == config.layers - 1:
            chunk.camera_tokens = torch.cat([frame_tokens[:, 0], global_tokens[:, 0]], dim=1)
        chunk.set_tokens(global_tokens)
        self._add_progress(chunk.frame_indices, _AGGREGATOR_TIME_FRACTION / config.layers)

    def _apply_depth_head(self, chunk: _Chunk) -> None:
        """Also starts copying the chunk's outputs to the host, and waits for the previous chunk's."""
        assert chunk.camera_tokens is not None
        network_dtype = chunk.levels[0].dtype
        element_size_ratio = network_dtype.itemsize / select_depth_head_dtype(network_dtype).itemsize
        batch_size = max(round(_DEPTH_HEAD_BATCH_RATIO * element_size_ratio * self._plan.chunk_frame_count), 1)
        batch_maps = [
            torch.stack(self._model.depth_head([level.to(self.device) for level in levels], *self._image_shape))
            for levels in zip(*(level.split(batch_size) for level in chunk.levels), strict=True)
        ]
        maps_copy = AsyncHostCopy(torch.cat(batch_maps, dim=1))
        self._pending_copies.append((chunk.frame_indices, maps_copy, AsyncHostCopy(chunk.camera_tokens)))
        self.wait_for_outputs(max_pending_count=1)
        self._add_progress(chunk.frame_indices, _DEPTH_HEAD_TIME_FRACTION)

    def _add_progress(self, frame_indices: list[int], time_fraction: float) -> None:
        self._completed_frame_count += len(frame_indices) * time_fraction
        self._report_progress(self._completed_frame_count / len(self._images))
