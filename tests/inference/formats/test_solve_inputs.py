"""Validation of a solve's optional input files."""

import json

import pytest

from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.formats.solve_inputs import read_manual_tracks


@pytest.mark.parametrize(
    "content",
    ["", "[]", '{"tracks": [{"frame_indices": [0]}]}', '{"tracks": [{"frame_indices": [0], "pixels": [[NaN, 1]]}]}'],
    ids=["empty", "not_an_object", "missing_pixels", "nan_pixel"],
)
def test_malformed_tracks_file_error_states_expected_format(content, tmp_path):
    tracks_path = tmp_path / "tracks.json"
    tracks_path.write_text(content)
    with pytest.raises(SetSolveError, match=r"tracks\.json cannot be read .* It should be"):
        read_manual_tracks(tracks_path)


def test_a_wrong_value_is_named_by_its_key(tmp_path):
    tracks_path = tmp_path / "tracks.json"
    tracks_path.write_text('{"tracks": [{"frame_indices": [0, 1], "pixels": [[1, 2], [3, "n/a"]]}]}')
    with pytest.raises(SetSolveError, match=r"'tracks\[0\]\.pixels\[1\]\[1\]' is 'n/a', and should be a finite"):
        read_manual_tracks(tracks_path)


def test_a_null_name_becomes_the_track_number_and_a_numeric_name_text(tmp_path):
    tracks_path = tmp_path / "tracks.json"
    tracks = [{"name": name, "frame_indices": [3.0], "pixels": [[1, 2]]} for name in (None, 7)]
    tracks_path.write_text(json.dumps({"tracks": tracks}), "utf-16")
    assert [(track.name, track.frame_indices) for track in read_manual_tracks(tracks_path)] == [("1", [3]), ("7", [3])]
