"""Times the full-size VGGT from images in memory to cameras and depth. Synthetic weights are as fast as real ones.

    python benchmarks/network.py [--device D] [--frames 32 100 333 1000] [--narrow]

Each frame count also runs with dense attention, as the baseline. A gate with synthetic weights has no meaningful
output, so the learned routing assigns the frames to its three branches in equal proportions.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

import checkout  # noqa: F401
from markdown_table import print_header, print_row
from setsolve.inference.networks.devices import select_backend
from setsolve.inference.networks.vggt.anchors import create_training_free_routing
from setsolve.inference.networks.vggt.config import VggtConfig
from setsolve.inference.networks.vggt.learned_routing import BRANCH_STRIDES, Compressors, LearnedRouting
from setsolve.inference.networks.vggt.model import load_vggt
from setsolve.inference.networks.vggt.runner import predict_within_memory
from support.checkpoints import write_full_size_checkpoint, write_small_checkpoint
from support.synthetic_weights import synthetic_images

WIDTH_PX = 518
HEIGHT_PX = 392
DEFAULT_FRAME_COUNTS = (32, 100, 333, 1000)
DEFAULT_MAX_DENSE_FRAME_COUNT = 333
_NARROW_CONFIG = VggtConfig(channels=64, heads=1, level_channels=(16, 32, 64, 64), fusion_channels=16)
_DEPTH_HEAD_CHUNK_FRAME_COUNT = 8
_UNIQUE_IMAGE_COUNT = 4


class RoundRobinRouting(LearnedRouting):
    def select_branches(self, layer_index, frame_indices, patches):
        super().select_branches(layer_index, frame_indices, patches)  # Includes the gate in the measured time.
        return [(frame_index + layer_index) % len(BRANCH_STRIDES) for frame_index in frame_indices]


def generate_images(frame_count, height_px=HEIGHT_PX):
    unique_images = synthetic_images("benchmark", _UNIQUE_IMAGE_COUNT, height_px, WIDTH_PX)
    return unique_images[np.arange(frame_count) % _UNIQUE_IMAGE_COUNT]


@torch.no_grad()
def run_dense_baseline(model, images, dtype):
    """As VGGT's reference code: all frames at once, fp32 weights, the aggregator under autocast, the heads in fp32."""
    aggregator = model.aggregator
    device = aggregator.camera_token.device
    image_shape = images.shape[1:3]
    grid = aggregator.build_token_grid(*image_shape)

    def apply_block(block, tokens, batch_size):
        """Attention is within each of `batch_size` equal groups of frames."""
        attn = block.attn
        q, k, v = attn.qkv(block.norm1(tokens)).unflatten(-1, (3, attn.heads, -1)).unbind(2)
        if attn.q_norm:
            q, k = grid.rope(attn.q_norm(q)), grid.rope(attn.k_norm(k))
        q, k, v = (heads.reshape(batch_size, -1, *heads.shape[2:]).transpose(1, 2) for heads in (q, k, v))
        attention_output = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(tokens.shape)
        tokens = tokens + block.ls1.gamma * attn.proj(attention_output)
        return tokens + block.ls2.gamma * block.mlp(block.norm2(tokens))

    head_inputs = []
    with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
        tokens = aggregator.embed_images(torch.from_numpy(images).to(device), starts_with_reference=True, grid=grid)
        for layer_index, global_block in enumerate(aggregator.global_blocks):
            frame_tokens = apply_block(aggregator.frame_blocks[layer_index], tokens, batch_size=len(images))
            tokens = apply_block(global_block, frame_tokens, batch_size=1)
            if layer_index in model.config.head_layers:
                head_inputs.append(torch.cat([frame_tokens, tokens], dim=2))
    depth_head = model.depth_head
    for chunk in zip(*(head_input.split(_DEPTH_HEAD_CHUNK_FRAME_COUNT) for head_input in head_inputs), strict=True):
        levels = [depth_head.project_level(index, tokens, *image_shape) for index, tokens in enumerate(chunk)]
        torch.stack(depth_head(levels, *image_shape)).cpu()
    return model.camera_head.to(device)(head_inputs[-1][None, :, 0]).cpu()


