"""Aligns a solve to a previous solve of the same shot, so that a scene built on the previous one stays valid."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...common.arrays import FloatArray, IntArray
from ...geometry.axes import flip_camera_axes
from ...geometry.cameras import Cameras
from ...geometry.similarity import Sim3, compare_cameras, estimate_sim3_from_cameras
from .options import AlignmentOptions

logger = logging.getLogger(__name__)


def align_to_previous_solve(
    gravity_alignment: Sim3,
    cameras: Cameras,
    frame_indices: IntArray,
    previous_poses: Mapping[int, FloatArray],
    options: AlignmentOptions,
) -> Sim3 | None:
    """Returns `world_from_solve`, or None if the solves share fewer than two frames or disagree.

    `previous_poses` maps frame indices to Blender's world-from-camera matrices. If the camera of either solve does not
    translate, the scale is that of `gravity_alignment`.
    """
    shared_indices = np.flatnonzero(np.isin(frame_indices, list(previous_poses)))
    if len(shared_indices) < 2:
        logger.info("Previous solve rejected: %d shared frames (min 2)", len(shared_indices))
        return None
    current = cameras[shared_indices]
    matrices = flip_camera_axes(np.array([previous_poses[index] for index in frame_indices[shared_indices].tolist()]))
    previous = Cameras(matrices[:, :3, :3], matrices[:, :3, 3], current.intrinsics)
    has_baselines = np.ptp(current.center, axis=0).any() and np.ptp(previous.center, axis=0).any()
    errors = compare_cameras(current, previous)
    world_from_solve = estimate_sim3_from_cameras(current, previous)
    is_rejected = errors.rotation_deg > options.max_previous_rotation_error_deg
    if has_baselines:
        is_rejected |= errors.path_pct > options.max_previous_path_error_pct or not world_from_solve.scale
    logger.info(
        "Previous solve %s: rotation error %.2f degrees (max %.1f), path error %.1f%% (max %.1f%%), both translate: %s",
        "rejected" if is_rejected else "accepted",
        errors.rotation_deg,
        options.max_previous_rotation_error_deg,
        errors.path_pct,
        options.max_previous_path_error_pct,
        has_baselines,
    )
    if is_rejected:
        return None
    if has_baselines:
        return world_from_solve
    scale = gravity_alignment.scale
    translation = previous.center.mean(axis=0) - scale * world_from_solve.rotation @ current.center.mean(axis=0)
    return replace(world_from_solve, translation=translation, scale=scale)
