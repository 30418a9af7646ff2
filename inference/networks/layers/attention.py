"""Multi-head scaled dot-product attention that never materialises the full attention matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from ..devices import has_cpu_feature
from .fused import normalize_and_apply_rope
from .rope import Rope

# SDPBackend.MATH is excluded, because it materialises the attention matrix.
_FUSED_CUDA_KERNELS = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
# Any other GPU kernel may materialise the scores, so its queries are split into slices of at most this many scores.
_MAX_SLICE_SCORE_COUNT = 2**27
_CPU_TILE_SCORE_COUNT = 2**22  # Fits in the CPU cache.
_BIAS_CHANNEL_COUNT = 8  # The fused kernels require head channels in multiples of 8.


@dataclass(frozen=True)
class KeyValues:
    keys: Tensor  # (batch, heads, tokens, head channels)
    values: Tensor  # (batch, heads, tokens, head channels)
    log_weights: Tensor | None = None
    """(tokens,) bias added to the attention scores. Only for training: `from_parts` and `to` drop it."""

    @classmethod
    def from_parts(cls, parts: Sequence["KeyValues"]) -> "KeyValues":
        """Concatenates along the token axis."""
        return cls(torch.cat([part.keys for part in parts], dim=2), torch.cat([part.values for part in parts], dim=2))

    def to(self, device: torch.device) -> "KeyValues":
        return KeyValues(self.keys.to(device), self.values.to(device))


def compute_attention(queries: Tensor, context: KeyValues) -> Tensor:
    """`queries` and the result are (batch, heads, tokens, head channels)."""
    if context.log_weights is not None:
        return _compute_biased_attention(queries, context, context.log_weights)
    if queries.device.type == "cuda" and _has_fused_kernel(queries, context):
        with sdpa_kernel(_FUSED_CUDA_KERNELS):
            return functional.scaled_dot_product_attention(queries, context.keys, context.values)
    if queries.device.type == "cpu":
        if queries.dtype == torch.bfloat16 and not torch.is_grad_enabled() and not has_cpu_feature("amx_bf16"):
            return _compute_tiled_attention(queries, context)
        return functional.scaled_dot_product_attention(queries, context.keys, context.values)
    return _compute_sliced_attention(queries, context)


def _has_fused_kernel(queries: Tensor, context: KeyValues) -> bool:
    """ROCm builds have none for many GPUs."""
    cuda = torch.backends.cuda
    parameters = cuda.SDPAParams(queries, context.keys, context.values, None, 0.0, False, False)
    checks = cuda.can_use_efficient_attention, cuda.can_use_flash_attention, cuda.can_use_cudnn_attention
    return any(can_use_kernel(parameters) for can_use_kernel in checks)


def _compute_sliced_attention(queries: Tensor, context: KeyValues) -> Tensor:
    """In training, each slice's scores are recomputed in the backward pass instead of being stored."""
    attend = partial(functional.scaled_dot_product_attention, key=context.keys, value=context.values)
    query_slices = queries.split(max(_MAX_SLICE_SCORE_COUNT // context.keys.shape[:3].numel(), 1), dim=2)
    outputs = [
        checkpoint(attend, query_slice, use_reentrant=False) if torch.is_grad_enabled() else attend(query_slice)
        for query_slice in query_slices
    ]
    return torch.cat(outputs, dim=2)


def _compute_biased_attention(queries: Tensor, context: KeyValues, log_weights: Tensor) -> Tensor:
    """Encodes the bias in extra key channels: as an `attn_mask`, its gradient would be a full attention matrix."""
    channels = queries.shape[-1]
    padded_channels = channels + _BIAS_CHANNEL_COUNT
    bias = log_weights * padded_channels**0.5 / _BIAS_CHANNEL_COUNT
    bias_channels = bias[:, None].expand(*context.keys.shape[:3], _BIAS_CHANNEL_COUNT)
    keys = torch.cat([context.keys, bias_channels.to(queries.dtype)], dim=-1)
    queries = functional.pad(queries * (padded_channels / channels) ** 0.5, (0, _BIAS_CHANNEL_COUNT), value=1)
    values = functional.pad(context.values, (0, _BIAS_CHANNEL_COUNT))
    return compute_attention(queries, KeyValues(keys, values))[..., :channels]


def _compute_tiled_attention(queries: Tensor, context: KeyValues) -> Tensor:
    """Without AMX, torch's fused CPU kernel runs bf16 at fp32 speed. Tiled matrix products are 2.4 times faster."""
    queries = queries * queries.shape[-1] ** -0.5
    output = torch.empty_like(queries)
    batch_size, head_count, query_count, _ = queries.shape
    tile_size = max(_CPU_TILE_SCORE_COUNT // context.keys.shape[2], 1)
    for head_index in product(range(batch_size), range(head_count)):
        keys_transposed = context.keys[head_index].contiguous().T
        values = context.values[head_index].contiguous()
        for start in range(0, query_count, tile_size):
            tile = slice(start, start + tile_size)
            scores = queries[head_index][tile].contiguous() @ keys_transposed
            output[head_index][tile] = scores.softmax(dim=-1) @ values
    return output


class Attention(nn.Module):
    """Self-attention on (batch, tokens, channels). Keys and values can also be projected from other tokens."""

    def __init__(self, channels: int, heads: int, qk_norm_eps: float | None) -> None:
        super().__init__()
        self.channels = channels
        self.heads = heads
        self.qkv = nn.Linear(channels, 3 * channels)
        self.proj = nn.Linear(channels, channels)
        self.q_norm = None if qk_norm_eps is None else nn.LayerNorm(channels // heads, qk_norm_eps)
        self.k_norm = None if qk_norm_eps is None else nn.LayerNorm(channels // heads, qk_norm_eps)

    def compute_key_values(self, tokens: Tensor, rope: Rope | None) -> KeyValues:
        keys, values = self.project_qkv(tokens, start=1, stop=3)
        return KeyValues(_encode_positions(keys, self.k_norm, rope), values.transpose(1, 2))

    def forward(self, tokens: Tensor, rope: Rope | None, context: KeyValues | None = None) -> Tensor:
        """Each batch entry attends to itself, or all attend to one shared `context` with batch size 1."""
        if context is None:
            queries, keys, values = self.project_qkv(tokens, start=0, stop=3)
            key_values = KeyValues(_encode_positions(keys, self.k_norm, rope), values.transpose(1, 2))
            output = compute_attention(_encode_positions(queries, self.q_norm, rope), key_values)
        else:
            (queries,) = self.project_qkv(tokens, start=0, stop=1)
            # Merges the batch axis into the token axis.
            queries = _encode_positions(queries, self.q_norm, rope).transpose(1, 2).flatten(0, 1)
            output = compute_attention(queries[None].transpose(1, 2), context)
        return self.proj(output.transpose(1, 2).reshape(tokens.shape))

    def project_qkv(self, tokens: Tensor, start: int, stop: int) -> tuple[Tensor, ...]:
        """(queries, keys, values)[start:stop] in one matrix product, each (batch, tokens, heads, head channels)."""
        rows = slice(start * self.channels, stop * self.channels)
        projected = functional.linear(tokens, self.qkv.weight[rows], self.qkv.bias[rows])
        return projected.unflatten(-1, (stop - start, self.heads, -1)).unbind(2)


class CrossAttention(nn.Module):
    """Each batch entry of `tokens` attends to the same entry of `context_tokens`, which has the same patch grid."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.projq, self.projk, self.projv, self.proj = (nn.Linear(channels, channels) for _ in range(4))

    def forward(self, tokens: Tensor, context_tokens: Tensor, rope: Rope) -> Tensor:
        projections = self.projq(tokens), self.projk(context_tokens), self.projv(context_tokens)
        queries, keys, values = (projection.unflatten(-1, (self.heads, -1)) for projection in projections)
        queries = _encode_positions(queries, None, rope)
        key_values = KeyValues(_encode_positions(keys, None, rope), values.transpose(1, 2))
        output = compute_attention(queries, key_values)
        return self.proj(output.transpose(1, 2).reshape(tokens.shape))


def _encode_positions(heads: Tensor, norm: nn.LayerNorm | None, rope: Rope | None) -> Tensor:
    """Applies `norm` and `rope`, or neither if `rope` is None, and swaps the token and head axes."""
    return (heads if rope is None else normalize_and_apply_rope(heads, norm, rope)).transpose(1, 2)
