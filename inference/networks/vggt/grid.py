"""Token positions and position embeddings, which depend only on the image size."""

from dataclasses import dataclass

from torch import Tensor

from ..layers.rope import Rope


@dataclass(frozen=True)
class TokenGrid:
    row_count: int
    column_count: int
    positions: Tensor  # (tokens, 2) row and column: special tokens at (0, 0), then patches from (1, 1)
    rope: Rope
    position_embedding: Tensor  # (1, patches, channels), for the encoder
