"""The per-frame image encoder: DINOv2 with register tokens."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..layers.block import Block
from ..layers.patches import PatchEmbedding
from .config import PATCH_SIZE_PX, REGISTER_TOKEN_COUNT, SPECIAL_TOKEN_COUNT, VggtConfig

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_LAYER_NORM_EPS = 1e-6


class Encoder(nn.Module):
    def __init__(self, config: VggtConfig) -> None:
        super().__init__()
        self._grid_size = config.image_size // PATCH_SIZE_PX
        self.patch_embed = PatchEmbedding(config.channels, PATCH_SIZE_PX, _IMAGENET_MEAN, _IMAGENET_STD)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, config.channels))
        self.register_tokens = nn.Parameter(torch.zeros(1, REGISTER_TOKEN_COUNT, config.channels))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + self._grid_size**2, config.channels))
        self.blocks = nn.ModuleList(
            Block(config.channels, config.heads, _LAYER_NORM_EPS) for _ in range(config.encoder_layers)
        )
        self.norm = nn.LayerNorm(config.channels, _LAYER_NORM_EPS)

    def interpolate_position_embedding(self, row_count: int, column_count: int) -> Tensor:
        # On the CPU, because not every device implements antialiased interpolation.
        embedding = self.pos_embed[:, 1:].cpu().unflatten(1, (self._grid_size, self._grid_size)).permute(0, 3, 1, 2)
        embedding = functional.interpolate(embedding, (row_count, column_count), mode="bicubic", antialias=True)
        return embedding.flatten(2).transpose(1, 2).contiguous().to(self.pos_embed.device)

    def forward(self, images: Tensor, position_embedding: Tensor) -> Tensor:
        """8-bit RGB (frames, height, width, 3) to patch tokens (frames, patches, channels)."""
        patch_tokens = self.patch_embed(images) + position_embedding
        special_tokens = torch.cat([self.cls_token + self.pos_embed[:, :1], self.register_tokens], dim=1)
        tokens = torch.cat([special_tokens.expand(len(images), -1, -1), patch_tokens], dim=1)
        for block in self.blocks:
            tokens = block(tokens)
        return self.norm(tokens[:, SPECIAL_TOKEN_COUNT:])
