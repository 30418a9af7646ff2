"""Tunable parameters of the training-free routing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RoutingOptions:
    # Frames
    anchor_frame_count: int = 25
    """Frames that contribute keys. A shot with no more frames than this uses dense attention."""
    descriptor_downscale_factor: int = 3
    """Of the images whose encoder tokens select the anchors."""

    # Layers, as ratios of the network's depth. The numerators are layer indices of the 24-layer VGGT-1B.
    first_global_layer_ratio: float = 2 / 24
    """Earlier layers attend within each frame."""
    first_matching_layer_ratio: float = 9 / 24
    """From this layer on, anchors keep all their tokens."""
    subsampling_stride_patches: int = 3
    """Of the grid that anchors keep in the layers between those two."""
