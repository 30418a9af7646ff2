"""Memory planning, out-of-memory retries and the fp32 fallback."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from torch.profiler import profile

from setsolve.inference.cli.main import main
from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.common.progress import ignore_progress
from setsolve.inference.networks.devices import Backend
from setsolve.inference.networks.vggt import runner
from setsolve.inference.networks.vggt.config import VggtConfig
from setsolve.inference.networks.vggt.memory_planning import create_memory_plan
from setsolve.inference.networks.vggt.model import load_vggt
from setsolve.inference.networks.vggt.options import RoutingOptions
from setsolve.inference.networks.vggt.routing import AnchorRouting, DenseRouting
from setsolve.inference.networks.vggt.streaming import MemoryPlan, predict_in_chunks
from setsolve.inference.pipeline.self_test import SELF_TEST_SHOT
from support.checkpoints import SMALL_VGGT_CONFIG, write_small_checkpoint
from support.synthetic_weights import synthetic_images

IMAGES = synthetic_images("runner", 4, 56, 70)


@dataclass(frozen=True)
class FixedMemoryBackend(Backend):
    free_gb: float

    def get_free_memory_bytes(self):
        return int(self.free_gb * 2**30)


def create_gpu_plan(free_gb, frame_count, routing=None):
    backend = FixedMemoryBackend(torch.device("cuda"), torch.bfloat16, free_gb)
    routing = routing or AnchorRouting(range(RoutingOptions.anchor_frame_count), 24, RoutingOptions())
    return create_memory_plan(VggtConfig(), (frame_count, 294, 518), routing, backend)


def run_vggt(weights_path, backend):
    return runner.VggtRunner(weights_path, backend).predict_geometry(IMAGES, ignore_progress)


def test_memory_plan_depends_on_free_memory_and_not_on_frame_count():
    assert create_gpu_plan(4.5, 100) == create_gpu_plan(4.5, 10_000) == MemoryPlan(34)
    assert create_gpu_plan(1.86, 100).offload_levels and not create_gpu_plan(1.86, 100).offload_keys
    assert create_gpu_plan(1, 100).offload_keys
    assert create_gpu_plan(4, 300, DenseRouting(range(300))).offload_levels
    assert create_gpu_plan(2.8, 300, DenseRouting(range(300))).offload_tokens
    assert create_gpu_plan(0, 100).chunk_frame_count == 1


def test_peak_tensor_memory_does_not_grow_with_frame_count(small_vggt_weights):
    model = load_vggt(small_vggt_weights, Backend(torch.device("cpu"), torch.float32))
    routing = AnchorRouting([0, 1, 2], SMALL_VGGT_CONFIG.layers, RoutingOptions())

    def measure_peak_bytes(frame_count):
        with profile(profile_memory=True) as profiler:
            predict_in_chunks(model, synthetic_images("peak", frame_count, 112, 112), routing, MemoryPlan(3))
        # The raw events, because building `profiler.events()` takes seconds.
        allocations = sorted((event.start_ns(), event.nbytes()) for event in profiler.profiler.kineto_results.events())
        return np.cumsum([size_bytes for _, size_bytes in allocations]).max()

    measure_peak_bytes(4)  # Fills the position embedding cache.
    assert 0 < measure_peak_bytes(24) < 1.05 * measure_peak_bytes(6)


def test_out_of_memory_retries_with_smaller_chunks_and_gives_the_same_result(
    small_vggt_weights, fp32_backend, monkeypatch
):
    expected = run_vggt(small_vggt_weights, fp32_backend)
    chunk_sizes = []

    def predict_with_limited_memory(model, images, routing, plan, report_progress):
        chunk_sizes.append(plan.chunk_frame_count)
        if plan.chunk_frame_count > 2:
            raise torch.OutOfMemoryError
        return predict_in_chunks(model, images, routing, plan, report_progress)

    monkeypatch.setattr(runner, "predict_in_chunks", predict_with_limited_memory)
    np.testing.assert_allclose(run_vggt(small_vggt_weights, fp32_backend).depth, expected.depth, rtol=1e-4)
    assert len(chunk_sizes) > 1 and chunk_sizes == sorted(set(chunk_sizes), reverse=True)


def test_out_of_memory_with_the_minimal_plan_is_reported(small_vggt_weights, fp32_backend, monkeypatch):
    def raise_out_of_memory(*args):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(runner, "predict_in_chunks", raise_out_of_memory)
    with pytest.raises(SetSolveError, match="ran out of memory"):
        run_vggt(small_vggt_weights, fp32_backend)


def test_fp16_overflow_is_retried_in_fp32(tmp_path, fp32_backend):
    def scale_up_activations(tensors):
        tensors["aggregator.frame_blocks.0.mlp.fc1.weight"] *= 1e5
        tensors["aggregator.frame_blocks.0.ls2.gamma"] *= 1e-5

    weights_path = write_small_checkpoint(tmp_path / "large.safetensors", scale_up_activations)
    fp16_backend = replace(fp32_backend, dtype=torch.float16)
    overflowed = predict_in_chunks(load_vggt(weights_path, fp16_backend), IMAGES, DenseRouting(range(4)), MemoryPlan(4))
    assert not np.isfinite(overflowed.depth).all()
    actual = run_vggt(weights_path, fp16_backend)
    expected = run_vggt(weights_path, fp32_backend)
    np.testing.assert_allclose(actual.depth, expected.depth, rtol=1e-5)


def test_depth_head_of_a_bf16_network_runs_in_fp32(small_vggt_weights, fp32_backend):
    expected_head, head = (
        load_vggt(small_vggt_weights, replace(fp32_backend, dtype=dtype)).depth_head
        for dtype in (torch.float32, torch.bfloat16)
    )
    tokens = torch.randn(1, 25, 2 * SMALL_VGGT_CONFIG.channels, device=fp32_backend.device)
    levels = [head.project_level(level_index, tokens, 56, 70) for level_index in range(4)]
    assert levels[0].dtype == torch.bfloat16
    torch.testing.assert_close(head(levels, 56, 70), expected_head([level.float() for level in levels], 56, 70))


def test_self_test_runs_the_compressed_attention(small_vggt_weights, monkeypatch):
    routings = []

    def predict_and_record(model, images, routing, plan, report_progress):
        routings.append(routing)
        return predict_in_chunks(model, images, routing, plan, report_progress)

    monkeypatch.setattr(runner, "predict_in_chunks", predict_and_record)
    assert main(["check", "--weights", str(small_vggt_weights), "--progress=none"]) == 1
    (routing,) = routings
    assert isinstance(routing, AnchorRouting) and len(routing.source_frames) < SELF_TEST_SHOT.frame_count
