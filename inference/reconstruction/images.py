"""The images of a reconstruction."""

from dataclasses import dataclass, replace

import numpy as np

from ..common.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class ImageTable:
    """One row per image; the row index is the `image_id`. Rows are never removed or reordered, so IDs are stable.

    The images of one shot are consecutive and in temporal order.
    """

    shot_id: IntArray
    frame_index: IntArray
    """In the shot's clip, from 0."""
    timestamp_s: FloatArray
    """From the start of the clip."""
    camera_id: IntArray
    """Images with the same ID share their intrinsics, apart from a per-image zoom and principal point drift."""

    def __len__(self) -> int:
        return len(self.shot_id)

    def __getitem__(self, image_ids: IntArray) -> "ImageTable":
        """A new table, with IDs from 0."""
        return ImageTable(
            self.shot_id[image_ids], self.frame_index[image_ids], self.timestamp_s[image_ids], self.camera_id[image_ids]
        )

    @property
    def shot_count(self) -> int:
        return int(self.shot_id.max(initial=-1)) + 1

    def with_camera_per_image(self) -> "ImageTable":
        return replace(self, camera_id=np.arange(len(self)))
