"""The MASt3R model (Leroy et al. 2024). Submodule names match the published checkpoint."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn

from ..checkpoint import Checkpoint
from ..devices import Backend
from ..layers.block import Block, CrossBlock
from ..layers.patches import PatchEmbedding
from ..layers.rope import Rope
from .config import LAYER_NORM_EPS, PATCH_SIZE_PX, Mast3rConfig
from .head import ViewHead
from .prediction import PairPrediction

CONFIG_KEY = "setsolve.mast3r"
"""Metadata key under which a checkpoint of non-default size stores its Mast3rConfig as JSON."""


class Mast3r(nn.Module):
    """Encoder tokens are (batch, rows, columns, channels)."""

    def __init__(self, config: Mast3rConfig) -> None:
        super().__init__()
        self.config = config
        self.patch_embed = PatchEmbedding(config.channels, PATCH_SIZE_PX, mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5))
        self.enc_blocks = nn.ModuleList(
            Block(config.channels, config.heads, LAYER_NORM_EPS, use_layer_scale=False)
            for _ in range(config.encoder_layers)
        )
        self.enc_norm = nn.LayerNorm(config.channels, LAYER_NORM_EPS)
        self.dec_norm = nn.LayerNorm(config.decoder_channels, LAYER_NORM_EPS)
        self.decoder_embed = nn.Linear(config.channels, config.decoder_channels)
        self.dec_blocks = _create_decoder_blocks(config)
        self.dec_blocks2 = _create_decoder_blocks(config)
        self.downstream_head1 = ViewHead(config)
        self.downstream_head2 = ViewHead(config)

    def encode_images(self, images: Tensor, prompts: Tensor | None = None) -> Tensor:
        """`images` is 8-bit RGB. `prompts`, (layers, prompts, channels), are prepended to each block's input."""
        grid_shape = images.shape[1] // PATCH_SIZE_PX, images.shape[2] // PATCH_SIZE_PX
        prompt_count = 0 if prompts is None else prompts.shape[1]
        rope = _build_rope(*grid_shape, prompt_count, self.config.channels // self.config.heads, images.device)
        tokens = self.patch_embed(images)
        for layer_index, block in enumerate(self.enc_blocks):
            if prompts is not None:
                tokens = torch.cat([prompts[layer_index].expand(len(tokens), -1, -1), tokens], dim=1)
            tokens = block(tokens, rope)[:, prompt_count:]
        return self.enc_norm(tokens).unflatten(1, grid_shape)

    def forward(self, first_tokens: Tensor, second_tokens: Tensor) -> PairPrediction:
        """Each field of the result has the batch as its second axis, after the view."""
        heads = (self.downstream_head1, self.downstream_head2)
        view_features = self._decode_pair(first_tokens, second_tokens, needs_second_view=True)
        view_outputs = [
            (*head.dpt(features), *head.compute_descriptors(features))
            for head, features in zip(heads, view_features, strict=True)
        ]
        return PairPrediction(*(torch.stack(outputs) for outputs in zip(*view_outputs, strict=True)))

    def predict_first_pointmap(self, first_tokens: Tensor, second_tokens: Tensor) -> Tensor:
        """Only the first view's pointmap, which is all that the prompt-tuning losses use."""
        first_features, _ = self._decode_pair(first_tokens, second_tokens, needs_second_view=False)
        pointmap, _ = self.downstream_head1.dpt(first_features)
        return pointmap

    def _decode_pair(self, first_tokens: Tensor, second_tokens: Tensor, needs_second_view: bool) -> list[list[Tensor]]:
        """For each view, the four token tensors that its head takes."""
        config = self.config
        grid_shape = first_tokens.shape[1:3]
        rope = _build_rope(*grid_shape, 0, config.decoder_channels // config.decoder_heads, first_tokens.device)
        view_features = [[first_tokens], [second_tokens]]
        first_state, second_state = (
            self.decoder_embed(tokens.flatten(1, 2).to(self.decoder_embed.weight.dtype)).float()
            for tokens in (first_tokens, second_tokens)
        )
        for layer_index, (first_block, second_block) in enumerate(zip(self.dec_blocks, self.dec_blocks2, strict=True)):
            is_last_layer = layer_index == config.decoder_layers - 1
            next_first_state = first_block(first_state, second_state, rope)
            if needs_second_view or not is_last_layer:
                second_state = second_block(second_state, first_state, rope)
            first_state = next_first_state
            if is_last_layer or layer_index in config.head_layers:
                for features, state in zip(view_features, (first_state, second_state), strict=True):
                    features.append((self.dec_norm(state) if is_last_layer else state).unflatten(1, grid_shape))
        return view_features


def _create_decoder_blocks(config: Mast3rConfig) -> nn.ModuleList:
    return nn.ModuleList(
        CrossBlock(config.decoder_channels, config.decoder_heads, LAYER_NORM_EPS) for _ in range(config.decoder_layers)
    )


@cache
def _build_rope(row_count: int, column_count: int, prompt_count: int, head_channels: int, device: torch.device) -> Rope:
    """Prompts have position (0, 0). If there are any, patch positions start at (1, 1)."""
    patch_positions = torch.cartesian_prod(torch.arange(row_count), torch.arange(column_count)) + (prompt_count > 0)
    positions = torch.cat([patch_positions.new_zeros(prompt_count, 2), patch_positions])
    return Rope.from_positions(positions.to(device), head_channels)


def build_meta_mast3r(checkpoint: Checkpoint) -> Mast3r:
    return checkpoint.build_meta_model(lambda **fields: Mast3r(Mast3rConfig(**fields)), CONFIG_KEY, "MASt3R")


def load_mast3r(path: Path, backend: Backend) -> Mast3r:
    # Matching uses the per-pixel gradient of the ray directions, which half precision does not resolve.
    fp32_backend = replace(backend, dtype=torch.float32)
    checkpoint = Checkpoint.from_file(path)
    return checkpoint.load_weights_into(
        build_meta_mast3r(checkpoint), lambda tensor_name: fp32_backend if ".dpt." in tensor_name else backend
    )
