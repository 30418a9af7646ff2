"""ST-maps: each pixel holds the coordinates to sample the source image at, in [0, 1] from its bottom-left corner."""

import logging
from pathlib import Path

import numpy as np
import OpenImageIO as oiio

from ..common.arrays import FloatArray, IntArray
from ..common.progress import ProgressCallback, iterate_with_progress
from ..formats.frame_cameras import build_cameras
from ..formats.records import CamerasRecord
from ..geometry.intrinsics import Intrinsics
from ..geometry.overscan import clamp_to_valid_radius, compute_overscan_factor, create_overscan_intrinsics
from ..media.oiio_paths import open_utf8_path

logger = logging.getLogger(__name__)


def write_stmaps(record: CamerasRecord, output_directory: Path, report_progress: ProgressCallback) -> None:
    """One undistort/redistort pair, or a pair per frame if the distortion varies with a zoom or between photos."""
    output_directory.mkdir()
    intrinsics = build_cameras(record.frames).intrinsics
    overscan_factor = compute_overscan_factor(intrinsics)
    is_per_frame = _has_varying_distortion(intrinsics)
    frames = record.frames if is_per_frame else record.frames[:1]
    logger.info("Writing %d ST-map pairs with an overscan factor of %.4f", len(frames), overscan_factor)
    for index, frame in iterate_with_progress(enumerate(frames), len(frames), report_progress):
        suffix = f".{frame.frame_number:04d}.exr" if is_per_frame else ".exr"
        distorted = intrinsics[index]
        undistorted = create_overscan_intrinsics(distorted, overscan_factor)
        undistort_map = _project_with_extrapolation(distorted, undistorted.compute_ray_grid())
        _write_stmap(output_directory / f"undistort{suffix}", undistort_map, distorted.size, record.pixel_aspect)
        redistort_map = undistorted.project(distorted.compute_ray_grid())
        _write_stmap(output_directory / f"redistort{suffix}", redistort_map, undistorted.size, record.pixel_aspect)


def _has_varying_distortion(intrinsics: Intrinsics) -> bool:
    if np.ptp(np.hstack([intrinsics.size, intrinsics.distortion]), axis=0).any():
        return True
    variation_px = np.ptp([intrinsics.focal_px, intrinsics.principal_point_px], axis=1).max()
    return bool(not intrinsics.is_pinhole and variation_px > 1e-6)


def _project_with_extrapolation(intrinsics: Intrinsics, rays: FloatArray) -> FloatArray:
    """Beyond the plate's corners the distortion polynomial is not monotonic, so the map continues linearly there."""
    normalized = rays[..., :2]
    clamped = clamp_to_valid_radius(intrinsics, normalized)
    return intrinsics.project(np.dstack([clamped, rays[..., 2:]])) + (normalized - clamped) * intrinsics.focal_px


def _write_stmap(path: Path, source_pixels: FloatArray, source_size: IntArray, pixel_aspect: float) -> None:
    st = source_pixels / source_size * [1, -1] + [0, 1]
    image = oiio.ImageBuf(np.dstack([st, np.zeros(st.shape[:2])]).astype(np.float32))
    image.specmod().attribute("PixelAspectRatio", float(pixel_aspect))
    with open_utf8_path(path.parent) as directory:
        if not image.write(f"{directory}/{path.name}", oiio.FLOAT):
            raise OSError(image.geterror())
