"""TurboVGGT's learned token compression.

A gate routes each frame to a branch, which pools the frame's patch tokens x with the matrix W = F_w(x) + B, of shape
(pooled tokens, patches). The entries of W are parameterised by a patch's offset from the pooled token's position, so
they apply to any aspect ratio. Initially F_w is zero, and B is one at zero offset, which subsamples a regular grid.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate

import torch
from torch import Tensor, nn

from ..layers.block import Mlp
from ..transfers import copy_to_device
from .config import SPECIAL_TOKEN_COUNT, VggtConfig
from .grid import TokenGrid
from .routing import CompressedTokens

BRANCH_STRIDES = (2, 3, 4)
"""A branch outputs one token per stride**2 patches."""
_HIDDEN_CHANNELS = 64
# By branch. A pooling window covers the patches that are less than one stride from its centre on both axes.
_WINDOW_AREAS = [(2 * stride - 1) ** 2 for stride in BRANCH_STRIDES]
_FIRST_MIXER_CHANNELS = [0, *accumulate(_WINDOW_AREAS)]


class Compressor(nn.Module):
    """The gate and branches of one global layer. `gate`, `mixer` (F_w) and `bias` (B) are adapter tensor names."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = Mlp(channels, _HIDDEN_CHANNELS, len(BRANCH_STRIDES))
        self.mixer = Mlp(channels, _HIDDEN_CHANNELS, sum(_WINDOW_AREAS))
        self.bias = nn.Parameter(torch.cat([torch.eye(area)[area // 2] for area in _WINDOW_AREAS]))
        for parameter in (*self.gate.fc2.parameters(), *self.mixer.fc2.parameters()):
            nn.init.zeros_(parameter)

    def compute_branch_log_probabilities(self, patches: Tensor) -> Tensor:
        """(frames, patches, channels) to (frames, branches)."""
        return self.gate(patches.mean(dim=1, dtype=torch.float32)).log_softmax(dim=-1)

    def forward(self, patches: Tensor, branch_index: int, grid: TokenGrid) -> CompressedTokens:
        frame_count, patch_count, _ = patches.shape
        layout = _build_pooling_layout(grid.row_count, grid.column_count, branch_index, patches.device)
        pooled_count = len(layout.center_patch_indices)
        entries = (self.mixer(patches.float()) + self.bias).flatten(1)[:, layout.mixer_indices].to(patches.dtype)
        flat_matrix = patches.new_zeros(frame_count, pooled_count * patch_count).index_copy(
            1, layout.matrix_indices, entries
        )
        pooled_tokens = flat_matrix.unflatten(1, (pooled_count, -1)) @ patches
        positions = grid.positions[SPECIAL_TOKEN_COUNT:][layout.center_patch_indices]
        return CompressedTokens.from_frames(pooled_tokens, positions)


class Compressors(nn.ModuleList):
    def __init__(self, config: VggtConfig) -> None:
        super().__init__(Compressor(config.channels) for _ in range(config.layers))

    def get_compressor(self, layer_index: int) -> Compressor:
        compressor = self[layer_index]
        assert isinstance(compressor, Compressor)
        return compressor


@dataclass(frozen=True)
class LearnedRouting:
    """Hard routing: every frame contributes keys through its most probable branch."""

    source_frames: Sequence[int]
    compressors: Compressors
    max_kept_ratio: float = 0.3

    def is_global_layer(self, layer_index: int) -> bool:
        return True

    def select_branches(self, layer_index: int, frame_indices: Sequence[int], patches: Tensor) -> list[int]:
        compressor = self.compressors.get_compressor(layer_index)
        return compressor.compute_branch_log_probabilities(patches).argmax(dim=1).tolist()

    def compress_tokens(
        self, layer_index: int, frame_indices: Sequence[int], tokens: Tensor, grid: TokenGrid
    ) -> CompressedTokens:
        compressor = self.compressors.get_compressor(layer_index)
        uncompressed, frame_indices, patches = _split_compressible_tokens(frame_indices, tokens, grid)
        branch_indices = torch.tensor(self.select_branches(layer_index, frame_indices, patches))
        parts = [uncompressed]
        for branch_index in branch_indices.unique().tolist():
            rows = copy_to_device((branch_indices == branch_index).nonzero()[:, 0], patches.device)
            parts.append(compressor(patches[rows], branch_index, grid))
        return CompressedTokens.from_parts(parts)


@dataclass(frozen=True)
class SoftRouting:
    """For training: every branch contributes keys, weighted in the attention by the gate's probability.

    This is differentiable, and equals LearnedRouting once the probabilities are one-hot.
    """

    source_frames: Sequence[int]
    compressors: Compressors
    max_kept_ratio: float = 0.5
    log_probabilities: dict[int, Tensor] = field(default_factory=dict)
    """(frames, branches) by layer index, recorded in the forward pass. Each training step needs a new SoftRouting."""

    def is_global_layer(self, layer_index: int) -> bool:
        return True

    def compress_tokens(
        self, layer_index: int, frame_indices: Sequence[int], tokens: Tensor, grid: TokenGrid
    ) -> CompressedTokens:
        compressor = self.compressors.get_compressor(layer_index)
        uncompressed, frame_indices, patches = _split_compressible_tokens(frame_indices, tokens, grid)
        log_probabilities = compressor.compute_branch_log_probabilities(patches)
        # Ignores the recomputation of gradient checkpointing, whose result would keep the layer's activations alive.
        self.log_probabilities.setdefault(layer_index, log_probabilities)
        parts = [compressor(patches, branch_index, grid) for branch_index in range(len(BRANCH_STRIDES))]
        branch_log_weights = [
            branch_log_probabilities.repeat_interleave(len(part.tokens) // len(frame_indices))
            for branch_log_probabilities, part in zip(log_probabilities.T, parts, strict=True)
        ]
        combined = CompressedTokens.from_parts([uncompressed, *parts])
        log_weights = torch.cat([log_probabilities.new_zeros(len(uncompressed.tokens)), *branch_log_weights])
        return CompressedTokens(combined.tokens, combined.positions, log_weights)

    def compute_sparsity_loss(self) -> Tensor:
        """The expected ratio of pooled tokens to patches, summed over layers and frames."""
        log_probabilities = torch.stack(list(self.log_probabilities.values()))
        return (log_probabilities.exp() / log_probabilities.new_tensor(BRANCH_STRIDES) ** 2).sum()

    def compute_entropy_loss(self) -> Tensor:
        """The gates' entropy, averaged over frames and summed over layers."""
        log_probabilities = torch.stack(list(self.log_probabilities.values()))
        return -(log_probabilities.exp() * log_probabilities).sum(dim=2).mean(dim=1).sum()


def _split_compressible_tokens(
    frame_indices: Sequence[int], tokens: Tensor, grid: TokenGrid
) -> tuple[CompressedTokens, Sequence[int], Tensor]:
    """Returns the tokens that are never compressed, then the non-reference frames' indices and patch tokens."""
    reference_count = int(frame_indices[0] == 0)
    reference_tokens = CompressedTokens.from_frames(tokens[:reference_count], grid.positions)
    special_tokens = CompressedTokens.from_frames(
        tokens[reference_count:, :SPECIAL_TOKEN_COUNT], grid.positions[:SPECIAL_TOKEN_COUNT]
    )
    uncompressed = CompressedTokens.from_parts([reference_tokens, special_tokens])
    return uncompressed, frame_indices[reference_count:], tokens[reference_count:, SPECIAL_TOKEN_COUNT:]


@dataclass(frozen=True)
class _PoolingLayout:
    """The sparsity pattern of W for one branch and grid size."""

    center_patch_indices: Tensor  # (pooled tokens,) the patch at the centre of each pooling window
    mixer_indices: Tensor  # (non-zero entries,) into the flattened mixer output, (patches, offsets)
    matrix_indices: Tensor  # (non-zero entries,) into the flattened W, (pooled tokens, patches)


@lru_cache(maxsize=12)
def _build_pooling_layout(row_count: int, column_count: int, branch_index: int, device: torch.device) -> _PoolingLayout:
    stride = BRANCH_STRIDES[branch_index]
    pooled_count = max(row_count * column_count // stride**2, 1)
    scanline_count = max(round(row_count / stride), 1)
    # Centres are spaced evenly along the concatenated scanlines, which gives exactly pooled_count on any grid.
    scanline_positions = (torch.arange(pooled_count, dtype=torch.float64) + 0.5) * scanline_count / pooled_count
    center_rows = ((scanline_positions.floor() + 0.5) * row_count / scanline_count).long()
    center_columns = (scanline_positions.frac() * column_count).long()

    axis_offsets = torch.arange(1 - stride, stride)
    row_offsets, column_offsets = torch.cartesian_prod(axis_offsets, axis_offsets).T
    rows = center_rows[:, None] + row_offsets
    columns = center_columns[:, None] + column_offsets
    is_inside = (rows >= 0) & (rows < row_count) & (columns >= 0) & (columns < column_count)
    pooled_indices, offset_indices = is_inside.nonzero().T
    patch_indices = rows[pooled_indices, offset_indices] * column_count + columns[pooled_indices, offset_indices]
    mixer_indices = patch_indices * sum(_WINDOW_AREAS) + _FIRST_MIXER_CHANNELS[branch_index] + offset_indices
    return _PoolingLayout(
        center_patch_indices=(center_rows * column_count + center_columns).to(device),
        mixer_indices=mixer_indices.to(device),
        matrix_indices=(pooled_indices * row_count * column_count + patch_indices).to(device),
    )
