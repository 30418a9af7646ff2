"""A result with a missing or mistyped key is an error that names the key."""

import json
import re
import shutil

import pytest

from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.formats.result_directory import read_result
from setsolve.inference.formats.schema import decode_cameras, decode_report, encode_cameras, encode_report
from support.paths import RELEASE_DIRECTORIES

RELEASED_RESULT = RELEASE_DIRECTORIES[-1] / "result"


def iterate_members(value, key_path=""):
    """(container, key, key path) of every member at any depth; of a list, only its first item."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value[:1])):
            member_path = f"{key_path}[{key}]" if isinstance(key, int) else f"{key_path}.{key}".lstrip(".")
            yield value, key, member_path
            yield from iterate_members(value[key], member_path)


@pytest.mark.parametrize("file_name", ["cameras.json", "report.json"])
def test_every_mistyped_key_is_named(file_name):
    result = read_result(RELEASED_RESULT)
    is_cameras = file_name == "cameras.json"
    document = encode_cameras(result.cameras) if is_cameras else encode_report(result.report)
    members = list(iterate_members(document))
    assert len(members) > 25
    for container, key, key_path in members:
        original_value = container[key]
        container[key] = 5 if isinstance(original_value, str) else "text"
        with pytest.raises(ValueError, match=re.escape(f"the key '{key_path}' is ")):
            (decode_cameras if is_cameras else decode_report)(document)
        container[key] = original_value


@pytest.mark.parametrize(
    ("file_name", "update_in_place", "expected_message"),
    [
        ("cameras.json", lambda data: data.update(fps=0), "'fps' is 0"),
        ("cameras.json", lambda data: data.update(fps=float("nan")), "'fps' is nan"),
        ("cameras.json", lambda data: data.update(kind="Photos"), "should be one of sequence, photos"),
        ("cameras.json", lambda data: data.pop("format"), "'format' is missing"),
        ("cameras.json", lambda data: data["frames"].reverse(), "'frames[1].frame_index'"),
        ("cameras.json", lambda data: data["frames"][2].update(w=None), "'frames[2].w' is null"),
        ("cameras.json", lambda data: data["frames"][2]["transform_matrix"].pop(), "'frames[2].transform_matrix'"),
        ("cameras.json", lambda data: data["tracks"][0]["pixels"].pop(), "'tracks[0].pixels' has"),
        ("report.json", lambda data: data.pop("generator"), "'generator' is missing"),
        ("report.json", lambda data: data.update(points=True), "'points' is True"),
    ],
)
def test_the_error_names_the_file_and_the_key(file_name, update_in_place, expected_message, tmp_path):
    path = shutil.copytree(RELEASED_RESULT, tmp_path / "result") / file_name
    data = json.loads(path.read_bytes())
    update_in_place(data)
    path.write_text(json.dumps(data))
    with pytest.raises(SetSolveError, match=f"{file_name} is damaged.*{re.escape(expected_message)}"):
        read_result(path.parent)


def test_a_diagnostic_of_a_newer_release_is_ignored():
    report = read_result(RELEASED_RESULT).report
    document = encode_report(report)
    document["diagnostics"].append({"code": "future_code"})
    assert decode_report(document) == report
