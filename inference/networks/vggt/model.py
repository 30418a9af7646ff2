"""The VGGT model (Wang et al. 2025). Submodule names match the published checkpoint; streaming.py runs them."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from ..checkpoint import Checkpoint
from ..devices import Backend
from .aggregator import Aggregator
from .camera_head import CameraHead
from .config import VggtConfig
from .depth_head import DepthHead, select_depth_head_dtype

CONFIG_KEY = "setsolve.vggt"
"""Metadata key under which a checkpoint of non-default size stores its VggtConfig as JSON."""


class Vggt(nn.Module):
    """Omits the point and tracking heads: unprojecting the depth maps gives more accurate points."""

    def __init__(self, config: VggtConfig) -> None:
        super().__init__()
        self.config = config
        self.aggregator = Aggregator(config)
        self.camera_head = CameraHead(config)
        self.depth_head = DepthHead(config)


def build_meta_vggt(checkpoint: Checkpoint) -> Vggt:
    return checkpoint.build_meta_model(lambda **fields: Vggt(VggtConfig(**fields)), CONFIG_KEY, "VGGT")


def load_vggt(path: Path, backend: Backend) -> Vggt:
    def get_backend(tensor_name: str) -> Backend:
        if tensor_name.startswith("camera_head."):
            # Stays in fp32, and in host memory until the frames' activations are freed on the device.
            return Backend(torch.device("cpu"), torch.float32)
        if ".output_conv2.2." in tensor_name:
            # The final convolution, which outputs log depth, has negligible cost in fp32.
            return replace(backend, dtype=torch.float32)
        # The projections work on patches, and their outputs are stored for a whole chunk.
        if tensor_name.startswith("depth_head.") and not tensor_name.startswith("depth_head.projects."):
            return replace(backend, dtype=select_depth_head_dtype(backend.dtype))
        return backend

    checkpoint = Checkpoint.from_file(path)
    return checkpoint.load_weights_into(build_meta_vggt(checkpoint), get_backend)
