"""Which of a network's depths to trust. It predicts a depth for every pixel, the sky included."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..common.arrays import BoolArray, ByteArray, FloatArray
from ..geometry.sampling import get_image_size, resize_image
from ..reconstruction.estimate import DepthMap
from .options import DepthOptions
from .planar_fill import detect_sky

_SAMPLE_STRIDE_PX = 8


def compute_reference_odds(depth_maps: Sequence[DepthMap], options: DepthOptions) -> float:
    """The confidence odds of a shot's well-predicted surfaces. A network's overall confidence varies between shots."""
    samples = [depth_map.confidence[::_SAMPLE_STRIDE_PX, ::_SAMPLE_STRIDE_PX].ravel() for depth_map in depth_maps]
    return float(np.quantile(_compute_odds(np.concatenate(samples)), options.network_reference_quantile))


def remove_unreliable_depth(
    depth_map: DepthMap, image: ByteArray, track_depths: FloatArray, reference_odds: float, options: DepthOptions
) -> DepthMap:
    """Returns `depth_map` at the size of `image`, with a depth of 0 in the sky and where the confidence is low.

    A uniform blue or white region is a surface, such as a blue screen, if the network is confident of it and it is not
    far behind all of `track_depths`, which may be empty.
    """
    confidence = cv2.medianBlur(depth_map.confidence.astype(np.float32), 3)
    odds = _compute_odds(confidence)
    is_surface = odds >= options.min_sky_colored_odds_ratio * reference_odds
    if len(track_depths):
        far_depth = np.quantile(track_depths, options.far_track_depth_quantile)
        is_surface &= depth_map.depth < options.max_sky_colored_depth_ratio * far_depth
    is_sky = detect_sky(resize_image(image, get_image_size(odds)), is_surface, options)
    is_reliable = (odds >= min(options.min_network_odds, options.min_network_odds_ratio * reference_odds)) & ~is_sky
    size = get_image_size(image)
    depth = resize_image(depth_map.depth.astype(np.float32), size) * _resize_mask(is_reliable, size.tolist())
    return DepthMap(depth, resize_image(confidence, size).astype(np.float16))


def _resize_mask(mask: BoolArray, size: list[int]) -> BoolArray:
    """True where bilinear interpolation reads only True pixels."""
    return np.asarray(cv2.resize((~mask).astype(np.float32), size, interpolation=cv2.INTER_LINEAR) == 0)


def _compute_odds(confidence: FloatArray) -> FloatArray:
    """The network's own confidence less 1, since `DepthMap.confidence` is 1 - 1 / the network's."""
    confidence = confidence.astype(np.float32)
    return confidence / np.maximum(1 - confidence, 1e-3)
