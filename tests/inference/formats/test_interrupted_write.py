"""A writer that is killed before any of its renames leaves the whole old result or the whole new one."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from setsolve.inference.formats.result_directory import check_result_directory, read_result, write_result
from support.paths import RELEASE_DIRECTORIES


def snapshot_before_each_rename(directory, write, monkeypatch):
    """The states of `directory` that a kill would leave."""
    snapshots = []

    def add_snapshot(rename):
        def rename_after_snapshot(source, target):
            snapshots.append(shutil.copytree(directory, directory.with_name(f"snapshot{len(snapshots)}")))
            return rename(source, target)

        return rename_after_snapshot

    with monkeypatch.context() as patch:
        for method_name in ("rename", "replace"):
            patch.setattr(Path, method_name, add_snapshot(getattr(Path, method_name)))
        write()
    return snapshots


@pytest.fixture(scope="module")
def old_result():
    return read_result(RELEASE_DIRECTORIES[-1] / "result")


def test_an_interrupted_replacement_is_never_a_mixture(old_result, tmp_path, monkeypatch):
    def get_values(result):
        return result.cameras.fps, result.report.job_hash, result.cloud.positions[0, 0], result.mask_pngs

    new_result = replace(
        old_result,
        cameras=replace(old_result.cameras, fps=99),
        report=replace(old_result.report, job_hash="new"),
        cloud=replace(old_result.cloud, positions=old_result.cloud.positions + 1),
        mask_pngs={0: b"new"},
    )
    directory = tmp_path / "result"
    write_result(directory, old_result)
    snapshots = snapshot_before_each_rename(directory, lambda: write_result(directory, new_result), monkeypatch)
    expected = [get_values(old_result)] * 2 + [get_values(new_result)] * 3
    assert [get_values(read_result(snapshot)) for snapshot in snapshots] == expected


def test_an_interrupted_first_write_does_not_block_the_next_solve(old_result, tmp_path, monkeypatch):
    directory = tmp_path / "result"
    result = replace(old_result, mask_pngs={})
    snapshots = snapshot_before_each_rename(directory, lambda: write_result(directory, result), monkeypatch)
    assert len(snapshots) == 4
    for snapshot in snapshots:
        check_result_directory(snapshot)
        write_result(snapshot, result)
        assert read_result(snapshot).cameras.frames == result.cameras.frames
