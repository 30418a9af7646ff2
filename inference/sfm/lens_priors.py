"""The image table and the prior intrinsics, from a shot's metadata."""

import logging
from dataclasses import replace

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..geometry.cameras import Cameras
from ..geometry.intrinsics import Intrinsics
from ..media.shot import Shot
from ..optim.priors import Priors
from ..reconstruction.constraints import CameraConstraints
from ..reconstruction.images import ImageTable
from ..reconstruction.types import FootageKind

logger = logging.getLogger(__name__)

# Focal length over the long side of the image: a 31 mm lens on a full-frame sensor.
_DEFAULT_FOCAL_RATIO = 0.85
# Standard deviations of log(focal length).
UNKNOWN_FOCAL_SIGMA = 0.4
_EXIF_FOCAL_SIGMA = 0.03


def build_image_table(shot: Shot, kind: FootageKind, focal_factors: FloatArray) -> ImageTable:
    """An image's ID is its index in `shot.frames`. `focal_factors` are those of `TrackingResult`."""
    frame_indices = np.array([frame.frame_index for frame in shot.frames])
    return ImageTable(
        shot_id=np.zeros(len(shot), int),
        frame_index=frame_indices,
        timestamp_s=frame_indices / shot.fps,
        camera_id=_assign_camera_ids(shot, kind, focal_factors),
    )


def _assign_camera_ids(shot: Shot, kind: FootageKind, focal_factors: FloatArray) -> IntArray:
    """(images,) Photos share a camera if they agree in size and in EXIF orientation, focal length and lens name."""
    if kind == "sequence" and not np.ptp(shot.frame_sizes, axis=0).any():
        return np.cumsum(np.diff(focal_factors, prepend=1) != 0)
    camera_keys = [
        f"{frame.size} {frame.exif_orientation} {round(frame.focal_prior_px or 0)} {frame.lens_name}"
        for frame in shot.frames
    ]
    return np.unique(camera_keys, return_inverse=True)[1]


def build_lens_priors(
    shot: Shot, camera_ids: IntArray, focal_factors: FloatArray, constraints: CameraConstraints
) -> Priors:
    """An image without a focal length takes the median of the others. It is certain only if they share a camera."""
    long_sides_px = shot.frame_sizes.max(axis=1)
    focal_px = np.array([frame.focal_prior_px or np.nan for frame in shot.frames])
    is_known = np.isfinite(focal_px)
    focal_ratio = np.median((focal_px / long_sides_px)[is_known]) if is_known.any() else _DEFAULT_FOCAL_RATIO
    focal_px = np.where(is_known, focal_px, focal_ratio * long_sides_px) * focal_factors
    intrinsics = Intrinsics.create_centered(shot.frame_sizes, focal_px[:, None] * [1, shot.pixel_aspect])
    log_focal_sigmas = np.where(np.isin(camera_ids, camera_ids[is_known]), _EXIF_FOCAL_SIGMA, UNKNOWN_FOCAL_SIGMA)
    logger.info(
        "Prior focal length: %.1f to %.1f px; known for %d of %d images",
        focal_px.min(),
        focal_px.max(),
        is_known.sum(),
        len(shot),
    )
    priors = Priors.from_intrinsics(Cameras.create_at_origin(intrinsics), log_focal_sigmas)
    return replace(priors, constraints=constraints)
