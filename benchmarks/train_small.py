"""Trains the ablations' small VGGT and small MASt3R on rendered rooms.

python benchmarks/train_small.py DIR [--device D] [--minutes M] [--rooms N] [--only vggt|mast3r]
"""

import argparse
import os
import time
from pathlib import Path

import torch

import checkout  # noqa: F401
from setsolve.inference.networks.devices import select_backend
from small.mast3r import Mast3rTrainingModule
from small.rooms import compute_image_size, render_dataset
from small.training import train_network
from small.vggt import VggtTrainingModule

_MODULE_CLASS_BY_NETWORK = {"vggt": VggtTrainingModule, "mast3r": Mast3rTrainingModule}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, metavar="DIR")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--minutes", type=float, help="per network; by default 3.5 with CUDA, and 60 otherwise")
    parser.add_argument("--rooms", type=int, default=1500)
    parser.add_argument("--only", choices=_MODULE_CLASS_BY_NETWORK)
    arguments = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # For the rendering processes.
    device = select_backend(arguments.device).device
    is_cuda = device.type == "cuda"
    start_time = time.perf_counter()
    dataset = render_dataset(arguments.rooms, compute_image_size(192 if is_cuda else 128), device)
    print(f"Rendered {arguments.rooms} rooms in {time.perf_counter() - start_time:.0f} s", flush=True)
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    duration_s = 60 * (arguments.minutes or (3.5 if is_cuda else 60))
    torch.backends.cudnn.benchmark = True
    for network_name in [arguments.only] if arguments.only else _MODULE_CLASS_BY_NETWORK:
        torch.manual_seed(0)
        module = _MODULE_CLASS_BY_NETWORK[network_name](device).to(memory_format=torch.channels_last)
        train_network(module, dataset, duration_s, arguments.output_directory / f"{network_name}.safetensors")


if __name__ == "__main__":
    main()
