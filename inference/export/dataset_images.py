"""The images and masks of the COLMAP and Nerfstudio data sets."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image as Pillow

from ..common.arrays import BoolArray, ByteArray, IntArray, sample_evenly
from ..common.parallel import map_in_threads
from ..common.progress import ProgressCallback, iterate_with_progress
from ..formats.records import FrameRecord, Result
from ..geometry.sampling import get_image_size
from ..media.solved_footage import open_solved_footage
from .dataset_masks import compute_exclusion_masks
from .undistortion import UndistortionMap

logger = logging.getLogger(__name__)

MAX_IMAGE_COUNT = 500
MAX_POINT_COUNT = 200_000
IMAGE_DIRECTORY_NAME = "images"
MASK_DIRECTORY_NAME = "masks"
_JPEG_QUALITY = 95


@dataclass(frozen=True)
class DatasetImage:
    frame: FrameRecord
    image_name: str
    mask_name: str | None
    """None for all images of a result without masks. Trainers need a mask for every image or for none."""


def select_dataset_frames(frames: Sequence[FrameRecord]) -> IntArray:
    """The indices of the frames whose status is "tracked", or of all frames if there are none, up to the limit."""
    is_tracked = np.array([frame.status == "tracked" for frame in frames])
    candidates = np.flatnonzero(is_tracked) if is_tracked.any() else np.arange(len(frames))
    indices = sample_evenly(candidates, MAX_IMAGE_COUNT)
    logger.info(
        "Exporting %d of %d frames (%d tracked, limit %d)", len(indices), len(frames), is_tracked.sum(), MAX_IMAGE_COUNT
    )
    return indices


def write_dataset_images(
    result: Result,
    indices: IntArray,
    output_directory: Path,
    report_progress: ProgressCallback,
    undistortion_maps: Iterator[UndistortionMap] | None = None,
) -> list[DatasetImage]:
    """Writes images/ and, if the result has masks, masks/. A mask has one channel, and is black where excluded."""
    shot = open_solved_footage(result.cameras)
    masks = compute_exclusion_masks(result, shot, indices)
    (output_directory / IMAGE_DIRECTORY_NAME).mkdir(parents=True)
    if masks:
        (output_directory / MASK_DIRECTORY_NAME).mkdir()

    def write_image(
        frame: FrameRecord, plate: ByteArray, is_excluded: BoolArray | None, undistortion_map: UndistortionMap | None
    ) -> DatasetImage:
        stem = f"frame_{frame.frame_number:05d}"
        image_name, mask_name = f"{stem}.jpg", f"{stem}.png"
        image = undistortion_map.resample(plate, cv2.INTER_CUBIC) if undistortion_map else plate
        image_path = output_directory / IMAGE_DIRECTORY_NAME / image_name
        Pillow.fromarray(image).save(image_path, quality=_JPEG_QUALITY, subsampling=0)
        if is_excluded is None:
            return DatasetImage(frame, image_name, None)
        mask = cv2.resize(
            ~is_excluded * np.uint8(255), get_image_size(plate).tolist(), interpolation=cv2.INTER_NEAREST_EXACT
        )
        mask = undistortion_map.resample(mask, cv2.INTER_NEAREST) if undistortion_map else mask
        Pillow.fromarray(mask).save(output_directory / MASK_DIRECTORY_NAME / mask_name)
        return DatasetImage(frame, image_name, mask_name)

    tasks = zip(
        [result.cameras.frames[index] for index in indices],
        shot.read_images(indices),
        [None] * len(indices) if masks is None else masks,
        [None] * len(indices) if undistortion_maps is None else undistortion_maps,
        strict=True,
    )
    images = map_in_threads(lambda task: write_image(*task), tasks)
    return list(iterate_with_progress(images, len(indices), report_progress))
