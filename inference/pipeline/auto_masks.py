"""Keeps people and animals out of the depth maps, and collects their masks for the result."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from ..common.arrays import BoolArray, IntArray
from ..common.progress import ProgressCallback, iterate_with_progress, scale_progress
from ..features.stage import TrackingResult
from ..geometry.sampling import get_image_size
from ..media.mask_png import encode_mask_png
from ..media.shot import Frame, Shot
from ..segmentation.priors import select_segmented_frames
from .job import SolveJob

logger = logging.getLogger(__name__)

_STEREO_PROGRESS_FRACTION = 0.5  # of the depth stage, which reads the masks last


class AutoMasks:
    """Does nothing unless the camera stages used the segmenter, and it found a person or an animal."""

    def __init__(self, job: SolveJob, tracking: TrackingResult, has_used_segmenter: bool) -> None:
        self.mask_pngs: dict[int, bytes] = {}
        """By frame index: the masks of the frames that have been segmented so far."""
        self._shot = tracking.slice_shot(job.shot)
        self._options = job.options.segmentation
        self._segmenter = job.segmenter if has_used_segmenter else None
        if self._segmenter is None:
            return
        max_frame_count = self._segmenter.get_budget(self._options).max_frame_count
        image_ids = select_segmented_frames(tracking.observations, tracking.keyframe_ids, max_frame_count)
        nonempty_count = sum(bool(mask.any()) for mask in self._compute_masks(image_ids))
        logger.info(
            "People or animals are in %d of %d segmented keyframes, so the depth maps are %s",
            nonempty_count,
            len(image_ids),
            "masked" if nonempty_count else "not masked",
        )
        if not nonempty_count:
            self._segmenter = None
            self.mask_pngs.clear()

    def prepare_depth_stage(self, report_progress: ProgressCallback) -> tuple[Shot, ProgressCallback]:
        """The solved shot, whose masks now include people and animals, and the callback for `compute_depth_views`."""
        if self._segmenter is None:
            return self._shot, report_progress
        image_id_by_frame_index = {frame.frame_index: image_id for image_id, frame in enumerate(self._shot.frames)}
        report_mask_progress = scale_progress(report_progress, _STEREO_PROGRESS_FRACTION, 1)

        def decode_masks(frames: Sequence[Frame]) -> Iterator[BoolArray]:
            image_ids = [image_id_by_frame_index[frame.frame_index] for frame in frames]
            masks = map(unite_masks, self._compute_masks(image_ids), self._shot.read_masks(image_ids))
            return iterate_with_progress(masks, len(frames), report_mask_progress)

        masked_shot = replace(self._shot, decode_masks=decode_masks)
        return masked_shot, scale_progress(report_progress, 0, _STEREO_PROGRESS_FRACTION)

    def _compute_masks(self, image_ids: IntArray | Sequence[int]) -> Iterator[BoolArray]:
        assert self._segmenter is not None
        segmentations = self._segmenter.segment_frames(self._shot, image_ids, self._options)
        for image_id, segmentation in zip(image_ids, segmentations, strict=True):
            mask = segmentation.compute_exclusion_mask()
            self.mask_pngs[self._shot.frames[image_id].frame_index] = encode_mask_png(mask)
            yield mask


def unite_masks(mask: BoolArray, other_mask: BoolArray) -> BoolArray:
    """At the size of `mask`."""
    other_image = other_mask.view(np.uint8) * np.uint8(255)
    return mask | (cv2.resize(other_image, get_image_size(mask).tolist(), interpolation=cv2.INTER_AREA) > 0)