def measure_call(function, backend):
    """Returns the wall time in seconds, and the peak CUDA memory in GB (NaN on other devices)."""
    backend.release_cached_memory()
    is_cuda = backend.device.type == "cuda"
    if is_cuda:
        torch.cuda.reset_peak_memory_stats()
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time, torch.cuda.max_memory_allocated() / 1e9 if is_cuda else float("nan")


def measure_dense_baselines(weights_path, backend, frame_counts):
    """Returns the result of `measure_call` by frame count."""
    model = load_vggt(weights_path, replace(backend, dtype=torch.float32))
    run_dense_baseline(model, generate_images(2), backend.dtype)  # Warm-up.
    return {
        count: measure_call(partial(run_dense_baseline, model, generate_images(count), backend.dtype), backend)
        for count in frame_counts
    }


def run_benchmark(weights_path, backend, frame_counts, max_dense_frame_count):
    """Above `max_dense_frame_count` only the default routing runs, and only once."""
    dense_frame_counts = [count for count in frame_counts if count <= max_dense_frame_count]
    baselines = measure_dense_baselines(weights_path, backend, dense_frame_counts)
    model = load_vggt(weights_path, backend)
    compressors = Compressors(model.config).to(backend.device)
    print(f"\n{backend.describe_device()}, {WIDTH_PX}x{HEIGHT_PX}\n")
    print_header("Frames", "Routing", "First run, s", "Seconds", "Peak, GB", "Times faster than dense")
    for frame_count in frame_counts:
        images = generate_images(frame_count)
        routings = {"default": create_training_free_routing(model, images)}
        has_baseline = frame_count in baselines
        if has_baseline:
            dense_duration_s, dense_peak_memory_gb = baselines[frame_count]
            print_row(frame_count, "plain dense", "", f"{dense_duration_s:.2f}", f"{dense_peak_memory_gb:.1f}", "")
            routings["learned"] = RoundRobinRouting(range(frame_count), compressors)
        # The first run at each input size includes CUDA's kernel selection, as a user's solve does.
        run_count = 2 if backend.device.type == "cuda" and has_baseline else 1
        for routing_name, routing in routings.items():
            predict = partial(predict_within_memory, model, images, routing, backend)
            measurements = [measure_call(predict, backend) for _ in range(run_count)]
            first_duration_s, _ = measurements[0]
            duration_s, peak_memory_gb = measurements[-1]
            print_row(
                frame_count,
                routing_name,
                f"{first_duration_s:.2f}",
                f"{duration_s:.2f}",
                f"{peak_memory_gb:.1f}",
                f"{dense_duration_s / duration_s:.1f}" if has_baseline else "",
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--frames", type=int, nargs="+", default=DEFAULT_FRAME_COUNTS)
    parser.add_argument(
        "--max-dense-frames",
        type=int,
        default=DEFAULT_MAX_DENSE_FRAME_COUNT,
        help="dense attention on 1,000 frames takes minutes and over 80 GB",
    )
    parser.add_argument("--narrow", action="store_true", help="64 channels with the same token count, for a CPU")
    arguments = parser.parse_args()
    backend = select_backend(arguments.device)
    backend.configure_device()
    with tempfile.TemporaryDirectory() as weights_directory:
        weights_path = Path(weights_directory) / "vggt.safetensors"
        if arguments.narrow:
            write_small_checkpoint(weights_path, config=_NARROW_CONFIG)
        else:
            write_full_size_checkpoint(weights_path)
        run_benchmark(weights_path, backend, arguments.frames, arguments.max_dense_frames)


if __name__ == "__main__":
    main()
