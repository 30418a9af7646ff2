"""The solve command on input files that are damaged, change, or have unusual names."""

import json
import os
import shutil
import sys
from unittest.mock import Mock

import pytest

from setsolve.inference.common.errors import UnsolvableError
from setsolve.inference.formats.result_directory import read_result
from setsolve.inference.pipeline import solve as solve_module
from support.files import read_directory_contents
from support.paths import RELEASE_DIRECTORIES
from support.stills import read_all_images, write_image_sequence

RELEASED_RESULT = RELEASE_DIRECTORIES[-1] / "result"


@pytest.fixture
def fake_solver(monkeypatch):
    solver = Mock(return_value=read_result(RELEASED_RESULT))
    monkeypatch.setattr(solve_module, "solve_shot", solver)
    return solver


def test_skip_finished_solves_again_after_the_align_to_poses_change(
    run_cli_in_process, fake_solver, render_movie, tmp_path
):
    def count_solves(align_path):
        arguments = ("-o", tmp_path / "out", "--skip-finished", "--align-to", align_path)
        assert run_cli_in_process("solve", render_movie("small"), *arguments).returncode == 0
        return fake_solver.call_count

    reference_directory = shutil.copytree(RELEASED_RESULT, tmp_path / "reference")
    assert [count_solves(reference_directory), count_solves(reference_directory)] == [1, 1]
    cameras = json.loads((reference_directory / "cameras.json").read_bytes())
    cameras["frames"][0]["transform_matrix"][0][3] += 1
    (reference_directory / "cameras.json").write_text(json.dumps(cameras))
    assert count_solves(reference_directory) == 2
    assert [count_solves(tmp_path / "out"), count_solves(tmp_path / "out")] == [3, 3]


@pytest.mark.parametrize("does_solve_fail", [False, True])
def test_footage_that_is_replaced_during_a_solve_is_named_and_no_result_is_written(
    does_solve_fail, run_cli_in_process, fake_solver, render_movie, tmp_path
):
    movie_path = tmp_path / "shot.mp4"
    shutil.copy(render_movie("small"), movie_path)
    result_directory = shutil.copytree(RELEASED_RESULT, tmp_path / "out")

    def replace_footage(*_, **__):
        movie_path.write_bytes(b"another take")
        if does_solve_fail:
            raise UnsolvableError("The shot cannot be solved.")
        return fake_solver.return_value

    fake_solver.side_effect = replace_footage
    process = run_cli_in_process("solve", movie_path, "-o", result_directory)
    assert process.returncode == 1
    assert "shot.mp4 was replaced" in process.stderr
    assert read_directory_contents(result_directory) == read_directory_contents(RELEASED_RESULT)


def test_a_truncated_image_is_skipped_and_named(run_cli_in_process, render_movie, tmp_path):
    footage_directory = write_image_sequence(tmp_path / "plates", read_all_images(render_movie("small"))[:6])
    damaged_path = footage_directory / "plate.1003.png"
    damaged_path.write_bytes(damaged_path.read_bytes()[:20_000])
    assert run_cli_in_process("solve", footage_directory, "-o", tmp_path / "out", "--cameras-only").returncode == 0
    result = read_result(tmp_path / "out")
    assert [frame.frame_index for frame in result.cameras.frames] == [0, 1, 3, 4, 5]
    assert "were skipped: plate.1003.png" in result.report.warnings[0]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always use Unicode for paths")
def test_paths_that_are_not_utf8_are_solved_and_exported(run_cli_in_process, render_movie, tmp_path):
    directory = tmp_path / os.fsdecode(b"caf\xe9")
    write_image_sequence(directory, read_all_images(render_movie("small"))[:5])
    result_directory = directory / "result"
    commands = [
        ("solve", directory, "-o", result_directory, "--cameras-only"),
        ("batch", directory, "-o", directory, "--job-template", directory / "job.json"),
        *(("export", result_directory, name, "-o", directory / name) for name in ("nuke", "stmaps", "colmap")),
    ]
    for command in commands:
        assert run_cli_in_process(*command).returncode == 0
    assert read_result(result_directory).cameras.source == str(directory / "plate.1001.png")
