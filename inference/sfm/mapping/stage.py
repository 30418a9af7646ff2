"""The tracks engine: selects the motion model and the static set, and estimates the keyframes' cameras."""

import logging
from dataclasses import dataclass

import numpy as np

from ...common.arrays import IntArray
from ...common.progress import ProgressCallback
from ...features.motion_clustering import cluster_tracks_by_motion
from ...features.subsampling import subsample_tracks
from ...optim.priors import Priors
from ...reconstruction.estimate import EngineEstimate
from ...reconstruction.images import ImageTable
from ...reconstruction.observations import Observations
from ...reconstruction.reconstruction import Reconstruction
from ...reconstruction.types import FootageKind
from ..rolling_shutter import MotionField, RollingShutter
from ..selection.hypothesis import Hypothesis
from .motion_selection import select_motion_model
from .options import MappingOptions
from .overlays import find_overlay_candidates, is_overlay
from .static_tracks import has_enough_images, is_confirmed_by_manual_tracks, select_static_tracks

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MappingInput:
    observations: Observations
    """Of the keyframes."""
    keyframe_ids: IntArray
    footage_kind: FootageKind
    images: ImageTable
    lens_priors: Priors
    motion_field: MotionField | None
    """None if the footage has no rolling shutter."""


def estimate_from_tracks(
    mapping_input: MappingInput, report_progress: ProgressCallback, options: MappingOptions
) -> EngineEstimate | None:
    """Returns None if no image pair can be registered."""
    observations = mapping_input.observations
    keyframe_ids = mapping_input.keyframe_ids
    kind = mapping_input.footage_kind
    priors = mapping_input.lens_priors

    def select_motion(subset: Observations, is_first: bool) -> Hypothesis | None:
        subsampled = subsample_tracks(subset, priors.cameras.intrinsics.size, options.selection.observation_budget)
        logger.info("Mapping %d keyframes from %d of %d observations", len(keyframe_ids), len(subsampled), len(subset))
        unregistered = Reconstruction.create_unregistered(subsampled, priors.cameras, mapping_input.images)
        # The first selection estimates the rolling shutter; later ones get rectified observations.
        motion_field = mapping_input.motion_field if is_first else None
        return select_motion_model(
            unregistered, keyframe_ids, priors, kind, motion_field, is_first, report_progress, options
        )

    def reconstruct(subset: Observations) -> Reconstruction | None:
        hypothesis = select_motion(subset, is_first=False)
        return hypothesis.reconstruction if hypothesis else None

    first = select_motion(observations, is_first=True)
    if first is None:
        logger.info("Mapping failed: no motion model registers two keyframes")
        return None
    overlay_track_ids = np.zeros(0, int)
    is_candidate = find_overlay_candidates(first.reconstruction, observations, options)
    if is_candidate.any():
        is_candidate_row = is_candidate[observations.track_id]
        scene_observations = observations.select(~is_candidate_row)
        scene = select_motion(scene_observations, is_first=True)
        if (
            scene
            and has_enough_images(scene.reconstruction, first.reconstruction, options)
            and is_overlay(observations.select(is_candidate_row), scene.reconstruction, priors, options)
        ):
            logger.info("Excluding %d tracks on an overlay", is_candidate.sum())
            first, observations, overlay_track_ids = scene, scene_observations, np.flatnonzero(is_candidate)
    initial = first.reconstruction
    shutter = RollingShutter(first.readout_axis, initial.readout_frames)
    if mapping_input.motion_field:
        observations = mapping_input.motion_field.rectify_observations(observations, shutter)
    if kind == "sequence":
        cluster_ids = cluster_tracks_by_motion(observations, keyframe_ids, options.tracking)
    else:
        cluster_ids = np.full(observations.track_count, -1)
    selection = select_static_tracks(initial, observations, cluster_ids, priors, reconstruct, options)
    reconstruction = selection.reconstruction
    image_ids = reconstruction.registered_image_ids
    has_competing_motion = selection.has_competing_motion and not is_confirmed_by_manual_tracks(reconstruction)
    logger.info(
        "Mapped %d of %d keyframes: motion %s, %d of %d tracks dynamic, competing motion: %s",
        len(image_ids),
        len(keyframe_ids),
        reconstruction.motion,
        len(selection.dynamic_track_ids),
        observations.track_count,
        has_competing_motion,
    )
    return EngineEstimate(
        engine="tracks",
        image_ids=image_ids,
        cameras=reconstruction.cameras[image_ids],
        motion=reconstruction.motion,
        readout_axis=shutter.axis,
        readout_frames=shutter.readout_frames,
        dynamic_track_ids=np.union1d(selection.dynamic_track_ids, overlay_track_ids),
        has_competing_motion=has_competing_motion,
        is_static_set_ambiguous=has_competing_motion and not selection.is_surrounding,
        has_camera_per_image=not np.array_equal(reconstruction.camera_ids, mapping_input.images.camera_id),
    )
