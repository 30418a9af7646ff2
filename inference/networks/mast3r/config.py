"""MASt3R's architecture hyperparameters."""

from dataclasses import dataclass

PATCH_SIZE_PX = 16
DESCRIPTOR_CHANNELS = 24
LAYER_NORM_EPS = 1e-6


@dataclass(frozen=True)
class Mast3rConfig:
    """The defaults describe the published ViT-Large model. Field names are JSON keys in checkpoint metadata."""

    channels: int = 1024
    heads: int = 16
    encoder_layers: int = 24
    decoder_channels: int = 768
    decoder_heads: int = 12
    decoder_layers: int = 12
    head_layers: tuple[int, int] = (5, 8)
    """Indices of the decoder blocks that feed the pointmap head, besides the last block."""
    level_channels: tuple[int, int, int, int] = (96, 192, 384, 768)
    fusion_channels: int = 256
    descriptor_widening: int = 4
    """Ratio of hidden to input channels in the descriptor MLP."""
    image_size: int = 512
    """Long side of the training images, in pixels."""
