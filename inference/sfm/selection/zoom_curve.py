"""Classification and smoothing of per-image focal lengths.

A zoom is a smooth curve. A focal length that only oscillates indicates a fixed lens or a stabiliser.
"""

import logging

import numpy as np
import scipy

from ...common.arrays import sample_evenly
from ...reconstruction.reconstruction import Reconstruction
from ...reconstruction.types import FootageKind
from .options import SelectionOptions

logger = logging.getLogger(__name__)


def is_zoom(reconstruction: Reconstruction, footage_kind: FootageKind, options: SelectionOptions) -> bool:
    """Whether the focal lengths of the camera with the most registered images vary as a zoom does."""
    camera_ids = reconstruction.camera_ids[reconstruction.registered_image_ids]
    image_ids = reconstruction.registered_image_ids[camera_ids == np.bincount(camera_ids).argmax()]
    log_focals = np.log(reconstruction.cameras.intrinsics.focal_px[image_ids, 0])
    is_steady = True
    if footage_kind != "photos":
        log_focals = sample_evenly(log_focals, options.zoom_curve_sample_count)
        total_variation = np.abs(np.diff(log_focals)).sum()
        is_steady = total_variation < options.max_zoom_variation_ratio * np.ptp(log_focals)
    log_range = np.ptp(log_focals)
    min_log_range = options.min_zoom_log_range if is_steady else options.min_oscillating_zoom_log_range
    has_zoom = bool(log_range > min_log_range)
    logger.info(
        "Zoom curve: %s (log focal range %.3f, min %.3f, steady: %s)", has_zoom, log_range, min_log_range, is_steady
    )
    return has_zoom


def smooth_focal_curve_in_place(reconstruction: Reconstruction, options: SelectionOptions) -> None:
    """Fits a smoothing spline to log(focal length). The caller must refit the poses afterwards.

    Generalised cross-validation selects the smoothness, so a crash zoom keeps its corners.
    """
    inlier_counts = reconstruction.count_inliers_per_image()
    image_ids = np.flatnonzero(inlier_counts)
    if len(image_ids) < options.min_zoom_smoothing_image_count:
        return
    focal_px = reconstruction.cameras.intrinsics.focal_px
    weights = inlier_counts[image_ids] / inlier_counts[image_ids].mean()
    spline = scipy.interpolate.make_smoothing_spline(image_ids, np.log(focal_px[image_ids, 0]), weights)
    focal_px[image_ids] *= np.exp(spline(image_ids))[:, None] / focal_px[image_ids, :1]
