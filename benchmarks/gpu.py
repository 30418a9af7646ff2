"""Every GPU check and benchmark of the full-size networks.

    python benchmarks/gpu.py [--device D] [--only PART ...]

It needs torch, NumPy, SciPy, OpenCV and safetensors. The part whole_solve needs all of the solver's libraries.
"""

import argparse
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from torch.nn.attention import SDPBackend

import checkout  # noqa: F401
import network
import online3r
import whole_solve
from markdown_table import print_header, print_row
from setsolve.inference.common.progress import ignore_progress
from setsolve.inference.networks.devices import Backend, select_backend
from setsolve.inference.networks.layers import attention, fused
from setsolve.inference.networks.vggt.anchors import create_training_free_routing
from setsolve.inference.networks.vggt.learned_routing import Compressors
from setsolve.inference.networks.vggt.model import load_vggt
from setsolve.inference.networks.vggt.runner import predict_within_memory
from setsolve.inference.tuning.distillation import train_compressors
from setsolve.inference.tuning.options import TuningOptions
from support.checkpoints import write_full_size_checkpoint
from support.parity import FP32_PARITY_TOLERANCE, GOLDEN_CASES, compute_max_parity_error

_MEMORY_LIMIT_BYTES = int(5.5e9)  # What remains of an 8 GB GPU that Blender also uses.


class MemoryLimitedBackend(Backend):
    def get_free_memory_bytes(self):
        return _MEMORY_LIMIT_BYTES - torch.cuda.memory_allocated(self.device)


@contextmanager
def emulate_small_windows_gpu(backend):
    """Disables Triton and the attention kernels that Windows builds lack, and limits the allocator."""
    limited_backend = MemoryLimitedBackend(backend.device, backend.dtype)
    with (
        patch.object(attention, "_FUSED_CUDA_KERNELS", [SDPBackend.EFFICIENT_ATTENTION]),
        patch.object(fused, "load_triton_kernels", lambda: None),
    ):
        backend.release_cached_memory()
        limited_backend.configure_device()
        yield limited_backend
    backend.configure_device()


def check_parity(get_weights_path, backend):
    fp32_backend = replace(backend, dtype=torch.float32)
    print()
    print_header("Case", "fp32", backend.dtype)
    fp32_errors = {}
    for case_name, case in GOLDEN_CASES.items():
        weights_path = get_weights_path(case_name.partition("_")[0], case["quiet"])
        fp32_backend.configure_device()
        fp32_errors[case_name] = compute_max_parity_error(case_name, weights_path, fp32_backend)
        backend.configure_device()
        native_error = compute_max_parity_error(case_name, weights_path, backend)
        print_row(case_name, f"{fp32_errors[case_name]:.1e}", f"{native_error:.1e}")
    failed_cases = [case_name for case_name, error in fp32_errors.items() if not error < FP32_PARITY_TOLERANCE]
    if failed_cases:
        sys.exit(f"The fp32 parity error is not below {FP32_PARITY_TOLERANCE} for: {', '.join(failed_cases)}.")


def benchmark_vggt(get_weights_path, backend):
    network.run_benchmark(
        get_weights_path("vggt"), backend, network.DEFAULT_FRAME_COUNTS, network.DEFAULT_MAX_DENSE_FRAME_COUNT
    )


def benchmark_online3r(get_weights_path, backend):
    online3r.run_benchmark(get_weights_path("mast3r"), backend, online3r.DEFAULT_FRAME_COUNT)


def benchmark_small_gpu(get_weights_path, backend):
    with emulate_small_windows_gpu(backend) as limited_backend:
        print(f"\nAs on Windows, in {_MEMORY_LIMIT_BYTES / 1e9} GB:\n")
        _benchmark_vggt_workloads(get_weights_path("vggt"), limited_backend)
        online3r.run_benchmark(get_weights_path("mast3r"), limited_backend, frame_count=150)


def _benchmark_vggt_workloads(weights_path, backend):
    def measure_workload(title, function, *arguments):
        duration_s, peak_memory_gb = network.measure_call(partial(function, *arguments), backend)
        print_row(title, f"{duration_s:.1f}", f"{peak_memory_gb:.1f}")

    model = load_vggt(weights_path, backend)
    learned_routing = network.RoundRobinRouting(range(100), Compressors(model.config).to(backend.device))
    print_header("Workload", "Seconds", "Peak, GB")
    for frame_count, height_px in ((333, network.HEIGHT_PX), (100, network.WIDTH_PX)):
        images = network.generate_images(frame_count, height_px)
        routing = create_training_free_routing(model, images)
        title = f"{frame_count} frames of {network.WIDTH_PX}x{height_px}"
        measure_workload(title, predict_within_memory, model, images, routing, backend)
    images = network.generate_images(100)
    measure_workload("100 frames, learned routing", predict_within_memory, model, images, learned_routing, backend)
    options = TuningOptions(step_count=5)
    measure_workload("5 steps of tuning", train_compressors, model, [images], options, ignore_progress)


_IN_PROCESS_PARTS = {
    "parity": check_parity,
    "vggt_speed": benchmark_vggt,
    "online3r_speed": benchmark_online3r,
    "small_card": benchmark_small_gpu,
}
_PART_NAMES = [*_IN_PROCESS_PARTS, "whole_solve"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", nargs="+", choices=_PART_NAMES, default=_PART_NAMES)
    whole_solve.add_arguments(parser)
    arguments = parser.parse_args()
    backend = select_backend(arguments.device)
    backend.configure_device()
    with tempfile.TemporaryDirectory() as weights_directory:

        def get_weights_path(network_name, quiet=False):
            path = Path(weights_directory) / f"{network_name}-{quiet}.safetensors"
            return path if path.exists() else write_full_size_checkpoint(path, quiet, network_name)

        for part_name in arguments.only:
            if part_name == "whole_solve":
                backend.release_cached_memory()  # Its subprocesses use the same device.
                whole_solve.run_benchmark(get_weights_path, arguments)
            else:
                _IN_PROCESS_PARTS[part_name](get_weights_path, backend)


if __name__ == "__main__":
    main()
