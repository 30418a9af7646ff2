"""Selects the chunk size and the CPU offloading with which a VGGT run fits in device memory."""

import logging
from dataclasses import replace

from ..devices import Backend
from .config import PATCH_SIZE_PX, SPECIAL_TOKEN_COUNT, VggtConfig
from .depth_head import select_depth_head_dtype
from .routing import Routing
from .streaming import MemoryPlan

logger = logging.getLogger(__name__)

# Larger chunks are no faster: they exceed a CPU's cache, and a GPU is already saturated.
_MAX_CHUNK_TOKEN_COUNTS = {"cpu": 4_500, "mps": 8_000, "xpu": 8_000, "cuda": 27_000}
# Peak activation memory with 2-byte weights.
_BLOCK_BYTES_PER_TOKEN_CHANNEL = 44
_DEPTH_HEAD_FEATURE_MAP_COUNT = 2  # At full resolution, at the head's peak.
_KV_CACHE_RATIO = 0.66  # Size of the anchor routing's KV cache, relative to caching every layer uncompressed.
_MIN_CHUNK_FRAME_COUNT = 4  # A buffer is offloaded if it would leave memory for fewer frames per chunk.


def create_memory_plan(config: VggtConfig, shape: tuple[int, ...], routing: Routing, backend: Backend) -> MemoryPlan:
    """The fastest plan that fits in the free memory, with the weights loaded. `shape` is (frames, height, width)."""
    frame_count, height_px, width_px = shape
    source_count = len(routing.source_frames)
    token_count = height_px * width_px // PATCH_SIZE_PX**2 + SPECIAL_TOKEN_COUNT
    element_count = token_count * config.channels
    element_bytes = backend.dtype.itemsize
    context_bytes = round(2 * source_count * routing.max_kept_ratio * element_count * element_bytes)
    frame_bytes = element_count * _BLOCK_BYTES_PER_TOKEN_CHANNEL * element_bytes // 2
    depth_head_element_count = height_px * width_px * config.fusion_channels * _DEPTH_HEAD_FEATURE_MAP_COUNT
    depth_head_bytes = depth_head_element_count * select_depth_head_dtype(backend.dtype).itemsize
    free_bytes = backend.get_free_memory_bytes()
    available_bytes = free_bytes - 2 * context_bytes - depth_head_bytes
    # The buffers that offloading would transfer most often have priority.
    bytes_by_flag = {
        "offload_keys": round(_KV_CACHE_RATIO * config.layers) * context_bytes if source_count < frame_count else 0,
        "offload_tokens": source_count * element_count * 4,
        "offload_levels": source_count * token_count * sum(config.level_channels) * element_bytes,
    }
    offload_flags = {}
    for flag, buffer_bytes in bytes_by_flag.items():
        offload_flags[flag] = available_bytes - buffer_bytes < _MIN_CHUNK_FRAME_COUNT * frame_bytes
        if not offload_flags[flag]:
            available_bytes -= buffer_bytes
    max_chunk_frame_count = _MAX_CHUNK_TOKEN_COUNTS[backend.device.type] // token_count
    plan = MemoryPlan(max(min(available_bytes // frame_bytes, max_chunk_frame_count), 1), **offload_flags)
    logger.info(
        "Selected %s for %d frames (%d sources) at %dx%d px. Free memory: %s. Activations: %.1f MiB per frame, "
        "at most %d frames per chunk. Buffers that can be offloaded, in MiB: %s.",
        plan,
        frame_count,
        source_count,
        width_px,
        height_px,
        "not limited" if backend.device.type == "cpu" else f"{free_bytes // 2**20} MiB",
        frame_bytes / 2**20,
        max_chunk_frame_count,
        {flag: buffer_bytes // 2**20 for flag, buffer_bytes in bytes_by_flag.items()},
    )
    return plan


def reduce_memory_plan(plan: MemoryPlan) -> MemoryPlan | None:
    """The plan to retry with after `plan` ran out of memory. None if `plan` is already minimal."""
    if plan.chunk_frame_count > 1:
        return replace(
            plan,
            chunk_frame_count=plan.chunk_frame_count // 2,
            offload_levels=True,
            offload_tokens=plan.offload_tokens or plan.offload_levels,
        )
    minimal_plan = MemoryPlan(chunk_frame_count=1, offload_levels=True, offload_tokens=True, offload_keys=True)
    return None if plan == minimal_plan else minimal_plan
