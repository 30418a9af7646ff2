"""Interlaced and telecined movies are named, and each frame decodes to the image of its first field."""

import cv2
import numpy as np
import pytest

from setsolve.inference.common.diagnostics import DiagnosticCode
from setsolve.inference.media.loader import open_shot
from setsolve.inference.media.shot import FrameRange
from support.movies import weave_fields, write_images_as_movie
from support.stills import read_all_images

PULLDOWN_FIELDS = [
    (start + top, start + bottom) for start in (0, 4, 8) for top, bottom in ((0, 0), (1, 1), (1, 2), (2, 3), (3, 3))
]


@pytest.fixture(scope="module")
def reference_images(render_movie):
    return read_all_images(render_movie("small"))


@pytest.mark.parametrize(
    ("field_indices", "expected_code"),
    [
        pytest.param([(index, index + 1) for index in range(0, 16, 2)], DiagnosticCode.INTERLACED_FOOTAGE, id="tff"),
        pytest.param([(index + 1, index) for index in range(0, 16, 2)], DiagnosticCode.INTERLACED_FOOTAGE, id="bff"),
        pytest.param(PULLDOWN_FIELDS, DiagnosticCode.PULLDOWN_FOOTAGE, id="pulldown"),
    ],
)
def test_each_frame_decodes_to_its_first_field(field_indices, expected_code, reference_images, tmp_path):
    woven_images = [weave_fields(reference_images[top], reference_images[bottom]) for top, bottom in field_indices]
    path = write_images_as_movie(tmp_path / "a.mp4", woven_images)
    shot = open_shot(path)
    assert [diagnostic.code for diagnostic in shot.diagnostics] == [expected_code]
    images = read_all_images(path)
    expected_images = np.array([reference_images[min(indices)] for indices in field_indices], int)
    woven_errors = np.abs(woven_images - expected_images).mean(axis=(1, 2, 3))
    assert np.abs(images - expected_images).mean(axis=(1, 2, 3)).max() < 0.5 * woven_errors.max()
    np.testing.assert_array_equal(next(open_shot(path, FrameRange(start=3)).read_images([1])), images[3])


@pytest.mark.parametrize("rows_per_frame", [0, 0.5, 1, 2, 3])
def test_a_progressive_tilt_over_fine_detail_is_not_interlaced(rows_per_frame, tmp_path):
    texture = np.random.default_rng(0).integers(0, 256, (256, 256), np.uint8)
    texture[::4] = 0
    offsets = [int(2 * rows_per_frame * index) for index in range(12)]
    images = [cv2.resize(texture[offset : offset + 128], (128, 64), interpolation=cv2.INTER_AREA) for offset in offsets]
    assert not open_shot(write_images_as_movie(tmp_path / "a.mp4", images, source_format="gray")).diagnostics


def test_interlacing_is_detected_in_a_shot_that_starts_at_rest(reference_images, tmp_path):
    images = [image[:128, :128] for image in reference_images]
    moving_images = [weave_fields(*images[index : index + 2]) for index in range(0, 16, 2)]
    path = write_images_as_movie(tmp_path / "a.mp4", [images[0]] * 60 + moving_images + [images[-1]] * 50)
    assert [diagnostic.code for diagnostic in open_shot(path).diagnostics] == [DiagnosticCode.INTERLACED_FOOTAGE]
