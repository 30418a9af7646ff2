"""Which image files a path selects, and their order and frame numbers."""

import pytest
from PIL import Image

from setsolve.inference.common.diagnostics import DiagnosticCode
from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.media.image_listing import list_images
from setsolve.inference.media.loader import open_shot
from support.counter import encode_as_gray, read_gray_values


def write_images(output_directory, file_names):
    """Each image has its index in `file_names` as a grey level."""
    for index, file_name in enumerate(file_names):
        (output_directory / file_name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(encode_as_gray(index)).save(output_directory / file_name, format="png")


def test_a_file_selects_its_sequence_and_a_missing_frame_leaves_an_index_gap(tmp_path):
    write_images(tmp_path, ["sh_v2.998.png", "sh_v2.999.png", "sh_v2.1001.PNG", "sh_v3.999.png", "._sh_v2.1002.png"])
    shot = open_shot(tmp_path / "sh_v2.999.png")
    assert [(frame.frame_index, frame.frame_number) for frame in shot.frames] == [(0, 998), (1, 999), (3, 1001)]
    assert read_gray_values(shot) == [0, 1, 2]


def test_a_photo_selects_its_directory_if_the_names_form_no_sequence(tmp_path):
    write_images(tmp_path, ["12.03.01.png", "12.03.20.png", "12.04.02.png", "door.png"])
    assert read_gray_values(open_shot(tmp_path / "12.03.20.png")) == [0, 1, 2, 3]


def test_a_file_that_is_no_image_is_named_in_the_error(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(SetSolveError, match=r"notes\.txt is not an image"):
        list_images(tmp_path / "notes.txt")


def test_the_error_for_two_sequences_in_one_directory_names_both(tmp_path):
    write_images(tmp_path, ["a1.png", "a2.png", "b1.png", "b2.png"])
    with pytest.raises(SetSolveError, match=r"a1\.png and b1\.png"):
        open_shot(tmp_path)
    assert len(open_shot(tmp_path, as_photos=True)) == 4


@pytest.mark.parametrize(
    ("file_names", "expected_frame_numbers"),
    [
        (["s.9.png", "s.10.png", "s.11.png", "Thumbs.db", "._s.12.png"], [9, 10, 11]),
        (["sh010_v03.1001.PNG", "sh010_v03.1002.PNG", "sh010_v03.1004.PNG", "sh010_v04.1001.PNG"], [1001, 1002, 1004]),
        (["s.1001_v02.png", "s.1002_v02.png", "s.1003_v02.png"], [1001, 1002, 1003]),
        (["0007_4k.png", "0008_4k.png", "0009_4k.png"], [7, 8, 9]),
        (["s.-002.png", "s.-001.png", "s.0000.png", "s.0001.png"], [-2, -1, 0, 1]),
        (["s.-010.png", "s.-009.png", "s.-008.png"], [-10, -9, -8]),
        (["-0002.png", "-0001.png", "0000.png"], [-2, -1, 0]),
        (["s_-2.png", "s_-1.png", "s_0.png"], [-2, -1, 0]),
        (["s-1.png", "s-2.png", "s-3.png"], [1, 2, 3]),
        (["s-0.png", "s-1.png", "s-2.png"], [0, 1, 2]),
    ],
)
def test_a_sequence_is_found_from_any_of_its_files(file_names, expected_frame_numbers, tmp_path):
    directory = tmp_path / "plâte [v2] 镜头"
    directory.mkdir()
    write_images(directory, file_names)
    for file_name in file_names[:3]:
        assert [frame.frame_number for frame in open_shot(directory / file_name).frames] == expected_frame_numbers


def test_negative_frames_are_in_ascending_order_and_not_a_blender_clip(tmp_path):
    write_images(tmp_path, ["s.-002.png", "s.-001.png", "s.0000.png"])
    shot = open_shot(tmp_path)
    assert (read_gray_values(shot), shot.is_numbered, shot.is_clip) == ([0, 1, 2], True, False)


@pytest.mark.parametrize(
    ("expected_names", "other_names", "expected_excluded_names"),
    [
        pytest.param("DCIM/100/I_1.jpg DCIM/100/I_2.jpg DCIM/101/I_3.jpg", "", "", id="camera card"),
        pytest.param("I_1.jpg I_2.jpg more/I_3.jpg", "", "", id="continued photos"),
        pytest.param("door.png wall.png left/roof.png", "", "", id="unnumbered photos"),
        pytest.param("images/1.png images/2.png", "masks/1.png depth/1.png .cache/3.png", "", id="data set"),
        pytest.param("I_1.jpg I_2.jpg", "small/I_1.jpg small/I_2.jpg", "small/", id="copies"),
        pytest.param("s.1.exr s.2.exr", "stills/I_7.jpg", "stills/", id="plate and stills"),
        pytest.param("I_1.jpg I_2.jpg", "I_1.dng I_2.dng", "", id="raw and jpeg"),
        pytest.param("I_1.jpg I_2.avif I_3.dng", "", "", id="mixed formats"),
        pytest.param(" ".join(f"s.{number}.png" for number in range(20)), "slate.avif", "slate.avif", id="slate"),
    ],
)
def test_a_directory_lists_its_shot_and_names_the_rest(expected_names, other_names, expected_excluded_names, tmp_path):
    write_images(tmp_path, [*expected_names.split(), *other_names.split()])
    listing = list_images(tmp_path)
    assert [image.path for image in listing.images] == [tmp_path / name for name in expected_names.split()]
    assert list(listing.excluded_names) == expected_excluded_names.split()


def test_an_excluded_subdirectory_is_a_warning(tmp_path):
    write_images(tmp_path, ["s.1.png", "s.2.png", "old/s.1.png"])
    (diagnostic,) = open_shot(tmp_path).diagnostics
    assert (diagnostic.code, diagnostic.file_names) == (DiagnosticCode.IMAGES_NOT_SELECTED, ("old/",))


def test_sequences_in_two_subdirectories_are_joined_only_as_photos(tmp_path):
    write_images(tmp_path, ["a/1.png", "a/2.png", "b/1.png", "b/2.png"])
    with pytest.raises(SetSolveError, match=r"more than one sequence \(a.1\.png and b.1\.png"):
        open_shot(tmp_path)
    assert read_gray_values(open_shot(tmp_path, as_photos=True)) == [0, 1, 2, 3]
