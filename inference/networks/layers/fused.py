"""Residual addition, LayerNorm and RoPE. They are memory-bound on a GPU, so they use Triton kernels if available."""

import logging
from functools import cache
from types import ModuleType

import torch
from torch import Tensor, nn

from .rope import Rope

logger = logging.getLogger(__name__)


def apply_layer_norm(tokens: Tensor, norm: nn.LayerNorm, dtype: torch.dtype) -> Tensor:
    if kernels := _select_kernels(tokens):
        return kernels.add_residual_and_normalize(tokens, None, None, norm, dtype)[1]
    return norm(tokens).to(dtype)


def add_residual(tokens: Tensor, update: Tensor, gamma: Tensor | None) -> Tensor:
    return tokens + update if gamma is None else torch.addcmul(tokens, update, gamma)


def add_residual_and_normalize(
    tokens: Tensor, update: Tensor, gamma: Tensor | None, norm: nn.LayerNorm, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Returns `tokens + gamma * update`, and its LayerNorm as `dtype`."""
    if kernels := _select_kernels(tokens):
        return kernels.add_residual_and_normalize(tokens, update, gamma, norm, dtype)
    tokens = add_residual(tokens, update, gamma)
    return tokens, norm(tokens).to(dtype)


def normalize_and_apply_rope(heads: Tensor, norm: nn.LayerNorm | None, rope: Rope) -> Tensor:
    """`heads` holds queries or keys, (batch, tokens, heads, head channels). The arithmetic is in fp32."""
    is_power_of_two = heads.shape[-1].bit_count() == 1
    if is_power_of_two and (kernels := _select_kernels(heads)):
        return kernels.normalize_and_apply_rope(heads, norm, rope)
    return rope(norm(heads.float()) if norm else heads).to(heads.dtype)


def _select_kernels(tensor: Tensor) -> ModuleType | None:
    """The Triton kernels have no backward pass."""
    return load_triton_kernels() if tensor.is_cuda and not torch.is_grad_enabled() else None


@cache
def load_triton_kernels() -> ModuleType | None:
    """None if Triton is missing (Windows), finds no C compiler, or does not support the GPU."""
    try:
        from . import kernels

        norm = nn.LayerNorm(16, device="cuda")
        kernels.add_residual_and_normalize(norm.weight[None], None, None, norm, torch.float32)
    except Exception as error:
        logger.info("Using eager torch operations, because the Triton kernels are unavailable: %r", error)
        return None
    logger.info("Using the Triton kernels.")
    return kernels
