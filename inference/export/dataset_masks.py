"""An exclusion mask for each image of a data set, from the masks that a result stores for some of its frames."""

from collections.abc import Iterator, Mapping, Sequence

import cv2
import numpy as np

from ..common.arrays import BoolArray, ByteArray, IntArray
from ..formats.records import Result
from ..geometry.intrinsics import create_pixel_grid
from ..geometry.sampling import downscale_image, get_image_size, sample_image
from ..media.mask_png import decode_mask_png
from ..media.shot import Shot

_FLOW_PIXEL_COUNT = 480 * 270
# Of 255. Repeated warping blurs a mask's edge, so a low threshold adds a margin that grows with the flow's error.
_MIN_PROPAGATED_COVERAGE = 32


def compute_exclusion_masks(result: Result, shot: Shot, indices: IntArray) -> Iterator[BoolArray] | None:
    """A mask of any size for each of `indices` into the frames of `shot`. None if the result has no masks."""
    if not result.mask_pngs:
        return None
    return _iterate_masks(result, shot, indices)


def _iterate_masks(result: Result, shot: Shot, indices: IntArray) -> Iterator[BoolArray]:
    """In a sequence, optical flow propagates the stored masks to the frames that have none."""
    png_by_index = {
        index: png for index, frame in enumerate(shot.frames) if (png := result.mask_pngs.get(frame.frame_index))
    }
    propagated_masks: dict[int, BoolArray] = {}
    if png_by_index and result.cameras.kind == "sequence" and not np.isin(indices, list(png_by_index)).all():
        chain = sorted({*indices.tolist(), *png_by_index})
        gray_images = {
            index: cv2.cvtColor(downscale_image(plate, _FLOW_PIXEL_COUNT), cv2.COLOR_RGB2GRAY)
            for index, plate in zip(chain, shot.read_images(chain), strict=True)
        }
        for ordered_indices in (chain, chain[::-1]):
            for index, mask in _propagate_masks(ordered_indices, gray_images, png_by_index):
                propagated_masks[index] = mask | propagated_masks.get(index, False)
    for index in indices.tolist():
        png = png_by_index.get(index)
        yield decode_mask_png(png) if png else propagated_masks.get(index, np.zeros((1, 1), bool))


def _propagate_masks(
    ordered_indices: Sequence[int], gray_images: Mapping[int, ByteArray], png_by_index: Mapping[int, bytes]
) -> Iterator[tuple[int, BoolArray]]:
    """Yields each index without a stored mask, and the last stored mask before it, warped from image to image."""
    optical_flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    coverage = previous_gray = None
    for index in ordered_indices:
        gray = gray_images[index]
        size = get_image_size(gray)
        if png := png_by_index.get(index):
            coverage = cv2.resize(decode_mask_png(png) * np.uint8(255), size.tolist(), interpolation=cv2.INTER_AREA)
        elif coverage is not None:
            coverage = sample_image(coverage, create_pixel_grid(size) + optical_flow.calc(gray, previous_gray, None))
            yield index, coverage >= _MIN_PROPAGATED_COVERAGE
        previous_gray = gray
