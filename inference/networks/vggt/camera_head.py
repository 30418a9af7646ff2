"""The camera head: iterative pose regression from one token per frame, with adaptive LayerNorm."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..layers.block import Block, Mlp
from .config import VggtConfig

_POSE_ENCODING_SIZE = 9
_ITERATION_COUNT = 4
_LAYER_NORM_EPS = 1e-5


class CameraHead(nn.Module):
    def __init__(self, config: VggtConfig) -> None:
        super().__init__()
        channels = 2 * config.channels
        self.token_norm = nn.LayerNorm(channels, _LAYER_NORM_EPS)
        self.trunk_norm = nn.LayerNorm(channels, _LAYER_NORM_EPS)
        self.empty_pose_tokens = nn.Parameter(torch.zeros(1, 1, _POSE_ENCODING_SIZE))
        self.embed_pose = nn.Linear(_POSE_ENCODING_SIZE, channels)
        self.poseLN_modulation = nn.Sequential(nn.SiLU(), nn.Linear(channels, 3 * channels))
        self.trunk = nn.Sequential(
            *(Block(channels, config.heads, _LAYER_NORM_EPS) for _ in range(config.camera_layers))
        )
        self.pose_branch = Mlp(channels, channels // 2, _POSE_ENCODING_SIZE)

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, frames, channels) to (batch, frames, 9), laid out as VggtPrediction.pose_encoding."""
        tokens = self.token_norm(tokens)
        normalized = functional.layer_norm(tokens, tokens.shape[-1:], eps=1e-6)
        pose = tokens.new_zeros(*tokens.shape[:2], _POSE_ENCODING_SIZE)
        for iteration in range(_ITERATION_COUNT):
            previous_pose = pose if iteration else self.empty_pose_tokens
            shift, scale, gate = self.poseLN_modulation(self.embed_pose(previous_pose)).chunk(3, dim=-1)
            modulated = tokens + gate * (normalized * (1 + scale) + shift)
            pose = pose + self.pose_branch(self.trunk_norm(self.trunk(modulated)))
        # The two fields of view are clamped at zero.
        return torch.cat([pose[..., :7], pose[..., 7:].relu()], dim=2)
