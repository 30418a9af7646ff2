"""DETR and SAM 2.1 with their published weights, on scikit-image's photographs."""

import shutil
import socket
from dataclasses import replace

import cv2
import numpy as np
import pytest
from skimage import data

from setsolve.inference.cli.main import main
from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.common.stage_cache import StageCache
from setsolve.inference.media.loader import open_shot
from setsolve.inference.networks.weights.catalog import DETR_CHECKPOINT, DETR_CONFIG
from setsolve.inference.segmentation.labels import Category
from setsolve.inference.segmentation.options import SegmentationOptions
from setsolve.inference.segmentation.segmenter import Segmenter

OPTIONS = SegmentationOptions()


@pytest.fixture(scope="module")
def segmenter(mask_data_directory):
    return Segmenter(mask_data_directory, is_always_used=True)


def test_download_command_verifies_and_tests_the_weights_without_a_connection(mask_data_directory, monkeypatch, capsys):
    connections = []

    def refuse_connection(*arguments):
        connections.append(arguments)
        raise OSError("no network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse_connection)
    monkeypatch.setattr(socket.socket, "connect", refuse_connection)
    monkeypatch.setenv("SETSOLVE_HOME", str(mask_data_directory))
    assert main(["download", "masks", "--accept-licence", "--progress=none", "--precision=fp32"]) == 0
    output = capsys.readouterr()
    assert "The self-test passed" in output.out and not output.err and not connections


def test_matte_follows_the_silhouette_inside_the_box(segmenter):
    segmentation = segmenter.segment_image(data.astronaut(), OPTIONS)
    assert segmentation.has_mattes and segmentation.detections.count_category(Category.PERSON) == 1
    is_excluded = segmentation.compute_exclusion_mask()
    assert is_excluded[80:160, 190:260].all() and is_excluded[260:330, 130:280].mean() > 0.95
    # The flag beside the head is inside the person's box.
    left, top, _, _ = 512 * segmentation.detections.boxes[segmentation.detections.categories.argmax()]
    assert left < 70 and top < 40 and not is_excluded[40:180, 70:120].any()


@pytest.mark.parametrize(
    ("image", "category"), [(data.chelsea(), Category.ANIMAL), (data.coffee(), Category.BACKGROUND)], ids=["cat", "cup"]
)
def test_center_has_the_expected_category(segmenter, image, category):
    labels = segmenter.segment_image(image, OPTIONS).labels
    assert labels[labels.shape[0] // 2, labels.shape[1] // 2] == category == labels.max()


def test_cached_frames_need_neither_the_networks_nor_the_decoder(mask_data_directory, tmp_path, monkeypatch):
    (tmp_path / "shot").mkdir()
    for number, image in enumerate((data.coffee(), data.coffee(), data.astronaut())):
        cv2.imwrite(str(tmp_path / "shot" / f"{number}.png"), image[..., ::-1])
    shot = open_shot(tmp_path / "shot", as_photos=True)
    options = replace(OPTIONS, cpu_budget=replace(OPTIONS.cpu_budget, min_matting_area_ratio=np.inf))
    segmenter = Segmenter(mask_data_directory, is_always_used=True, cache=StageCache(tmp_path / "cache"))
    (cup,) = segmenter.segment_frames(shot, [1], options)
    _, person = segmenter.segment_frames(shot, [1, 2], options)
    assert not cup.labels.any() and not person.has_mattes and person.labels[100, 90] == Category.PERSON

    monkeypatch.delattr(Segmenter, "segment_image")
    _, cached = replace(segmenter).segment_frames(replace(shot, decode_images=None), [1, 2], options)
    assert np.array_equal(cached.labels, person.labels)


def test_truncated_checkpoint_is_reported_with_the_remedy(mask_data_directory, tmp_path):
    DETR_CONFIG.get_path(tmp_path).parent.mkdir(parents=True)
    shutil.copy(DETR_CONFIG.get_path(mask_data_directory), DETR_CONFIG.get_path(tmp_path))
    with DETR_CHECKPOINT.get_path(mask_data_directory).open("rb") as file:
        DETR_CHECKPOINT.get_path(tmp_path).write_bytes(file.read(2**20))
    with pytest.raises(SetSolveError, match=r"cannot be read.*download masks"):
        Segmenter(tmp_path, is_always_used=True).segment_image(data.coffee(), OPTIONS)
