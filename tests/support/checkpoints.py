"""Writes safetensors checkpoints with synthetic weights."""

import json
import math
from dataclasses import asdict

import torch
from safetensors.numpy import save_file

from setsolve.inference.common.parallel import map_in_threads
from setsolve.inference.networks.mast3r import model as mast3r
from setsolve.inference.networks.mast3r.config import Mast3rConfig
from setsolve.inference.networks.vggt import model as vggt
from setsolve.inference.networks.vggt.config import VggtConfig

from .paths import GOLDEN_DIRECTORY
from .synthetic_weights import synthetic_tensor

SMALL_VGGT_CONFIG = VggtConfig(
    channels=64,
    heads=2,
    encoder_layers=1,
    layers=12,
    head_layers=(2, 5, 8, 11),
    camera_layers=1,
    level_channels=(16, 16, 32, 32),
    fusion_channels=16,
    image_size=112,
)


SMALL_MAST3R_CONFIG = Mast3rConfig(
    channels=64,
    heads=2,
    encoder_layers=2,
    decoder_channels=32,
    decoder_heads=2,
    decoder_layers=3,
    head_layers=(0, 1),
    level_channels=(8, 8, 16, 16),
    fusion_channels=16,
    image_size=96,
)
_TENSOR_LIST_FILES = {"vggt": "vggt_1b.tensors.json", "mast3r": "mast3r.tensors.json"}
_UNUSED_HEADS = ("point_head.", "track_head.")
_HEADER_LENGTH_BYTES = 8


def write_full_size_checkpoint(path, quiet=False, network="vggt"):
    """Has every tensor of the published checkpoint. Those of the heads that are never loaded are zero."""
    shapes = _read_published_shapes(network)
    header = {}
    offset = 0
    for name, shape in shapes.items():
        size_bytes = 4 * math.prod(shape)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [offset, offset + size_bytes]}
        offset += size_bytes
    header_bytes = json.dumps(header, separators=(",", ":")).encode()
    header_bytes += b" " * (-len(header_bytes) % 8)
    with path.open("wb") as file:
        file.write(len(header_bytes).to_bytes(_HEADER_LENGTH_BYTES, "little") + header_bytes)
        file.truncate(file.tell() + offset)
    return _write_tensors(path, [name for name in shapes if not name.startswith(_UNUSED_HEADS)], quiet)


def switch_checkpoint_profile(path, quiet, network):
    """Rewrites only the tensors of a full-size checkpoint that differ between the normal and the quiet profile."""

    def depends_on_profile(name, shape):
        small_shape = [min(side, 9) for side in shape]
        return (synthetic_tensor(name, small_shape) != synthetic_tensor(name, small_shape, quiet=True)).any()

    shapes = _read_published_shapes(network)
    return _write_tensors(path, [name for name, shape in shapes.items() if depends_on_profile(name, shape)], quiet)


def _read_published_shapes(network):
    return json.loads((GOLDEN_DIRECTORY / _TENSOR_LIST_FILES[network]).read_text())["tensors"]


def _write_tensors(path, names, quiet):
    """One at a time, so that 5 GB need not fit in memory."""
    with path.open("r+b") as file:
        header = json.loads(file.read(int.from_bytes(file.read(_HEADER_LENGTH_BYTES), "little")))
        data_offset = file.tell()
        tensors = map_in_threads(lambda name: synthetic_tensor(name, header[name]["shape"], quiet=quiet), names)
        for name, tensor in zip(names, tensors, strict=True):
            file.seek(data_offset + header[name]["data_offsets"][0])
            file.write(tensor.data)
    return path


def write_small_checkpoint(path, modify_tensors=lambda tensors: None, config=SMALL_VGGT_CONFIG):
    model_class = vggt.Vggt if isinstance(config, VggtConfig) else mast3r.Mast3r
    with torch.device("meta"):
        state_dict = model_class(config).state_dict()
    tensors = {name: synthetic_tensor(name, tensor.shape) for name, tensor in state_dict.items()}
    modify_tensors(tensors)
    return write_checkpoint(path, tensors, config)


def write_checkpoint(path, tensors, config):
    config_key = vggt.CONFIG_KEY if isinstance(config, VggtConfig) else mast3r.CONFIG_KEY
    save_file(tensors, path, metadata={config_key: json.dumps(asdict(config))})
    return path
