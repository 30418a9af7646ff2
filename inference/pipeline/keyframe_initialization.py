"""Initialises the keyframes' cameras: with or without labels, and again with global matches if they are needed."""

import logging
from functools import partial

from ..common.progress import ProgressCallback, scale_progress
from ..engines.initializers import Initializer
from ..evaluation.metrics import find_weak_links
from ..features.stage import TrackingResult, extend_with_global_matches, has_unregistered_segments
from ..reconstruction.observations import Observations
from ..segmentation.priors import compute_dynamic_priors
from ..sfm.initialization.initialization import Initialization
from ..sfm.initialization.labeled_tracks import initialize_with_labels
from ..sfm.lens_priors import build_image_table, build_lens_priors
from ..sfm.mapping.stage import MappingInput
from ..sfm.rolling_shutter import MotionField
from .job import SolveJob

logger = logging.getLogger(__name__)


def initialize_keyframes(
    job: SolveJob, initializer: Initializer, tracking: TrackingResult, report_progress: ProgressCallback
) -> tuple[Initialization | None, TrackingResult]:
    """Also returns the tracking result, which gains global matches if they connect the keyframes better."""
    initialization = _initialize_from_tracking(job, initializer, tracking, scale_progress(report_progress, 0, 0.8))
    if initialization is None:
        return None, tracking
    weak_link_count = _count_weak_links(initialization, tracking, job)
    if weak_link_count or has_unregistered_segments(tracking, initialization.image_ids, job.options.tracking):
        extended_tracking = extend_with_global_matches(
            tracking, job.shot, job.cache, scale_progress(report_progress, 0.8, 0.9), job.options.tracking
        )
        extended = _initialize_from_tracking(
            job, initializer, extended_tracking, scale_progress(report_progress, 0.9, 1)
        )
        if extended:
            keyframe_gain = len(extended.image_ids) - len(initialization.image_ids)
            link_gain = weak_link_count - _count_weak_links(extended, extended_tracking, job)
            logger.info("Global matches add %d keyframes and remove %d weak links", keyframe_gain, link_gain)
            if (keyframe_gain, link_gain) > (0, 0):
                return extended, extended_tracking
    return initialization, tracking


def _initialize_from_tracking(
    job: SolveJob, initializer: Initializer, tracking: TrackingResult, report_progress: ProgressCallback
) -> Initialization | None:
    keyframe_ids, footage_kind = tracking.keyframe_ids, tracking.footage_kind
    images = build_image_table(job.shot, footage_kind, tracking.focal_factors)
    lens_priors = build_lens_priors(job.shot, images.camera_id, tracking.focal_factors, job.constraints)
    may_have_readout = footage_kind == "sequence" and job.constraints.has_rolling_shutter is not False
    motion_field = MotionField(tracking.observations, job.shot.frame_sizes[0]) if may_have_readout else None

    def initialize(subset: Observations) -> Initialization | None:
        mapping_input = MappingInput(subset, keyframe_ids, footage_kind, images, lens_priors, motion_field)
        return initializer.initialize(mapping_input, report_progress)

    observations = tracking.observations.select_images(keyframe_ids)
    if job.segmenter is None:
        return initialize(observations)
    get_dynamic_priors = partial(
        compute_dynamic_priors, job.shot, observations, keyframe_ids, job.segmenter, options=job.options.segmentation
    )
    is_on_demand = not job.segmenter.is_always_used
    return initialize_with_labels(
        initialize, observations, get_dynamic_priors, is_on_demand, job.options.initialization
    )


def _count_weak_links(initialization: Initialization, tracking: TrackingResult, job: SolveJob) -> int:
    """0 where global matches cannot help: photos have them already, and a network's poses bridge the links."""
    if tracking.footage_kind == "photos" or initialization.priors.has_pose.any():
        return 0
    observations = tracking.observations.select_images(tracking.keyframe_ids)
    keyframes = initialization.build_reconstruction(observations, job.options.initialization)
    return len(find_weak_links(keyframes, job.options.evaluation))
