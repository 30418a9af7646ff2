"""A segmenter whose labels are given, and a shot without files for it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from setsolve.inference.media.shot import Frame, Shot
from setsolve.inference.segmentation.labels import Detections, Segmentation


@dataclass
class FakeSegmenter:
    labels: np.ndarray
    """(height, width) for every frame, or (frames, height, width)."""
    has_mattes: bool = True
    is_always_used: bool = True
    cache_key: str = "fake"
    segmented_ids: set = field(default_factory=set)

    def get_budget(self, options):
        return options.cpu_budget

    def segment_frames(self, shot, image_ids, options):
        self.segmented_ids.update(map(int, image_ids))
        detections = Detections(np.zeros((0, 4)), np.zeros(0, int), np.zeros(0))
        labels = np.broadcast_to(self.labels, (len(shot), *self.labels.shape[-2:]))
        return (Segmentation(detections, labels[image_id], self.has_mattes) for image_id in image_ids)


def build_blank_shot(frame_count, size, first_frame_index=0):
    indices = range(first_frame_index, first_frame_index + frame_count)
    return Shot(Path(), [Frame(index, index + 1, Path(), size) for index in indices], None, is_movie=True, is_clip=True)
