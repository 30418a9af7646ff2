"""Loop-closure candidates by appearance and by pose, and their consistency check against the odometry."""

import logging
from collections.abc import Sequence

import numpy as np

from ..common.arrays import FloatArray, dot, norm, normalize
from . import sim3
from .keyframes import Keyframe
from .options import SlamOptions

logger = logging.getLogger(__name__)


def find_similar_keyframes(
    global_descriptor: FloatArray, keyframes: Sequence[Keyframe], options: SlamOptions
) -> list[int]:
    """Indices by descending cosine similarity of the global descriptors (mean encoder tokens)."""
    descriptors = np.array([global_descriptor, *(keyframe.global_descriptor for keyframe in keyframes)])
    if len(keyframes) > options.retrieval_candidate_count:
        # The shot's mean descriptor would make all images of one scene similar.
        descriptors -= descriptors.mean(axis=0)
    similarities = normalize(descriptors[1:]) @ normalize(descriptors[0])
    best_indices = np.argsort(-similarities)[: options.retrieval_candidate_count]
    return [int(index) for index in best_indices if similarities[index] > options.min_retrieval_similarity]


def find_nearby_keyframes(query: Keyframe, keyframes: Sequence[Keyframe], options: SlamOptions) -> list[int]:
    """At most one index: the non-recent keyframe that is nearest to `query` in position and viewing direction."""
    if len(keyframes) <= options.excluded_recent_keyframe_count:
        return []
    candidates = keyframes[: len(keyframes) - options.excluded_recent_keyframe_count]
    world_from_candidate = np.array([keyframe.world_from_camera for keyframe in candidates])
    query_from_candidate = np.linalg.inv(query.world_from_camera) @ world_from_candidate
    optical_axes = sim3.get_rotation(query_from_candidate)[:, :, 2]
    angles_rad = np.arccos(np.clip(dot(optical_axes, np.array([0.0, 0, 1])), -1, 1))
    view_distances = norm(query_from_candidate[:, :3, 3]) / _compute_median_scene_distance(query) + angles_rad
    return [int(view_distances.argmin())] if view_distances.min() < options.max_view_distance else []


def is_consistent_with_odometry(
    loop_keyframes: Sequence[Keyframe], first_from_last: FloatArray, options: SlamOptions
) -> bool:
    """Whether drift along `loop_keyframes` can explain the difference between their poses and `first_from_last`.

    This rejects perceptual aliasing, such as similar walls, which passes the bidirectional match.
    """
    poses = np.array([keyframe.world_from_camera for keyframe in loop_keyframes])
    scene_distance = _compute_median_scene_distance(loop_keyframes[-1])
    odometry_steps = sim3.to_tangent(np.linalg.inv(poses[:-1]) @ poses[1:])
    path_rotation_rad = norm(odometry_steps[:, 3:6]).sum()
    path_translation = norm(odometry_steps[:, :3]).sum() / scene_distance
    max_error = options.loop_error_tolerance + options.max_drift_ratio * (path_rotation_rad + path_translation)
    max_rotation_error_rad = min(max_error, np.radians(options.max_loop_rotation_error_deg))
    loop_error = sim3.to_tangent(np.linalg.inv(poses[-1]) @ poses[0] @ first_from_last)
    rotation_error_rad = norm(loop_error[3:6])
    translation_error = norm(loop_error[:3]) / scene_distance
    is_consistent = bool(rotation_error_rad < max_rotation_error_rad and translation_error < max_error)
    logger.debug(
        "Loop %d-%d %s the odometry: rotation error %.1f deg (max %.1f), "
        "translation error %.3f scene distances (max %.3f)",
        loop_keyframes[0].image_id,
        loop_keyframes[-1].image_id,
        "agrees with" if is_consistent else "contradicts",
        np.degrees(rotation_error_rad),
        np.degrees(max_rotation_error_rad),
        translation_error,
        max_error,
    )
    return is_consistent


def _compute_median_scene_distance(keyframe: Keyframe) -> float:
    return float(np.median(norm(keyframe.points[::16, ::16])))
