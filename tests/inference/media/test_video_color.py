"""Movies and photos in BT.709, PQ and HLG decode to the sRGB colours that they were encoded from."""

import numpy as np
import pillow_heif
import pytest

from support.image_writers import convert_srgb_to_linear
from support.movies import write_images_as_movie
from support.stills import read_all_images

COLORS = np.uint8([[200, 60, 50], [60, 180, 70], [50, 70, 200], [128, 128, 128]])
REC2020_FROM_REC709 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
REFERENCE_WHITE_NITS = 203
# Code points of ITU-T H.273.
BT601, BT2020, PQ, HLG = 5, 9, 16, 18


def create_color_bars(colors, size=(128, 64)):
    width, height = size
    return np.tile(np.repeat(colors, width // len(colors), axis=0), (height, 1, 1))


def read_color_bars(path):
    image = read_all_images(path)[0]
    return image[8, image.shape[1] // 8 :: image.shape[1] // 4].astype(int)


def encode_hdr(srgb_colors, transfer_code):
    """From 0 to 1, by the equations of ITU-R BT.2100, for a display of 1,000 nits."""
    nits = REFERENCE_WHITE_NITS * convert_srgb_to_linear(srgb_colors) @ REC2020_FROM_REC709.T
    if transfer_code == PQ:
        power = (nits / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    luminance = nits @ [0.2627, 0.6780, 0.0593] / 1000
    scene = nits / 1000 * luminance[:, None] ** (1 / 1.2 - 1)
    logarithmic = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithmic)


@pytest.mark.parametrize(
    ("size", "matrix", "color_tags"),
    [
        pytest.param((1280, 720), "ITU709", {}, id="untagged hd"),
        pytest.param((720, 576), "ITU601", {}, id="untagged sd"),
        pytest.param((1280, 720), "ITU601", {"colorspace": BT601}, id="hd tagged as bt.601"),
    ],
)
def test_the_matrix_follows_the_tag_or_else_the_size(size, matrix, color_tags, tmp_path):
    path = write_images_as_movie(tmp_path / "a.mp4", [create_color_bars(COLORS, size)] * 2, matrix=matrix, **color_tags)
    assert np.abs(read_color_bars(path) - COLORS).max() <= 3


@pytest.mark.parametrize("transfer_code", [PQ, HLG])
def test_an_hdr_movie_is_tone_mapped(transfer_code, tmp_path):
    image = create_color_bars(np.uint16(65535 * encode_hdr(COLORS, transfer_code)))
    color_tags = {"colorspace": BT2020, "color_primaries": BT2020, "color_trc": transfer_code}
    path = write_images_as_movie(tmp_path / "a.mp4", [image] * 2, "yuv420p10le", "rgb48le", BT2020, **color_tags)
    assert np.abs(read_color_bars(path) - COLORS).max() <= 6


def test_an_hdr_photo_is_tone_mapped(tmp_path):
    image = create_color_bars(np.uint16(65535 * encode_hdr(COLORS, HLG)))
    for name in ("1.hif", "2.hif"):
        photo = pillow_heif.from_bytes("RGB;16", (128, 64), image.tobytes())
        photo.save(tmp_path / name, quality=95, color_primaries=BT2020, transfer_characteristics=HLG)
    assert np.abs(read_color_bars(tmp_path) - COLORS).max() <= 6
