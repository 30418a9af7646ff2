"""A reference shot in other file formats decodes to the same images, and with other grading gives the same solve."""

from functools import partial

import cv2
import numpy as np
import OpenImageIO as oiio
import pillow_heif
import pytest
from PIL import Image, ImageOps
from PIL.ExifTags import IFD, Base

from setsolve.inference.media.loader import open_shot
from support.image_writers import convert_srgb_to_linear, write_dng, write_luminance_chroma_exr
from support.scoring import GroundTruth
from support.solving import solve_footage
from support.stills import read_all_images, write_image_sequence

AP0_CHROMATICITIES = (0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077, 0.32168, 0.33767)
AP0_FROM_REC709 = np.float32([[0.4396, 0.3830, 0.1774], [0.0898, 0.8134, 0.0968], [0.0175, 0.1115, 0.8709]])
AP1_FROM_REC709 = np.float32([[0.6131, 0.3395, 0.0474], [0.0702, 0.9164, 0.0135], [0.0206, 0.1096, 0.8698]])
LOSSY_SUFFIXES = ("photo.HEIC", "photo.avif", "raw.dng", "luminance_chroma.exr")


@pytest.fixture(scope="module")
def reference_images(render_movie):
    return read_all_images(render_movie("small"))


def write_image(path, pixels, data_type, channel_names=None, attributes=None):
    buffer = oiio.ImageBuf(np.ascontiguousarray(pixels))
    if channel_names:
        buffer.specmod().channelnames = channel_names
        buffer.specmod().alpha_channel = -1
    for name, value in (attributes or {}).items():
        buffer.specmod().attribute(name, value)
    assert buffer.write(str(path), data_type), buffer.geterror()


def write_multilayer_exr(path, image):
    beauty = convert_srgb_to_linear(image)
    channel_names = [f"View.{layer}.{letter}" for layer in ("AO", "Combined") for letter in "RGB"]
    write_image(path, np.dstack([np.zeros_like(beauty), beauty]), "half", channel_names)


def write_multipart_exr(path, image):
    beauty = convert_srgb_to_linear(image)
    parts = {"View.AO": np.zeros_like(beauty), "View.Combined": beauty}
    specs = [oiio.ImageSpec(480, 270, 3, "half") for _ in parts]
    for spec, name in zip(specs, parts, strict=True):
        spec.channelnames = [f"{name}.{letter}" for letter in "RGB"]
        spec.attribute("name", name)
    output = oiio.ImageOutput.create(str(path))
    output.open(str(path), tuple(specs))
    for subimage, (spec, pixels) in enumerate(zip(specs, parts.values(), strict=True)):
        if subimage > 0:
            assert output.open(str(path), spec, "AppendSubimage")
        output.write_image(pixels)
    output.close()


def write_heic(path, image):
    pillow_heif.from_pillow(Image.fromarray(image)).save(path, quality=95, enc_params={"preset": "ultrafast"})


def write_ap0_exr(path, image):
    pixels = convert_srgb_to_linear(image) @ AP0_FROM_REC709.T
    buffer = oiio.ImageBuf(pixels)
    buffer.specmod().attribute("chromaticities", "float[8]", AP0_CHROMATICITIES)
    assert buffer.write(str(path), "half")


def write_acescg_exr(path, image):
    pixels = convert_srgb_to_linear(image) @ AP1_FROM_REC709.T
    write_image(path, pixels, "half", attributes={"oiio:ColorSpace": "ACEScg"})


def write_low_bits(path, image, bit_depth):
    write_image(path, np.rint(image / 255 * (2**bit_depth - 1)).astype(np.uint16), "uint16")


