"""2D rotary position embedding (RoPE; Su et al. 2021)."""

from dataclasses import dataclass

import torch
from torch import Tensor

_FREQUENCY_BASE = 100.0


@dataclass(frozen=True)
class Rope:
    """Rotates the first half of a head's channels by the token's row, and the second half by its column."""

    cos: Tensor  # (tokens, 1, head channels)
    sin: Tensor  # (tokens, 1, head channels), negated on the first channel of each rotation pair

    @classmethod
    def from_positions(cls, positions: Tensor, head_channels: int) -> "Rope":
        """`positions` is (tokens, 2): row and column."""
        frequency_count = head_channels // 4
        frequencies = _FREQUENCY_BASE ** (-torch.arange(frequency_count, device=positions.device) / frequency_count)
        angles = positions[..., None, :, None] * frequencies
        cos, sin = angles.cos(), angles.sin()
        return cls(torch.cat([cos, cos], dim=-1).flatten(-2), torch.cat([-sin, sin], dim=-1).flatten(-2))

    def __call__(self, heads: Tensor) -> Tensor:
        """`heads` is (..., tokens, heads, head channels)."""
        swapped_pairs = heads.unflatten(-1, (2, 2, -1)).flip(-2).flatten(-3)
        return (heads * self.cos).addcmul_(swapped_pairs, self.sin)
