"""The aggregator: alternating frame-wise and global attention blocks, applied to one chunk of frames at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from ..layers.attention import KeyValues
from ..layers.block import Block
from ..layers.rope import Rope
from .config import PATCH_SIZE_PX, REGISTER_TOKEN_COUNT, SPECIAL_TOKEN_COUNT, VggtConfig
from .encoder import Encoder
from .grid import TokenGrid
from .routing import Routing

_LAYER_NORM_EPS = 1e-5


class GlobalBlock(Block):
    """TurboVGGT's block: every token is a query, and keys and values come from a routing's compressed tokens."""

    def compute_context(
        self, tokens: Tensor, frame_indices: Sequence[int], layer_index: int, routing: Routing, grid: TokenGrid
    ) -> KeyValues:
        compressed = routing.compress_tokens(layer_index, frame_indices, self.normalize_attention_input(tokens), grid)
        rope = Rope.from_positions(compressed.positions, self.attn.channels // self.attn.heads)
        return replace(self.attn.compute_key_values(compressed.tokens[None], rope), log_weights=compressed.log_weights)


class Aggregator(nn.Module):
    def __init__(self, config: VggtConfig) -> None:
        super().__init__()
        channels, heads = config.channels, config.heads
        self._head_channels = channels // heads
        self.patch_embed = Encoder(config)
        # On axis 1, index 0 is for the reference frame and index 1 for all other frames.
        self.camera_token = nn.Parameter(torch.zeros(1, 2, 1, channels))
        self.register_token = nn.Parameter(torch.zeros(1, 2, REGISTER_TOKEN_COUNT, channels))
        self.frame_blocks = nn.ModuleList(
            Block(channels, heads, _LAYER_NORM_EPS, use_qk_norm=True) for _ in range(config.layers)
        )
        self.global_blocks = nn.ModuleList(
            GlobalBlock(channels, heads, _LAYER_NORM_EPS, use_qk_norm=True) for _ in range(config.layers)
        )

    def build_token_grid(self, height_px: int, width_px: int) -> TokenGrid:
        row_count, column_count = height_px // PATCH_SIZE_PX, width_px // PATCH_SIZE_PX
        patch_positions = torch.cartesian_prod(torch.arange(row_count), torch.arange(column_count)) + 1
        special_positions = patch_positions.new_zeros(SPECIAL_TOKEN_COUNT, 2)
        positions = torch.cat([special_positions, patch_positions]).to(self.camera_token.device)
        rope = Rope.from_positions(positions, self._head_channels)
        position_embedding = self.patch_embed.interpolate_position_embedding(row_count, column_count)
        return TokenGrid(row_count, column_count, positions, rope, position_embedding)

    def embed_images(self, images: Tensor, starts_with_reference: bool, grid: TokenGrid) -> Tensor:
        """8-bit RGB (frames, height, width, 3) to (frames, tokens, channels), with the special tokens first."""
        reference_tokens, other_tokens = torch.cat([self.camera_token, self.register_token], dim=2).unbind(1)
        first_frame_tokens = reference_tokens if starts_with_reference else other_tokens
        special_tokens = torch.cat([first_frame_tokens, other_tokens.expand(len(images) - 1, -1, -1)])
        return torch.cat([special_tokens, self.patch_embed(images, grid.position_embedding)], dim=1)

    def get_global_block(self, layer_index: int) -> GlobalBlock:
        return cast(GlobalBlock, self.global_blocks[layer_index])
