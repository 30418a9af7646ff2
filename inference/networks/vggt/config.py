"""VGGT's architecture hyperparameters."""

from dataclasses import dataclass

PATCH_SIZE_PX = 14
REGISTER_TOKEN_COUNT = 4
SPECIAL_TOKEN_COUNT = 1 + REGISTER_TOKEN_COUNT
"""The camera token and the register tokens, which precede each frame's patch tokens."""


@dataclass(frozen=True)
class VggtConfig:
    """The defaults describe VGGT-1B. Field names are JSON keys in checkpoint metadata."""

    channels: int = 1024
    heads: int = 16
    encoder_layers: int = 24
    layers: int = 24
    head_layers: tuple[int, int, int, int] = (4, 11, 17, 23)
    """Indices of the aggregator layers that feed the depth head."""
    camera_layers: int = 4
    level_channels: tuple[int, int, int, int] = (256, 512, 1024, 1024)
    fusion_channels: int = 256
    image_size: int = 518
    """Long side of the training images, in pixels."""
