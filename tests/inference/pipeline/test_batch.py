"""The batch command: run locally, and as a template in Open Job Description's runner."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.formats.result_directory import read_report, read_result, write_result
from setsolve.inference.pipeline.batch.result_directories import back_up_result_of_replaced_movie
from setsolve.inference.pipeline.batch.shots import list_batch_shots
from support.paths import RELEASE_DIRECTORIES

NAME_WITH_METACHARACTERS = "it's [a] $HOME {{Param.X}} & 镜头" + ("" if sys.platform == "win32" else ' "b"')


def test_batch_continues_after_a_failure_and_skips_only_finished_shots(run_cli_in_process, render_movie, tmp_path):
    for name in ("a.mp4", "c.mp4"):
        shutil.copy(render_movie("small"), tmp_path / name)
    list_path = tmp_path / "shots.txt"
    options = ("-o", tmp_path / "out", "--cameras-only")

    list_path.write_text("a.mp4\nb.mp4\nc.mp4\n")
    first_run = run_cli_in_process("batch", list_path, *options, "--end", 6)
    assert first_run.returncode == 1
    assert "failed  b: " in first_run.stderr
    assert first_run.stderr.endswith("2 solved, 0 skipped, 1 failed\n")

    list_path.write_text("a.mp4\nc.mp4\n")
    (tmp_path / "out" / "c" / "points.ply").write_text("truncated")
    second_run = run_cli_in_process("batch", list_path, *options, "--end", 6)
    assert second_run.returncode == 0
    assert second_run.stdout.startswith("skipped a: ")
    assert "1 solved, 1 skipped" in second_run.stdout

    run_with_other_range = run_cli_in_process("batch", tmp_path / "a.mp4", *options, "--end", 7)
    assert "1 solved" in run_with_other_range.stdout


@pytest.mark.parametrize(
    "text",
    ["x/a.mov\nb c.mov", '\ufeff"x/a.mov"\r\n"b c.mov"\r\n', "# Day 1\n\n  x/a.mov \t\rb c.mov\nx/../b c.mov\n\n"],
)
def test_shot_list_ignores_bom_quotes_comments_whitespace_and_duplicates(text, tmp_path):
    list_path = tmp_path / "shots.TXT"
    list_path.write_bytes(text.encode())
    footage_paths = [shot.footage_path for shot in list_batch_shots([list_path], tmp_path)]
    assert footage_paths == [tmp_path / "x" / "a.mov", tmp_path / "b c.mov"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_shot_list_that_is_not_utf8_is_rejected(encoding, tmp_path):
    list_path = tmp_path / "shots.txt"
    list_path.write_text("café.mov", encoding)
    with pytest.raises(SetSolveError, match="Save it as UTF-8"):
        list_batch_shots([list_path], tmp_path)


def test_shots_with_the_same_name_get_distinct_result_directories(tmp_path):
    paths = [tmp_path / name for name in ("010/plate.mov", "020/Plate.mov", "030/a.mov", "030/a.mp4", "b.mov")]
    names = [shot.result_directory.name for shot in list_batch_shots(paths, tmp_path)]
    assert (names[0], names[1], names[4]) == ("010_plate", "020_Plate", "b")
    assert len(set(names)) == 5


def write_result_of(source_path, result_directory, **report_fields):
    result = read_result(RELEASE_DIRECTORIES[-1] / "result")
    cameras = replace(result.cameras, source=str(source_path))
    write_result(result_directory, replace(result, cameras=cameras, report=replace(result.report, **report_fields)))


def test_a_later_batch_never_takes_the_result_directory_of_another_shot(tmp_path):
    movie_paths = [tmp_path / name / "C0001.MP4" for name in ("a/CLIP", "b/CLIP", "c/CLIP")]
    result_directories = []
    for movie_path in movie_paths:
        (shot,) = list_batch_shots([movie_path], tmp_path / "out")
        write_result_of(movie_path, shot.result_directory)
        result_directories.append(shot.result_directory)
    assert [directory.name for directory in result_directories[:2]] == ["C0001", "CLIP_C0001"]
    assert len(set(result_directories)) == 3
    assert [shot.result_directory for shot in list_batch_shots(movie_paths, tmp_path / "out")] == result_directories


def test_the_result_of_another_movie_at_the_same_path_is_backed_up(tmp_path):
    movie_path = tmp_path / "C0001.MP4"
    movie_path.write_bytes(b"first card")
    write_result_of(movie_path, tmp_path / "C0001", movie_size_bytes=10)
    assert back_up_result_of_replaced_movie(movie_path, tmp_path / "C0001") is None
    movie_path.write_bytes(b"second card")
    backup_directory = back_up_result_of_replaced_movie(movie_path, tmp_path / "C0001")
    assert read_result(backup_directory).cameras == read_result(tmp_path / "C0001").cameras


def test_the_files_of_a_sequence_are_one_shot(tmp_path):
    image_paths = [tmp_path / f"{name}.{number}.png" for name in "ab" for number in range(1100)]
    for path in image_paths:
        path.touch()
    shots = list_batch_shots(image_paths, tmp_path / "out")
    assert [shot.footage_path.name for shot in shots] == ["a.0.png", "b.0.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always use Unicode for paths")
def test_shot_list_names_a_utf8_path_under_an_ascii_locale(tmp_path):
    (tmp_path / "plâte.mov").touch()
    (tmp_path / "shots.txt").write_text("plâte.mov", "utf-8")
    script = (
        "from pathlib import Path; from setsolve.inference.pipeline.batch.shots import list_batch_shots;"
        "print(list_batch_shots([Path('shots.txt')], Path())[0].footage_path.exists())"
    )
    environment = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment) == b"True\n"


def test_openjd_solves_each_task_without_expanding_metacharacters(run_cli_in_process, render_movie, tmp_path):
    shot_names = (NAME_WITH_METACHARACTERS, "plain")
    movie_paths = [shutil.copy(render_movie("small"), tmp_path / f"{name}.mp4") for name in shot_names]
    output_directory = tmp_path / "out"
    template_path = tmp_path / "job.json"
    options = ("-o", output_directory, "--cameras-only", "--end", 6, "--job-template", template_path)
    assert run_cli_in_process("batch", *movie_paths, *options).returncode == 0
    assert not output_directory.exists()

    scripts_directory = Path(sys.executable).parent
    command = [scripts_directory / "openjd", "run", template_path, "-p", f"SetSolve={scripts_directory / 'setsolve'}"]
    subprocess.run(command, check=True, timeout=120)
    assert [read_report(output_directory / name).solved_frame_count for name in shot_names] == [6, 6]
