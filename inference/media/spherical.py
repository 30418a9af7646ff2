"""Recognises 360-degree footage, which no camera model of the solver describes."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from ..common.arrays import FloatArray
from ..common.errors import SetSolveError, UnreadableImageError
from .shot import Shot

SPHERICAL_SUFFIXES = (".insv", ".360", ".osv")
"""The unstitched recordings of Insta360, GoPro and DJI cameras."""

_EQUIRECTANGULAR_ASPECT = 2.0
_ASPECT_TOLERANCE = 0.01
# Limits on the difference between the first and last columns, and on the variation along the first and last rows.
_MAX_SEAM_TO_NEIGHBOR_RATIO = 3.0
_MAX_SEAM_TO_DISTANT_RATIO = 0.35
_MAX_POLE_TO_EQUATOR_RATIO = 0.35
_MIN_EDGE_CONTRAST = 5.0  # of 255; a pillarbox has none


def create_spherical_error(path: Path) -> SetSolveError:
    return SetSolveError(
        f"{path.name} is 360-degree footage, which cannot be solved. "
        "Export a flat (reframed) view of it with a fixed field of view, and solve that."
    )


def check_not_equirectangular(shot: Shot) -> None:
    """Editors drop the spherical metadata, so this tests the middle frame's pixels."""
    frame_index = len(shot) // 2
    width, height = shot.frames[frame_index].size
    if abs(width / height / _EQUIRECTANGULAR_ASPECT - 1) > _ASPECT_TOLERANCE:
        return
    with suppress(UnreadableImageError):
        (image,) = shot.read_images([frame_index])
        if _is_equirectangular(image[..., 1].astype(np.float32)):
            raise create_spherical_error(shot.source_path)


def _is_equirectangular(image: FloatArray) -> bool:
    """Its right edge continues at its left edge, and its first and last rows each show a single point."""
    height, width = image.shape
    seam_difference = np.abs(image[:, 0] - image[:, -1]).mean()
    neighbor_difference = np.abs(image[:, [0, -1]] - image[:, [2, -3]]).mean()
    distant_difference = np.abs(image[:, :1] - image[:, width // 8 : -width // 8]).mean()
    pole_variation = np.abs(np.diff(image[[0, -1]])).mean()
    equator_variation = np.abs(np.diff(image[height // 4 : -height // 4])).mean()
    return bool(
        image[:, 0].std() > _MIN_EDGE_CONTRAST
        and seam_difference < _MAX_SEAM_TO_NEIGHBOR_RATIO * neighbor_difference
        and seam_difference < _MAX_SEAM_TO_DISTANT_RATIO * distant_difference
        and pole_variation < _MAX_POLE_TO_EQUATOR_RATIO * equator_variation
    )
