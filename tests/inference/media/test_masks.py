"""Matching of mask files to frames, and the validation of masks."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.media.loader import open_shot
from setsolve.inference.media.masks import attach_alpha_mask, attach_mask
from support.stills import write_image_sequence


def count_masked_pixels(shot):
    return [int(mask.sum()) for mask in shot.read_masks(range(len(shot)))]


def write_masks(output_directory, file_names, channel_layout="gray"):
    """Each mask is 96x64 px, and the one at index i covers i + 1 rows."""
    output_directory.mkdir()
    for row_count, file_name in enumerate(file_names, 1):
        coverage = np.zeros((64, 96), np.uint8)
        coverage[:row_count] = 255
        channels_by_layout = {
            "gray": [coverage],
            "alpha": [np.zeros_like(coverage)] * 3 + [coverage],
            "opaque_rgba": [coverage] * 3 + [np.full_like(coverage, 255)],
        }
        Image.fromarray(np.dstack(channels_by_layout[channel_layout]).squeeze()).save(output_directory / file_name)
    return output_directory


@pytest.fixture
def shot(tmp_path):
    """Frames 1001 to 1003, of 192x128 px."""
    return open_shot(write_image_sequence(tmp_path / "plates", [np.zeros((128, 192, 3), np.uint8)] * 3))


@pytest.mark.parametrize(
    ("file_names", "channel_layout"),
    [
        (["roto.1001.png", "roto.1002.png", "roto.1003.png"], "gray"),
        (["0.png", "1.png", "2.png"], "alpha"),
        (["m1.tif", "m2.tif", "m3.tif"], "opaque_rgba"),
        (["plate.1001.png.png", "plate.1002.png.png", "plate.1003.png.png"], "gray"),
    ],
    ids=["frame_number", "zero_based_index", "one_based_index", "colmap_file_name"],
)
def test_mask_files_are_matched_to_frames(file_names, channel_layout, shot, tmp_path):
    mask_directory = write_masks(tmp_path / "masks", file_names, channel_layout)
    assert count_masked_pixels(attach_mask(shot, mask_directory)) == [96, 192, 288]
    assert count_masked_pixels(attach_mask(shot, mask_directory / file_names[1])) == [96, 192, 288]
    trimmed_shot = replace(shot, frames=shot.frames[1:])
    assert count_masked_pixels(attach_mask(trimmed_shot, mask_directory, invert=True)) == [62 * 96, 61 * 96]


def test_mask_sequence_with_handles_is_matched_by_frame_number(shot, tmp_path):
    mask_directory = write_masks(tmp_path / "masks", [f"roto.{number}.png" for number in range(999, 1006)])
    assert count_masked_pixels(attach_mask(shot, mask_directory)) == [288, 384, 480]


def test_single_mask_applies_to_all_frames(shot, tmp_path):
    mask_path = write_masks(tmp_path / "masks", ["logo.png"]) / "logo.png"
    assert count_masked_pixels(attach_mask(shot, mask_path)) == [96] * 3


def test_mask_sequence_with_missing_frame_is_rejected(shot, tmp_path):
    mask_directory = write_masks(tmp_path / "masks", ["r.1002.png", "r.1003.png", "r.1004.png"])
    with pytest.raises(SetSolveError, match="no image for frame 1001"):
        attach_mask(shot, mask_directory)


def test_mask_with_different_aspect_ratio_is_rejected(render_movie, tmp_path):
    with pytest.raises(SetSolveError, match="not the aspect ratio of the footage"):
        attach_mask(open_shot(render_movie("small")), write_masks(tmp_path / "masks", ["m.png"]))


def test_alpha_mask_requires_alpha_channel(shot):
    with pytest.raises(SetSolveError, match="no alpha channel"):
        attach_alpha_mask(shot)
