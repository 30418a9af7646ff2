"""Pre-norm transformer blocks. Matrix products run in the weights' dtype; the residual stream stays in fp32."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .attention import Attention, CrossAttention, KeyValues
from .fused import add_residual, add_residual_and_normalize, apply_layer_norm
from .rope import Rope


class Mlp(nn.Module):
    def __init__(self, in_channels: int, hidden_channels: int, out_channels: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(in_channels, hidden_channels)
        self.fc2 = nn.Linear(hidden_channels, out_channels)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.fc2(functional.gelu(self.fc1(tokens)))


class LayerScale(nn.Module):
    """Only stores `gamma`, which the fused residual addition applies."""

    def __init__(self, channels: int, enabled: bool) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(channels)) if enabled else None


class Block(nn.Module):
    def __init__(
        self, channels: int, heads: int, eps: float, use_qk_norm: bool = False, use_layer_scale: bool = True
    ) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(channels, eps)
        self.norm2 = nn.LayerNorm(channels, eps)
        self.attn = Attention(channels, heads, qk_norm_eps=eps if use_qk_norm else None)
        self.mlp = Mlp(channels, 4 * channels, channels)
        self.ls1 = LayerScale(channels, use_layer_scale)
        self.ls2 = LayerScale(channels, use_layer_scale)

    def normalize_attention_input(self, tokens: Tensor) -> Tensor:
        return apply_layer_norm(tokens, self.norm1, self.attn.qkv.weight.dtype)

    def forward(self, tokens: Tensor, rope: Rope | None = None, context: KeyValues | None = None) -> Tensor:
        update = self.attn(self.normalize_attention_input(tokens), rope, context)
        tokens, normalized = add_residual_and_normalize(tokens, update, self.ls1.gamma, self.norm2, update.dtype)
        return add_residual(tokens, self.mlp(normalized), self.ls2.gamma)


class CrossBlock(nn.Module):
    """A decoder block: self-attention, cross-attention to the other view's tokens, then an MLP."""

    def __init__(self, channels: int, heads: int, eps: float) -> None:
        super().__init__()
        self.norm1, self.norm2, self.norm3, self.norm_y = (nn.LayerNorm(channels, eps) for _ in range(4))
        self.attn = Attention(channels, heads, qk_norm_eps=None)
        self.cross_attn = CrossAttention(channels, heads)
        self.mlp = Mlp(channels, 4 * channels, channels)

    def forward(self, tokens: Tensor, context_tokens: Tensor, rope: Rope) -> Tensor:
        dtype = self.attn.qkv.weight.dtype
        update = self.attn(apply_layer_norm(tokens, self.norm1, dtype), rope)
        tokens, normalized = add_residual_and_normalize(tokens, update, None, self.norm2, dtype)
        update = self.cross_attn(normalized, apply_layer_norm(context_tokens, self.norm_y, dtype), rope)
        tokens, normalized = add_residual_and_normalize(tokens, update, None, self.norm3, dtype)
        return tokens + self.mlp(normalized)
