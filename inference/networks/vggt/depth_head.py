"""The DPT depth head: per-frame depth and confidence from the tokens of four aggregator layers."""

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor, nn

from ..layers.dpt import FeatureFusion, create_conv3x3, create_resize_layers, resize_bilinear
from ..layers.fused import apply_layer_norm
from .config import PATCH_SIZE_PX, SPECIAL_TOKEN_COUNT, VggtConfig

_HIDDEN_CHANNELS = 32


def select_depth_head_dtype(network_dtype: torch.dtype) -> torch.dtype:
    """bf16 would add 0.1% of noise between neighbouring pixels, which tilts the normals. fp16 adds a tenth of that."""
    return torch.float32 if network_dtype == torch.bfloat16 else network_dtype


class DepthHead(nn.Module):
    def __init__(self, config: VggtConfig) -> None:
        super().__init__()
        token_channels = 2 * config.channels
        self.norm = nn.LayerNorm(token_channels, 1e-5)
        self.projects = nn.ModuleList(nn.Conv2d(token_channels, channels, 1) for channels in config.level_channels)
        self.resize_layers = nn.ModuleList(create_resize_layers(config.level_channels))
        self.scratch = FeatureFusion(config.level_channels, config.fusion_channels, skip_after_relu=True)
        reduction_conv = create_conv3x3(config.fusion_channels, config.fusion_channels // 2)
        hidden_conv = create_conv3x3(config.fusion_channels // 2, _HIDDEN_CHANNELS)
        output_conv = nn.Conv2d(_HIDDEN_CHANNELS, 2, 1)
        # Registered only under the checkpoint's names: a tuple does not add its modules to the state dict.
        self._output_convs = (reduction_conv, hidden_conv, output_conv)
        self.scratch.output_conv1 = reduction_conv
        self.scratch.output_conv2 = nn.Sequential(hidden_conv, nn.ReLU(), output_conv)

    def project_level(self, level_index: int, tokens: Tensor, height_px: int, width_px: int) -> Tensor:
        """Projects one layer's tokens (frames, tokens, channels) to a feature map, a third of their size in memory."""
        patches = apply_layer_norm(tokens, self.norm, next(self.projects.parameters()).dtype)[:, SPECIAL_TOKEN_COUNT:]
        features = patches.unflatten(1, (height_px // PATCH_SIZE_PX, width_px // PATCH_SIZE_PX)).permute(0, 3, 1, 2)
        return _add_position_embedding(self.projects[level_index](features), width_px / height_px)

    def forward(self, levels: Sequence[Tensor], height_px: int, width_px: int) -> tuple[Tensor, Tensor]:
        """The four projected levels to depth and confidence, each (frames, height, width)."""
        reduction_conv, hidden_conv, output_conv = self._output_convs
        dtype = reduction_conv.weight.dtype
        levels = [resize_layer(level.to(dtype)) for resize_layer, level in zip(self.resize_layers, levels, strict=True)]
        finest_size = (8 * height_px // PATCH_SIZE_PX, 8 * width_px // PATCH_SIZE_PX)
        output_sizes = [finest_size, *(level.shape[2:] for level in levels)]
        features = resize_bilinear(reduction_conv(self.scratch(levels, output_sizes)), (height_px, width_px))
        features = _add_position_embedding(features, width_px / height_px)
        output = output_conv(hidden_conv(features).relu_().float()).float()
        return output[:, 0].exp(), 1 + output[:, 1].exp()


def _add_position_embedding(features: Tensor, aspect_ratio: float) -> Tensor:
    return features + _build_position_embedding(features.shape[1:], aspect_ratio, features.dtype, features.device)


@lru_cache(maxsize=5)
def _build_position_embedding(
    shape: torch.Size, aspect_ratio: float, dtype: torch.dtype, device: torch.device
) -> Tensor:
    """Sinusoidal embedding of pixel-centre coordinates, normalised by the image's half diagonal."""
    channels, row_count, column_count = shape
    frequencies = 100.0 ** (-torch.arange(channels // 4) / (channels // 4))

    def embed_axis(count: int, extent: float) -> Tensor:
        coordinates = extent / math.hypot(aspect_ratio, 1) * (2 * torch.arange(count) + 1 - count) / count
        angles = coordinates[:, None] * frequencies
        return 0.1 * torch.cat([angles.sin(), angles.cos()], dim=1)

    x_embedding = embed_axis(column_count, aspect_ratio)[None].expand(row_count, -1, -1)
    y_embedding = embed_axis(row_count, 1)[:, None].expand(-1, column_count, -1)
    return torch.cat([x_embedding, y_embedding], dim=2).to(device, dtype).permute(2, 0, 1)
