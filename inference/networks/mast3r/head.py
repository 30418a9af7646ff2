"""Prediction heads: one view's pointmap and descriptors, from its encoder and decoder tokens."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..layers.block import Mlp
from ..layers.dpt import FeatureFusion, create_conv3x3, create_resize_layers, resize_bilinear
from .config import DESCRIPTOR_CHANNELS, PATCH_SIZE_PX, Mast3rConfig


class PointmapHead(nn.Module):
    def __init__(self, config: Mast3rConfig) -> None:
        super().__init__()
        token_channels = (config.channels, *[config.decoder_channels] * 3)
        resize_layers = create_resize_layers(config.level_channels)
        self.act_postprocess = nn.ModuleList(
            nn.Sequential(nn.Conv2d(in_channels, out_channels, 1), resize_layer)
            for in_channels, out_channels, resize_layer in zip(
                token_channels, config.level_channels, resize_layers, strict=True
            )
        )
        self.scratch = FeatureFusion(config.level_channels, config.fusion_channels, skip_after_relu=False)
        hidden_channels = config.fusion_channels // 2
        self.head = nn.ModuleDict(
            {
                "0": create_conv3x3(config.fusion_channels, hidden_channels),
                "2": create_conv3x3(hidden_channels, hidden_channels),
                "4": nn.Conv2d(hidden_channels, 4, 1),
            }
        )

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Four (batch, rows, columns, channels) tensors to a pointmap (batch, height, width, 3) and its confidence."""
        levels = [
            layer(tokens.permute(0, 3, 1, 2)) for layer, tokens in zip(self.act_postprocess, features, strict=True)
        ]
        fused = self.head["0"](self.scratch(levels, [_get_doubled_size(level) for level in levels]))
        hidden = self.head["2"](resize_bilinear(fused, _get_doubled_size(fused))).relu_()
        output = self.head["4"](hidden).permute(0, 2, 3, 1).float()
        # The first three channels are a direction, scaled by log(1 + distance).
        log_distance = torch.linalg.vector_norm(output[..., :3], dim=-1, keepdim=True)
        pointmap = output[..., :3] * (log_distance.expm1() / log_distance.clamp(min=1e-8))
        return pointmap, 1 + output[..., 3].exp()


class ViewHead(nn.Module):
    def __init__(self, config: Mast3rConfig) -> None:
        super().__init__()
        channels = config.channels + config.decoder_channels
        self.dpt = PointmapHead(config)
        self.head_local_features = Mlp(
            channels, config.descriptor_widening * channels, (DESCRIPTOR_CHANNELS + 1) * PATCH_SIZE_PX**2
        )

    def compute_descriptors(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Descriptors (batch, height, width, 24) in the weights' dtype, and their confidence."""
        dtype = self.head_local_features.fc1.weight.dtype
        patches = self.head_local_features(torch.cat([features[0], features[-1]], dim=-1).to(dtype))
        # Pixel shuffle, with channels last.
        patches = patches.unflatten(-1, (-1, PATCH_SIZE_PX, PATCH_SIZE_PX))
        pixels = patches.permute(0, 1, 4, 2, 5, 3).flatten(3, 4).flatten(1, 2)
        return functional.normalize(pixels[..., :-1], dim=-1), pixels[..., -1].float().exp()


def _get_doubled_size(features: Tensor) -> tuple[int, int]:
    return 2 * features.shape[2], 2 * features.shape[3]
