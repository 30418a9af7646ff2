"""Adapter files: the trained gates and compressors for one checkpoint. docs/formats.md specifies the format."""

import hashlib
import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ...common.atomic_write import check_writable, create_staging_directory
from ...common.errors import SetSolveError
from ..checkpoint import Checkpoint
from .config import VggtConfig
from .learned_routing import Compressors

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_METADATA_KEY = "setsolve.adapter"
# The JSON keys are part of the released format, and do not follow renames of the fields.
_FIELD_BY_JSON_KEY = {
    "format": "format_version",
    "base": "checkpoint_fingerprint",
    "digest": "tensor_digest",
    "fewest_frames": "min_frame_count",
    "most_frames": "max_frame_count",
    "report": "report",
}


@dataclass(frozen=True)
class AdapterHeader:
    format_version: int
    checkpoint_fingerprint: str
    tensor_digest: str
    min_frame_count: int
    max_frame_count: int
    """In this inclusive range it is more accurate than training-free routing, and no slower. Both are 0 if never."""
    report: str

    @classmethod
    def from_json_object(cls, json_object: dict[str, Any]) -> "AdapterHeader":
        return cls(**{field_name: json_object[key] for key, field_name in _FIELD_BY_JSON_KEY.items()})

    def to_json_object(self) -> dict[str, Any]:
        return {key: getattr(self, field_name) for key, field_name in _FIELD_BY_JSON_KEY.items()}


@dataclass(frozen=True)
class Adapter:
    path: Path
    header: AdapterHeader
    compressors: Compressors

    def is_preferred_for(self, frame_count: int) -> bool:
        return self.header.min_frame_count <= frame_count <= self.header.max_frame_count


def write_adapter(
    path: Path, compressors: Compressors, checkpoint: Checkpoint, preferred_frame_counts: range, report: str
) -> None:
    """Replaces an existing file atomically."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in compressors.state_dict().items()}
    header = AdapterHeader(
        format_version=FORMAT_VERSION,
        checkpoint_fingerprint=checkpoint.fingerprint,
        tensor_digest=_compute_tensor_digest(tensors),
        min_frame_count=min(preferred_frame_counts, default=0),
        max_frame_count=max(preferred_frame_counts, default=0),
        report=report,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with create_staging_directory(path.parent) as staging_directory:
        staged_path = staging_directory / "draft"
        staged_path.write_bytes(save(tensors, {_METADATA_KEY: json.dumps(header.to_json_object())}))
        staged_path.replace(path)


def check_adapter_destination(path: Path) -> None:
    """Raises SetSolveError if `path` is not writable, or exists and is not an adapter."""
    check_writable(path.parent)
    try:
        is_other_file = path.exists() and _METADATA_KEY not in Checkpoint.from_file(path).metadata
    except SetSolveError:
        is_other_file = True
    if is_other_file:
        raise SetSolveError(f"{path} is not an adapter and would be overwritten. Choose another file name.")


def read_adapter(path: Path, checkpoint: Checkpoint, config: VggtConfig) -> Adapter:
    if not path.is_file():
        raise SetSolveError(f"The adapter {path} does not exist. Choose another adapter, or none.")
    try:
        with safe_open(path, "pt") as file:
            json_object = json.loads((file.metadata() or {})[_METADATA_KEY])
            if json_object["format"] > FORMAT_VERSION:
                raise SetSolveError(
                    f"The adapter {path.name} was written by a newer SetSolve (format {json_object['format']}; this "
                    f"version reads format {FORMAT_VERSION}). Update SetSolve to use it."
                )
            header = AdapterHeader.from_json_object(json_object)
            if header.checkpoint_fingerprint != checkpoint.fingerprint:
                raise SetSolveError(
                    f"The adapter {path.name} was tuned for other weights than {checkpoint.path.name}. "
                    "Use it with its original weights, or tune again."
                )
            compressors = Compressors(config)
            tensors = {name: file.get_tensor(name) for name in compressors.state_dict()}
        if _compute_tensor_digest(tensors) != header.tensor_digest:
            raise ValueError("The tensors' SHA-256 does not match the digest in the header.")
        compressors.load_state_dict(tensors)
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise SetSolveError(f"{path.name} is damaged, or is not an adapter. Copy it again, or tune again.") from error
    return Adapter(path, header, compressors.requires_grad_(False))


def find_preferred_adapter(
    directory: Path, checkpoint: Checkpoint, config: VggtConfig, frame_count: int
) -> Adapter | None:
    """The newest adapter in `directory` that matches `checkpoint` and is preferred for `frame_count`."""
    for path in sorted(directory.glob("*.safetensors"), key=lambda path: -path.stat().st_mtime):
        try:
            adapter = read_adapter(path, checkpoint, config)
        except SetSolveError as error:
            logger.debug("Skipped adapter %s: %s", path.name, error)
            continue
        logger.debug(
            "Adapter %s is preferred for %d to %d frames; the shot has %d.",
            path.name,
            adapter.header.min_frame_count,
            adapter.header.max_frame_count,
            frame_count,
        )
        if adapter.is_preferred_for(frame_count):
            return adapter
    logger.info("No adapter in %s is preferred for %s at %d frames.", directory, checkpoint.path.name, frame_count)
    return None


def _compute_tensor_digest(tensors: dict[str, Tensor]) -> str:
    values = torch.cat([tensors[name].flatten() for name in sorted(tensors)])
    return hashlib.sha256(values.numpy().data).hexdigest()
