"""Image decoding: colour space, display window, EXIF metadata and corrupt files."""

import numpy as np
import OpenImageIO as oiio
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from setsolve.inference.common.diagnostics import DiagnosticCode
from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.media.loader import open_shot
from support.counter import create_gray_image

SRGB_128_AS_LINEAR = 0.2159


def test_a_linear_exr_is_converted_to_srgb(tmp_path):
    buffer = oiio.ImageBuf(np.full((64, 96, 4), SRGB_128_AS_LINEAR, np.float32))
    for frame_number in (1, 2):
        assert buffer.write(str(tmp_path / f"{frame_number}.exr"), "half")
    assert (next(open_shot(tmp_path).read_images([0])) == create_gray_image(128)).all()


def test_overscan_is_cropped_to_the_display_window(tmp_path):
    pixels = np.pad(np.full((64, 96, 3), SRGB_128_AS_LINEAR, np.float32), ((8, 8), (5, 5), (0, 0)))
    for frame_number in (1, 2):
        buffer = oiio.ImageBuf(pixels)
        buffer.set_origin(-5, -8)
        buffer.roi_full = oiio.ROI(0, 96, 0, 64)
        assert buffer.write(str(tmp_path / f"{frame_number}.exr"))
    np.testing.assert_array_equal(next(open_shot(tmp_path).read_images([0])), create_gray_image(128))


def test_exif_orientation_is_applied_and_the_focal_length_is_read(tmp_path):
    upright = np.vstack([create_gray_image(250, size=(64, 48)), create_gray_image(10, size=(64, 48))])
    exif = Image.Exif()
    exif[Base.Orientation] = 6
    exif.get_ifd(IFD.Exif)[Base.FocalLengthIn35mmFilm] = 35
    for file_name in ("a.jpg", "b.jpg"):
        Image.fromarray(np.rot90(upright)).save(tmp_path / file_name, exif=exif)
    shot = open_shot(tmp_path)
    assert shot.frames[0].size == (64, 96)
    assert shot.frames[0].focal_prior_px == pytest.approx(96, rel=0.02)
    assert np.abs(next(shot.read_images([0])).astype(int) - upright).mean() < 3


@pytest.mark.parametrize("extension", ["png", "jpg"])
def test_the_error_for_a_truncated_image_names_the_file(extension, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (200, 200, 3), np.uint8)
    for frame_number in (1, 2):
        Image.fromarray(noise).save(tmp_path / f"{frame_number}.{extension}")
    path = tmp_path / f"2.{extension}"
    path.write_bytes(path.read_bytes()[:-9000])
    with pytest.raises(SetSolveError, match=rf"2\.{extension} cannot be read"):
        list(open_shot(path).read_images([0, 1]))


def test_the_error_for_a_corrupt_heic_names_the_file(tmp_path):
    for frame_number in (1, 2):
        (tmp_path / f"{frame_number}.heic").write_text("not a photo")
    with pytest.raises(SetSolveError, match=r"1\.heic cannot be read"):
        open_shot(tmp_path)


def test_an_ultra_hdr_jpeg_decodes_to_its_sdr_image(tmp_path):
    for frame_number in (1, 2):
        buffer = oiio.ImageBuf(np.full((64, 96, 4), SRGB_128_AS_LINEAR, np.float32))
        buffer.specmod().attribute("jpeg:ultrahdr", 1)
        buffer.specmod().attribute("oiio:ColorSpace", "lin_rec709_scene")
        assert buffer.write(str(tmp_path / f"{frame_number}.jpg"), "half")
    assert oiio.ImageInput.open(str(tmp_path / "1.jpg")).spec().format.basetype == oiio.HALF
    sdr_image = np.array(Image.open(tmp_path / "1.jpg"))
    assert sdr_image.min() > 100
    np.testing.assert_array_equal(next(open_shot(tmp_path).read_images([0])), sdr_image)


def test_a_fade_from_black_in_16_bits_keeps_its_levels(tmp_path):
    for frame_number, level in enumerate([0, 2, 10, 200]):
        Image.fromarray(np.full((64, 96), 257 * level, np.uint16)).save(tmp_path / f"{frame_number}.tif")
    assert [image.max() for image in open_shot(tmp_path).read_images(range(4))] == [0, 2, 10, 200]


@pytest.mark.parametrize("extension", ["jpg", "heic", "avif", "dng", "exr"])
def test_a_photo_with_an_unreadable_header_is_skipped_and_named(extension, tmp_path):
    for name in ("a.png", "c.png", "d.png"):
        Image.fromarray(create_gray_image(128)).save(tmp_path / name)
    (tmp_path / f"b.{extension}").write_text("not a photo")
    shot = open_shot(tmp_path)
    assert [frame.frame_index for frame in shot.frames] == [0, 2, 3]
    assert [(entry.code, entry.file_names) for entry in shot.diagnostics] == [
        (DiagnosticCode.UNREADABLE_IMAGES, (f"b.{extension}",))
    ]


@pytest.mark.parametrize("focal_mm", [1, 65535])
def test_an_impossible_exif_focal_length_is_ignored_and_named(focal_mm, tmp_path):
    for name, equivalent_focal_mm in (("a.jpg", focal_mm), ("b.jpg", 35)):
        exif = Image.Exif()
        exif.get_ifd(IFD.Exif)[Base.FocalLengthIn35mmFilm] = equivalent_focal_mm
        Image.fromarray(create_gray_image(128)).save(tmp_path / name, exif=exif)
    shot = open_shot(tmp_path)
    assert [frame.focal_prior_px for frame in shot.frames] == [None, pytest.approx(96, rel=0.02)]
    assert [(entry.code, entry.file_names) for entry in shot.diagnostics] == [
        (DiagnosticCode.EXIF_FOCAL_IMPLAUSIBLE, ("a.jpg",))
    ]


def test_gps_positions_without_a_fix_or_out_of_range_are_absent(tmp_path):
    for index, (latitude, longitude) in enumerate([(0.0, 0.0), (91.0, 5.0), (0.0, 5.0)]):
        exif = Image.Exif()
        position = {GPS.GPSLatitude: (latitude, 0, 0), GPS.GPSLongitude: (longitude, 0, 0), GPS.GPSAltitude: 9.0}
        exif.get_ifd(IFD.GPSInfo).update(position)
        Image.fromarray(create_gray_image(128)).save(tmp_path / f"{index}.jpg", exif=exif)
    assert [frame.gps_position for frame in open_shot(tmp_path).frames] == [None, None, (0, 5, 9)]
