"""Selects the anchor frames of the training-free routing, by farthest-point sampling on their appearance."""

import logging

import numpy as np
import torch
from torch.nn import functional

from ...common.arrays import ByteArray, FloatArray, norm
from .config import PATCH_SIZE_PX
from .model import Vggt
from .options import RoutingOptions
from .routing import AnchorRouting, DenseRouting, Routing

logger = logging.getLogger(__name__)

_BATCH_FRAME_COUNT = 16


def create_training_free_routing(model: Vggt, images: ByteArray, options: RoutingOptions = RoutingOptions()) -> Routing:
    """`images` is the network's input, (frames, height, width, 3)."""
    frame_count = len(images)
    if frame_count <= options.anchor_frame_count:
        logger.info("Using dense attention: %d frames <= %d anchor frames.", frame_count, options.anchor_frame_count)
        return DenseRouting(range(frame_count))
    anchor_frames = sample_farthest_points(_compute_descriptors(model, images, options), options.anchor_frame_count)
    logger.info("Using anchor routing for %d frames, with the anchors %s.", frame_count, anchor_frames)
    return AnchorRouting(anchor_frames, model.config.layers, options)


def sample_farthest_points(descriptors: FloatArray, count: int) -> list[int]:
    """`count` distinct row indices, ascending. The first is 0, which is the network's reference frame."""
    indices = [0]
    distances = np.full(len(descriptors), np.inf)
    while len(indices) < count:
        distances = np.fmin(distances, norm(descriptors - descriptors[indices[-1]]))
        distances[indices[-1]] = -1
        indices.append(int(distances.argmax()))
    return sorted(indices)


@torch.no_grad()
def _compute_descriptors(model: Vggt, images: ByteArray, options: RoutingOptions) -> FloatArray:
    """Unit vectors: the mean encoder token of each quadrant of a downscaled image, so that a pan changes them too."""
    encoder = model.aggregator.patch_embed
    grid_shape = np.maximum(np.array(images.shape[1:3]) // (PATCH_SIZE_PX * options.descriptor_downscale_factor), 2)
    position_embedding = encoder.interpolate_position_embedding(*grid_shape.tolist())
    descriptors = []
    for start in range(0, len(images), _BATCH_FRAME_COUNT):
        batch = torch.tensor(images[start:][:_BATCH_FRAME_COUNT]).permute(0, 3, 1, 2)
        batch = functional.interpolate(batch, (PATCH_SIZE_PX * grid_shape).tolist(), mode="bilinear", antialias=True)
        tokens = encoder(batch.permute(0, 2, 3, 1).to(position_embedding.device), position_embedding)
        feature_maps = tokens.float().cpu().transpose(1, 2).unflatten(2, grid_shape.tolist())
        descriptors.append(functional.normalize(functional.adaptive_avg_pool2d(feature_maps, 2).flatten(1)))
    return torch.cat(descriptors).numpy()
