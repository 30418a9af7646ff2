"""Checkpoint loading. Only safetensors is supported, because unpickling can execute code."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from ..common.errors import SetSolveError
from .devices import Backend

ModuleT = TypeVar("ModuleT", bound=nn.Module)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    shapes: dict[str, tuple[int, ...]]
    """By canonical tensor name."""
    stored_names: dict[str, str]
    """Maps each canonical tensor name to its name in the file."""
    metadata: dict[str, str]

    @classmethod
    def from_file(cls, path: Path) -> "Checkpoint":
        """Reads only the header, which is enough to detect a truncated file."""
        if not path.is_file():
            raise SetSolveError(
                f"The weights file {path} does not exist. Download the weights, or choose another file."
            )
        try:
            with _open_safetensors(path) as file:
                stored_names = {_canonicalize_tensor_name(name): name for name in file.keys()}  # noqa: SIM118
                shapes = {
                    name: tuple(file.get_slice(stored_name).get_shape()) for name, stored_name in stored_names.items()
                }
                return cls(path, shapes, stored_names, file.metadata() or {})
        except SafetensorError as error:
            raise SetSolveError(
                f"The weights file {path.name} is truncated or is not in safetensors format (.pt files are not "
                "supported). Download model.safetensors again."
            ) from error

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the 1D tensors (biases, norms), which any training changes. Hashing all 5 GB takes seconds."""
        digest = hashlib.sha256()
        with _open_safetensors(self.path) as file:
            for name in sorted(name for name, shape in self.shapes.items() if len(shape) == 1):
                digest.update(file.get_tensor(self.stored_names[name]).float().numpy().data)
        return digest.hexdigest()

    def build_meta_model(self, build_model: Callable[..., ModuleT], config_key: str, network_name: str) -> ModuleT:
        """Builds the model on the meta device, and checks its tensor shapes against the file's.

        `build_model` receives the JSON object under the metadata key `config_key` as keyword arguments.
        """
        try:
            with torch.device("meta"):
                model = build_model(**json.loads(self.metadata.get(config_key, "{}")))
        except (TypeError, ValueError, RuntimeError) as error:
            raise SetSolveError(
                f"The metadata key {config_key} of {self.path.name} describes a network that this version cannot "
                "build. Update SetSolve, or choose another file."
            ) from error
        mismatched_names = [
            name for name, tensor in model.state_dict().items() if self.shapes.get(name) != tuple(tensor.shape)
        ]
        if mismatched_names:
            raise SetSolveError(
                f"{self.path.name} does not hold {network_name} weights: {len(mismatched_names)} tensors are missing "
                f"or have a different shape, such as {mismatched_names[0]}. Choose {network_name}'s model.safetensors."
            )
        return model

    def load_weights_into(self, model: ModuleT, get_backend: Callable[[str], Backend]) -> ModuleT:
        """Returns `model`, frozen and in eval mode. `get_backend` maps a tensor name to its device and dtype.

        Tensors are converted one at a time, so the whole fp32 checkpoint is never in memory.
        """

        def convert_tensor(name: str, tensor: Tensor) -> Tensor:
            backend = get_backend(name)
            parent_module = model.get_submodule(name.rpartition(".")[0])
            # Norms and learned tokens are small, and the most sensitive to half precision.
            if not isinstance(parent_module, nn.Linear | nn.modules.conv._ConvNd):
                return tensor.to(backend.device, torch.float32)
            tensor = tensor.to(backend.device, backend.dtype)
            return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor

        with _open_safetensors(self.path) as file:
            state_dict = {
                name: convert_tensor(name, file.get_tensor(self.stored_names[name])) for name in model.state_dict()
            }
        model.load_state_dict(state_dict, assign=True)
        return model.eval().requires_grad_(False)


def _open_safetensors(path: Path) -> safe_open:
    # No mmap: Windows charges the whole mapping, several gigabytes, to the commit limit.
    return safe_open(path, "pt", backend="pread")


def _canonicalize_tensor_name(stored_name: str) -> str:
    """MASt3R's heads alias four tensors as `layer_rn.K` and `layer{K+1}_rn`. A converted file may keep either name."""
    return re.sub(r"\.layer_rn\.(\d)\.", lambda match: f".layer{int(match[1]) + 1}_rn.", stored_name)
