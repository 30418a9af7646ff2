"""The masks in a result directory."""

import json
import shutil
from dataclasses import replace

import pytest

from setsolve.inference.formats.result_directory import read_result, write_result
from support.paths import ROOT


@pytest.fixture
def result():
    return read_result(ROOT / "tests" / "released" / "0.4.0" / "result")


def list_files(directory):
    return {path.relative_to(directory).as_posix() for path in directory.glob("*/*")}


def test_masks_are_replaced_and_other_files_are_kept(result, tmp_path):
    assert not result.mask_pngs
    write_result(tmp_path, replace(result, mask_pngs={0: b"first", 7: b"second"}))
    stored = read_result(tmp_path)
    assert stored.mask_pngs == {0: b"first", 7: b"second"} and stored.report.mask_paths[1].endswith("/mask.00008.png")
    write_result(tmp_path, stored)
    assert list_files(tmp_path) == set(stored.report.mask_paths)

    user_path = (tmp_path / stored.report.mask_paths[0]).with_name("mask.00002.png")
    user_path.write_bytes(b"painted")
    write_result(tmp_path, replace(result, mask_pngs={1: b"third"}))
    assert read_result(tmp_path).mask_pngs == {1: b"third"}
    write_result(tmp_path, result)
    assert list(tmp_path.glob("masks-*")) == [user_path.parent] and list(tmp_path.glob("*/*")) == [user_path]
    assert user_path.read_bytes() == b"painted"


def test_result_opens_without_its_masks(result, tmp_path):
    write_result(tmp_path, replace(result, mask_pngs={0: b"first"}))
    shutil.rmtree(next(tmp_path.glob("masks-*")))
    assert not read_result(tmp_path).mask_pngs


def test_listed_file_that_is_not_a_mask_is_neither_read_nor_removed(result, tmp_path):
    directory = tmp_path / "result"
    write_result(directory, result)
    (tmp_path / "mask.00001.png").write_bytes(b"painted")
    report_path = directory / "report.json"
    report_path.write_text(json.dumps(json.loads(report_path.read_text()) | {"masks": ["../mask.00001.png"]}))
    assert not read_result(directory).mask_pngs
    write_result(directory, result)
    assert (tmp_path / "mask.00001.png").exists()
