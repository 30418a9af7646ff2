"""Removes the observations that the shot's mask covers."""

import logging

import cv2
import numpy as np

from ..common.errors import SetSolveError
from ..geometry.sampling import downscale_image, get_image_size, sample_image
from ..media.shot import Shot
from ..reconstruction.observations import Observations
from .options import TrackingOptions
from .patches import PATCH_RADIUS
from .tracking_image import compute_sample_spacing_px

logger = logging.getLogger(__name__)


def filter_masked_observations(observations: Observations, shot: Shot, options: TrackingOptions) -> Observations:
    """The mask is dilated by the patch radius, because any object that overlaps a patch biases its track."""
    if shot.decode_masks is None:
        return observations
    image_ids = np.unique(observations.image_id)
    is_unmasked = np.ones(len(observations), bool)
    for image_id, mask in zip(image_ids, shot.read_masks(image_ids), strict=True):
        small_mask = downscale_image(mask.view(np.uint8) * np.uint8(255), options.max_mask_pixel_count)
        image_size = np.array(shot.frames[image_id].size)
        mask_scale = get_image_size(small_mask) / image_size
        radius = int(np.ceil(PATCH_RADIUS * compute_sample_spacing_px(image_size, options) * mask_scale[0]))
        dilated_mask = cv2.dilate(small_mask, np.ones((2 * radius + 1, 2 * radius + 1), np.uint8))
        rows = observations.get_image_rows(image_id)
        is_unmasked[rows] = sample_image(dilated_mask, observations.pixel[rows] * mask_scale, nearest=True) == 0
    logger.info("The mask removes %d of %d observations", np.count_nonzero(~is_unmasked), len(observations))
    if len(observations) and not is_unmasked.any():
        raise SetSolveError(
            f"The mask covers all {len(observations):,} tracked positions. White is ignored: try inverting the mask."
        )
    return observations.select(is_unmasked)
