"""Triton kernels that read their input once. fused.py has the equivalent torch code."""

# Triton interprets parameter annotations, so the kernels' parameters are untyped.
# mypy: disable-error-code="no-untyped-def"

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from .rope import Rope

_HEADS_PER_PROGRAM = 32


@triton.jit
def _add_residual_and_normalize_kernel(
    tokens_ptr,
    update_ptr,
    gamma_ptr,
    weight_ptr,
    bias_ptr,
    sum_ptr,
    normalized_ptr,
    eps,
    channels: tl.constexpr,
    block_size: tl.constexpr,
):
    channel = tl.arange(0, block_size)
    mask, offset = channel < channels, tl.program_id(0).to(tl.int64) * channels + channel
    x = tl.load(tokens_ptr + offset, mask, 0.0)
    if update_ptr is not None:
        update = tl.load(update_ptr + offset, mask, 0.0).to(tl.float32)
        if gamma_ptr is not None:
            update *= tl.load(gamma_ptr + channel, mask, 0.0)
        x += update
        tl.store(sum_ptr + offset, x, mask)
    x = tl.where(mask, x - tl.sum(x) / channels, 0.0)
    x *= tl.rsqrt(tl.sum(x * x) / channels + eps)
    tl.store(normalized_ptr + offset, x * tl.load(weight_ptr + channel, mask) + tl.load(bias_ptr + channel, mask), mask)


@triton.jit(do_not_specialize=["row_count", "position_count"])
def _normalize_and_apply_rope_kernel(
    input_ptr,
    weight_ptr,
    bias_ptr,
    cos_ptr,
    sin_ptr,
    output_ptr,
    eps,
    row_count,
    position_count,
    token_stride,
    head_count: tl.constexpr,
    channels: tl.constexpr,
    block_size: tl.constexpr,
):
    # A row is one head of one token.
    row = (tl.program_id(0) * block_size + tl.arange(0, block_size))[:, None]
    token, mask = row // head_count, row < row_count
    # Each channel of the first and third quarter forms a rotation pair with the channel a quarter further on.
    pair = tl.arange(0, channels // 2)[None, :]
    first = pair // (channels // 4) * (channels // 2) + pair % (channels // 4)
    second = first + channels // 4
    head_ptr = input_ptr + token.to(tl.int64) * token_stride + row % head_count * channels
    x, y = tl.load(head_ptr + first, mask).to(tl.float32), tl.load(head_ptr + second, mask).to(tl.float32)
    if weight_ptr is not None:
        mean = tl.sum(x + y, 1, keep_dims=True) / channels
        x, y = x - mean, y - mean
        inverse_std = tl.rsqrt(tl.sum(x * x + y * y, 1, keep_dims=True) / channels + eps)
        x = x * inverse_std * tl.load(weight_ptr + first) + tl.load(bias_ptr + first)
        y = y * inverse_std * tl.load(weight_ptr + second) + tl.load(bias_ptr + second)
    table_offset = token % position_count * channels + second
    cos, sin = tl.load(cos_ptr + table_offset), tl.load(sin_ptr + table_offset)
    head_ptr = output_ptr + row.to(tl.int64) * channels
    tl.store(head_ptr + first, x * cos - y * sin, mask)
    tl.store(head_ptr + second, y * cos + x * sin, mask)


def add_residual_and_normalize(
    tokens: Tensor, update: Tensor | None, gamma: Tensor | None, norm: nn.LayerNorm, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    tokens, channels = tokens.contiguous(), tokens.shape[-1]
    summed = tokens if update is None else torch.empty_like(tokens)
    normalized = torch.empty_like(tokens, dtype=dtype)
    update = None if update is None else update.contiguous()
    _add_residual_and_normalize_kernel[(tokens.numel() // channels,)](
        tokens,
        update,
        gamma,
        norm.weight,
        norm.bias,
        summed,
        normalized,
        norm.eps,
        channels,
        triton.next_power_of_2(channels),
    )
    return summed, normalized


def normalize_and_apply_rope(heads: Tensor, norm: nn.LayerNorm | None, rope: Rope) -> Tensor:
    tokens, output = heads.flatten(0, -3), torch.empty(heads.shape, dtype=heads.dtype, device=heads.device)
    row_count = tokens.shape[:2].numel()
    weight, bias, eps = (norm.weight, norm.bias, norm.eps) if norm else (None, None, 0.0)
    _normalize_and_apply_rope_kernel[(triton.cdiv(row_count, _HEADS_PER_PROGRAM),)](
        tokens,
        weight,
        bias,
        rope.cos,
        rope.sin,
        output,
        eps,
        row_count,
        len(rope.cos),
        tokens.stride(0),
        *tokens.shape[1:],
        _HEADS_PER_PROGRAM,
    )
    return output
