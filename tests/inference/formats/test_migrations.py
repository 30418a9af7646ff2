"""Reading the files of older and of newer releases."""

import json
import shutil

import pytest

from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.formats.result_directory import read_result
from support.paths import RELEASE_DIRECTORIES

RESULT_DIRECTORIES = {release.name: release / "result" for release in RELEASE_DIRECTORIES}


@pytest.fixture
def result_directory(tmp_path):
    return shutil.copytree(RESULT_DIRECTORIES["0.4.0"], tmp_path / "result")


def update_json_file(path, update_in_place):
    data = json.loads(path.read_bytes())
    update_in_place(data)
    path.write_text(json.dumps(data))


def test_values_missing_from_the_first_release_get_defaults():
    result = read_result(RESULT_DIRECTORIES["0.1.0"])
    cameras, report = result.cameras, result.report
    assert (cameras.sensor_width_mm, cameras.readout_frames, cameras.readout_axis) == (36, 0, "y")
    assert cameras.tracks == cameras.unsolved_frame_indices == report.weak_link_frame_indices == []
    assert {frame.validation_track_count for frame in cameras.frames} == {0}
    assert (report.grade, report.job_hash, report.readout_ms) == ("unchecked", "", 0)
    assert result.cloud.normals.shape == result.cloud.positions.shape
    assert not result.cloud.normals.any()


def test_unknown_keys_are_ignored(result_directory):
    def add_keys_to_cameras(cameras):
        for entry in (cameras, *cameras["frames"], *cameras["tracks"]):
            entry["future_key"] = [1]

    expected = read_result(result_directory)
    update_json_file(result_directory / "cameras.json", add_keys_to_cameras)
    update_json_file(result_directory / "report.json", lambda report: report.update(future_key={"a": 1}))
    actual = read_result(result_directory)
    assert (actual.cameras, actual.report) == (expected.cameras, expected.report)


def test_newer_format_version_is_rejected(result_directory):
    update_json_file(result_directory / "cameras.json", lambda cameras: cameras.update(format=99))
    with pytest.raises(SetSolveError, match="format 99 and was written by a newer SetSolve"):
        read_result(result_directory)


def test_missing_required_key_is_named(result_directory):
    update_json_file(result_directory / "cameras.json", lambda cameras: cameras["frames"][3].pop("fl_x"))
    with pytest.raises(SetSolveError, match=r"cameras\.json is damaged.*'frames\[3\]\.fl_x' is missing"):
        read_result(result_directory)
