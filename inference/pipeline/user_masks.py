"""Adds the user's masks to a result's. An export needs them, and a mask that Blender rendered is deleted by then."""

from dataclasses import replace

import numpy as np

from ..common.arrays import BoolArray
from ..common.parallel import map_in_threads
from ..export.dataset_images import select_dataset_frames
from ..export.dataset_masks import compute_exclusion_masks
from ..formats.records import Result
from ..geometry.sampling import limit_size
from ..media.mask_png import encode_mask_png
from ..media.shot import Frame, Shot
from .auto_masks import unite_masks

_MAX_MASK_PIXEL_COUNT = 960 * 540


def add_user_masks(result: Result, shot: Shot) -> Result:
    """Stores the union of `shot`'s mask and the automatic one, for the data sets' frames and the segmented frames."""
    if not shot.decode_masks:
        return result
    solved_frame_indices = {frame.frame_index for frame in result.cameras.frames}
    shot = replace(shot, frames=[frame for frame in shot.frames if frame.frame_index in solved_frame_indices])
    segmented_indices = np.flatnonzero([frame.frame_index in result.mask_pngs for frame in shot.frames])
    indices = np.union1d(select_dataset_frames(result.cameras.frames), segmented_indices)

    def encode_union(frame: Frame, user_mask: BoolArray, automatic_mask: BoolArray) -> tuple[int, bytes]:
        width, height = limit_size(np.array(frame.size), _MAX_MASK_PIXEL_COUNT)
        mask = unite_masks(np.zeros((height, width), bool), user_mask)
        return frame.frame_index, encode_mask_png(unite_masks(mask, automatic_mask))

    frames = [shot.frames[index] for index in indices]
    automatic_masks = compute_exclusion_masks(result, shot, indices) or [np.zeros((1, 1), bool)] * len(indices)
    tasks = zip(frames, shot.read_masks(indices), automatic_masks, strict=True)
    return replace(result, mask_pngs=dict(map_in_threads(lambda task: encode_union(*task), tasks)))