IMAGE_WRITERS = {
    "ap0.exr": write_ap0_exr,
    "acescg.exr": write_acescg_exr,
    "luminance_chroma.exr": write_luminance_chroma_exr,
    "float.tif": lambda path, image: write_image(path, convert_srgb_to_linear(image), "float"),
    "ten_low_bits.png": partial(write_low_bits, bit_depth=10),
    "twelve_low_bits.tif": partial(write_low_bits, bit_depth=12),
    "photo.avif": lambda path, image: Image.fromarray(image).save(path, quality=95, speed=10),
    "raw.dng": write_dng,
    "half.exr": lambda path, image: write_image(path, convert_srgb_to_linear(image), "half"),
    "multilayer.exr": write_multilayer_exr,
    "multipart.exr": write_multipart_exr,
    "ten_bit.dpx": lambda path, image: write_image(path, image, "uint16", attributes={"oiio:BitsPerSample": 10}),
    "sixteen_bit.tif": lambda path, image: write_image(path, image, "uint16"),
    "sixteen_bit.png": lambda path, image: write_image(path, image, "uint16"),
    "alpha.png": lambda path, image: Image.fromarray(np.dstack([image, image[..., :1] // 2])).save(path),
    "photo.HEIC": write_heic,
}


@pytest.mark.parametrize("suffix", IMAGE_WRITERS)
def test_every_image_format_decodes_to_the_reference_image(suffix, reference_images, tmp_path):
    for frame_number in (1, 2):
        IMAGE_WRITERS[suffix](tmp_path / f"{frame_number}.{suffix}", reference_images[frame_number])
    mean_error = np.abs(np.array(read_all_images(tmp_path), int) - reference_images[1:3]).mean()
    assert mean_error < (2 if suffix in LOSSY_SUFFIXES else 0.3)


@pytest.mark.parametrize("mode", ["L", "LA", "I;16"])
def test_a_grayscale_image_decodes_to_three_equal_channels(mode, reference_images, tmp_path):
    gray = reference_images[0][..., 1]
    image = Image.fromarray(gray.astype(np.uint16) * 257) if mode == "I;16" else Image.fromarray(gray).convert(mode)
    for frame_number in (1, 2):
        image.save(tmp_path / f"{frame_number}.png")
    assert (read_all_images(tmp_path)[0] == gray[..., None]).all()


@pytest.mark.parametrize("extension", ["jpg", "heic", "avif", "dng"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_decodes_upright_with_the_same_focal_length(
    orientation, extension, reference_images, tmp_path
):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    exif.get_ifd(IFD.Exif)[Base.FocalLengthIn35mmFilm] = 35
    stored_image = Image.fromarray(reference_images[0][:96, :128])
    stored_image.save(tmp_path / "expected.tmp", "jpeg", exif=exif, quality=95)
    for frame_number in (1, 2):
        path = tmp_path / f"{frame_number}.{extension}"
        if extension == "dng":
            write_dng(path, np.array(stored_image), orientation)
        else:
            photo = pillow_heif.from_pillow(stored_image) if extension == "heic" else stored_image
            photo.save(path, exif=exif.tobytes(), quality=95, speed=10, enc_params={"preset": "ultrafast"})
    expected_image = np.array(ImageOps.exif_transpose(Image.open(tmp_path / "expected.tmp")), int)
    assert np.abs(read_all_images(tmp_path)[0] - expected_image).mean() < 3
    assert open_shot(tmp_path).frames[0].focal_prior_px == pytest.approx(127, abs=1)


def apply_log_curve(image):
    return np.uint8(255 * (0.42 + 0.06 * np.log2(convert_srgb_to_linear(image) / 0.18 + 0.05)))


def add_letterbox_and_timecode(image, frame_index):
    image = image.copy()
    image[:35] = image[-35:] = 0
    text = f"01:02:03:{frame_index:02d} A001C003"
    return cv2.putText(image, text, (90, 225), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255, 255, 255), 2)


@pytest.mark.parametrize("variant", ["log", "letterbox and timecode", "overexposed exr"])
def test_grading_and_burn_ins_do_not_change_the_solve(variant, reference_images, render_movie, tmp_path):
    if variant == "log":
        write_image_sequence(tmp_path, map(apply_log_curve, reference_images))
    elif variant == "letterbox and timecode":
        write_image_sequence(tmp_path, map(add_letterbox_and_timecode, reference_images, range(16)))
    else:
        for frame_index, image in enumerate(reference_images):
            pixels = 30 * convert_srgb_to_linear(image)
            write_image(tmp_path / f"{frame_index}.exr", pixels, "half", attributes={"compression": "none"})
    frames = solve_footage(tmp_path, cameras_only=True).cameras.frames
    ground_truth = GroundTruth(render_movie("small").parent)
    assert [frame.status for frame in frames] == ["tracked"] * 16
    assert ground_truth.compute_slide_px(frames) < 0.15
    assert ground_truth.compute_camera_errors(frames).focal_pct < 1


def test_a_cut_within_one_scene_is_reported_and_only_the_longest_segment_is_solved(
    reference_images, render_movie, tmp_path
):
    other_angle_images = open_shot(render_movie("circle")).read_images(range(40, 44))
    footage = write_image_sequence(tmp_path, [*other_angle_images, *reference_images[:10]])
    result = solve_footage(footage, cameras_only=True)
    assert [frame.frame_number for frame in result.cameras.frames] == list(range(1005, 1015))
    assert "a cut before frame 1005" in result.report.warnings[0]
    assert result.report.grade == "fair"
