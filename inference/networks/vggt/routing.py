"""TurboVGGT's token routing: which keys and values each frame contributes to each global attention layer.

Every token is always a query. A routing maps frames' tokens to the compressed tokens from which keys and values are
projected. The routings here select tokens and need no training; learned_routing.py pools them with trained weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, Protocol

import torch
from torch import Tensor

from .config import SPECIAL_TOKEN_COUNT
from .grid import TokenGrid
from .options import RoutingOptions

AttentionMode = Literal["auto", "dense"]


@dataclass(frozen=True)
class CompressedTokens:
    tokens: Tensor  # (tokens, channels)
    positions: Tensor  # (tokens, 2) row and column, for RoPE
    log_weights: Tensor | None = None  # (tokens,) bias added to the attention scores

    @classmethod
    def from_frames(cls, tokens: Tensor, positions: Tensor) -> "CompressedTokens":
        """`tokens` is (frames, tokens, channels). All frames have the same `positions`."""
        return cls(tokens.flatten(0, 1), positions.repeat(len(tokens), 1))

    @classmethod
    def from_parts(cls, parts: Sequence["CompressedTokens"]) -> "CompressedTokens":
        return cls(torch.cat([part.tokens for part in parts]), torch.cat([part.positions for part in parts]))


class Routing(Protocol):
    @property
    def source_frames(self) -> Sequence[int]:
        """Ascending indices of the frames that contribute keys to any layer. They depend on no other frame."""

    @property
    def max_kept_ratio(self) -> float:
        """The largest ratio, over the layers, of compressed tokens to the source frames' tokens."""

    def is_global_layer(self, layer_index: int) -> bool:
        """If False, each frame attends only to itself in this layer."""

    def compress_tokens(
        self, layer_index: int, frame_indices: Sequence[int], tokens: Tensor, grid: TokenGrid
    ) -> CompressedTokens:
        """`frame_indices` are ascending source frames; `tokens` (frames, tokens, channels) follow the first norm."""


@dataclass(frozen=True)
class DenseRouting:
    """Keeps all tokens of all frames, as in the published VGGT."""

    source_frames: Sequence[int]
    max_kept_ratio: float = 1.0

    def is_global_layer(self, layer_index: int) -> bool:
        return True

    def compress_tokens(
        self, layer_index: int, frame_indices: Sequence[int], tokens: Tensor, grid: TokenGrid
    ) -> CompressedTokens:
        return CompressedTokens.from_frames(tokens, grid.positions)


@dataclass(frozen=True)
class AnchorRouting:
    """The training-free routing: only a few anchor frames contribute keys.

    The first layers attend within each frame. The next layers use a subsampled grid of each anchor. The middle layers
    match patches across views, which subsampling would break, so from there on anchors keep all their tokens.
    """

    source_frames: Sequence[int]
    layer_count: int
    options: RoutingOptions
    max_kept_ratio: float = 1.0

    def is_global_layer(self, layer_index: int) -> bool:
        return layer_index >= round(self.options.first_global_layer_ratio * self.layer_count)

    def compress_tokens(
        self, layer_index: int, frame_indices: Sequence[int], tokens: Tensor, grid: TokenGrid
    ) -> CompressedTokens:
        if layer_index >= round(self.options.first_matching_layer_ratio * self.layer_count):
            return CompressedTokens.from_frames(tokens, grid.positions)
        stride = self.options.subsampling_stride_patches
        token_indices = _build_subsampling_indices(grid.row_count, grid.column_count, stride, tokens.device)
        return CompressedTokens.from_frames(tokens[:, token_indices], grid.positions[token_indices])


class KeyCountingRouting:
    """Wraps a routing and counts the keys that it produces."""

    def __init__(self, routing: Routing) -> None:
        self._routing = routing
        self.source_frames = routing.source_frames
        self.max_kept_ratio = routing.max_kept_ratio
        self._key_count = 0
        self._tokens_per_frame = 0

    def is_global_layer(self, layer_index: int) -> bool:
        return self._routing.is_global_layer(layer_index)

    def compress_tokens(
        self, layer_index: int, frame_indices: Sequence[int], tokens: Tensor, grid: TokenGrid
    ) -> CompressedTokens:
        compressed = self._routing.compress_tokens(layer_index, frame_indices, tokens, grid)
        self._key_count += len(compressed.tokens)
        self._tokens_per_frame = tokens.shape[1]
        return compressed

    def compute_key_ratio(self, frame_count: int, layer_count: int) -> float:
        """Keys per query, relative to dense attention."""
        local_layer_count = sum(not self.is_global_layer(layer_index) for layer_index in range(layer_count))
        return (self._key_count / self._tokens_per_frame + local_layer_count) / (frame_count * layer_count)


@lru_cache(maxsize=2)
def _build_subsampling_indices(row_count: int, column_count: int, stride: int, device: torch.device) -> Tensor:
    """Token indices of the special tokens and of a strided grid of patches."""
    patch_indices = torch.arange(row_count * column_count).view(row_count, column_count)
    kept_indices = patch_indices[::stride, ::stride].flatten()
    return torch.cat([torch.arange(SPECIAL_TOKEN_COUNT), SPECIAL_TOKEN_COUNT + kept_indices]).to(device)
