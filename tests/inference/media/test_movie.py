"""Movie decoding: frame timing, rotation, codecs and corrupt files."""

from fractions import Fraction

import av
import numpy as np
import pytest

from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.media.loader import open_shot
from setsolve.inference.media.shot import FrameRange
from support.counter import create_gray_image, encode_as_gray, read_counter, read_gray_values
from support.movies import MOVIE_VARIANTS, write_movie_variant


def write_movie(path, timestamps, fps=25, container_options=None):
    """Each encoded frame has its index as a grey level. `timestamps` are in frames."""
    with av.open(str(path), "w", options=container_options or {"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", rate=fps, options={"crf": "5", "g": "7"})
        stream.width, stream.height = 96, 64
        for index, timestamp in enumerate(timestamps):
            video_frame = av.VideoFrame.from_ndarray(encode_as_gray(index), format="rgb24")
            video_frame.pts = timestamp
            video_frame.time_base = Fraction(1, fps)
            container.mux(stream.encode(video_frame))
        container.mux(stream.encode())
    return path


def test_a_dropped_frame_repeats_the_previous_frame_as_in_blender(tmp_path):
    shot = open_shot(write_movie(tmp_path / "a.mp4", [*range(10), *range(12, 22)]))
    assert read_gray_values(shot) == [*range(10), 9, 9, *range(10, 20)]
    assert shot.fps == 25


def test_a_frame_range_keeps_the_clip_frame_indices_after_a_seek(tmp_path):
    shot = open_shot(write_movie(tmp_path / "a.mp4", range(50), fps=2), FrameRange(start=31, end=34))
    assert [frame.frame_index for frame in shot.frames] == read_gray_values(shot) == [30, 31, 32, 33]


def test_the_display_rotation_is_applied(tmp_path):
    upright = np.vstack([create_gray_image(250, size=(64, 48)), create_gray_image(10, size=(64, 48))])
    with av.open(str(tmp_path / "phone.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=25)
        stream.width, stream.height = 96, 64
        stream.set_display_rotation(-90)
        for _ in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.rot90(upright).copy(), format="rgb24")))
        container.mux(stream.encode())
    shot = open_shot(tmp_path / "phone.mp4")
    assert shot.frames[0].size == (64, 96)
    assert np.abs(next(shot.read_images([0])).astype(int) - upright).mean() < 3


def test_metadata_that_is_not_utf8_is_accepted(tmp_path):
    path = write_movie(tmp_path / "a.mp4", range(5))
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert read_gray_values(open_shot(path)) == list(range(5))


def test_a_truncated_movie_is_rejected(tmp_path):
    path = write_movie(tmp_path / "a.mp4", range(55))
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(SetSolveError, match="is truncated"):
        open_shot(path)


@pytest.mark.parametrize("variant_name", MOVIE_VARIANTS)
def test_every_movie_variant_decodes_upright_and_in_order(variant_name, tmp_path):
    variant = MOVIE_VARIANTS[variant_name]
    shot = open_shot(write_movie_variant(variant_name, tmp_path))
    counters = [read_counter(image / 255) for image in shot.read_images(range(len(shot)))]

    tolerance = 0.01 if variant_name == "variable rate" else 1e-6
    assert shot.fps == pytest.approx(float(variant.fps), rel=tolerance)
    assert shot.pixel_aspect == pytest.approx(float(variant.pixel_aspect or 1), rel=tolerance)
    assert counters == sorted(counters)
    assert (counters[0], counters[-1]) == variant.expected_counter_range


def test_no_b_frame_of_an_avi_is_skipped(tmp_path):
    shot = open_shot(write_movie_variant("h264 b-frames in avi", tmp_path))
    assert [read_counter(image / 255) for image in shot.read_images(range(12))] == [0, 0, *range(10)]


@pytest.mark.parametrize("variant_name", ["mkv at 23.976", "webm at 29.97", "h264 b-frames in avi", "mxf"])
@pytest.mark.parametrize("kept_ratio", [0.93, 0.99])
def test_a_truncated_container_is_rejected(variant_name, kept_ratio, tmp_path):
    path = write_movie_variant(variant_name, tmp_path)
    content = path.read_bytes()
    path.write_bytes(content[: int(kept_ratio * len(content))])
    with pytest.raises(SetSolveError, match="is truncated"):
        open_shot(path)


def test_a_live_recording_without_a_declared_size_is_accepted(tmp_path):
    path = write_movie(tmp_path / "a.mkv", range(5), container_options={"live": "1"})
    assert read_gray_values(open_shot(path)) == list(range(5))


def test_real_footage_is_not_taken_for_interlaced_truncated_or_spherical(footage_directory):
    movie_paths = sorted(footage_directory.glob("*/clip.mp4"))
    assert movie_paths
    assert not [path for path in movie_paths if open_shot(path).diagnostics]
