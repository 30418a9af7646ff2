"""The masks of the COLMAP and Nerfstudio data sets, on a sequence in which a red square crosses a grey texture."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from setsolve.inference.common.progress import ignore_progress
from setsolve.inference.export.formats import export_result
from setsolve.inference.formats.result_directory import read_result
from setsolve.inference.media.mask_png import encode_mask_png
from setsolve.inference.media.solved_footage import open_solved_footage
from setsolve.inference.pipeline.user_masks import add_user_masks
from support.paths import ROOT

FRAME_COUNT = 9


def create_square_mask(frame_index):
    mask = np.zeros((270, 480), bool)
    mask[20:100, 20 + 10 * frame_index : 100 + 10 * frame_index] = True
    return mask


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plates")
    released = read_result(ROOT / "tests" / "released" / "0.4.0" / "result")
    texture = cv2.resize(np.random.default_rng(0).integers(60, 200, (45, 80), np.uint8), (480, 270))
    frames = []
    for index, frame in enumerate(released.cameras.frames[:FRAME_COUNT]):
        image = np.dstack([texture] * 3)
        image[create_square_mask(index)] = texture[-80:, -80:].reshape(-1, 1) * [0, 0, 1] + [0, 0, 55]
        path = directory / f"plate.{1001 + index}.png"
        cv2.imwrite(str(path), image)
        frames.append(replace(frame, file_path=str(path), frame_number=1001 + index, k1=-0.2))
    cameras = replace(released.cameras, frames=frames, source=frames[0].file_path, is_movie=False)
    return replace(released, cameras=cameras)


def export_masks(result, export_format, directory):
    """For each image, where it shows the red square, and where its mask excludes it."""
    export_result(result, export_format, directory, ignore_progress)
    image_paths = sorted((directory / "images").iterdir())
    mask_paths = [directory / "masks" / f"{path.stem}.png" for path in image_paths]
    if export_format == "nerfstudio":
        frames = json.loads((directory / "transforms.json").read_text())["frames"]
        assert [directory / frame["mask_path"] for frame in frames] == mask_paths
    is_red = np.array([cv2.imread(str(path))[..., 0] < 25 for path in image_paths])
    masks = np.array([cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in mask_paths])
    assert masks.shape == is_red.shape and len(masks) == FRAME_COUNT
    assert np.unique(masks).tolist() == [0, 255]
    return is_red, masks == 0


def compute_recall(is_expected, is_excluded):
    return (is_expected & is_excluded).sum(axis=(1, 2)) / is_expected.sum(axis=(1, 2))


@pytest.mark.parametrize("export_format", ["colmap", "nerfstudio"])
def test_automatic_masks_of_two_frames_cover_the_moving_object_in_every_image(export_format, result, tmp_path):
    mask_pngs = {index: encode_mask_png(create_square_mask(index)[::2, ::2]) for index in (2, 6)}
    is_red, is_excluded = export_masks(replace(result, mask_pngs=mask_pngs), export_format, tmp_path / "data")
    assert compute_recall(is_red, is_excluded).min() > 0.95
    assert is_excluded.sum() < 1.3 * is_red.sum()


def test_automatic_masks_are_not_propagated_between_photos(result, tmp_path):
    photos = replace(result.cameras, kind="photos")
    photo_result = replace(result, cameras=photos, mask_pngs={2: encode_mask_png(create_square_mask(2))})
    _, is_excluded = export_masks(photo_result, "nerfstudio", tmp_path / "data")
    assert np.flatnonzero(is_excluded.any(axis=(1, 2))).tolist() == [2]


@pytest.mark.parametrize("segmented_indices", [(), (2, 6)])
def test_user_masks_are_stored_and_exported_with_the_automatic_masks(segmented_indices, result, tmp_path):
    logo_mask = np.zeros((540, 960), bool)
    logo_mask[400:, 800:] = True
    shot = replace(open_solved_footage(result.cameras), decode_masks=lambda frames: (logo_mask for _ in frames))
    mask_pngs = {index: encode_mask_png(create_square_mask(index)) for index in segmented_indices}
    masked_result = add_user_masks(replace(result, mask_pngs=mask_pngs), shot)
    is_red, is_excluded = export_masks(masked_result, "nerfstudio", tmp_path / "data")
    assert (is_excluded[:, 150:] == logo_mask[300::2, ::2]).all()
    recalls = compute_recall(is_red, is_excluded)
    assert recalls.min() > 0.95 if segmented_indices else recalls.max() == 0
