"""A result directory that was moved together with its footage."""

import json
from dataclasses import replace

from setsolve.inference.formats.result_directory import read_result, relocate_source
from support.paths import RELEASE_DIRECTORIES


def test_moved_result_resolves_its_footage_and_a_damaged_one_is_reported(run_cli_in_process, render_movie, tmp_path):
    project_directory = tmp_path / "project"
    project_directory.mkdir()
    movie_path = project_directory / "shot.mp4"
    movie_path.write_bytes(render_movie("small").read_bytes())
    run_cli_in_process("solve", movie_path, "-o", project_directory / "solves" / "a", "--cameras-only", "--end", 8)
    moved_directory = project_directory.rename(tmp_path / "moved")
    result_directory = moved_directory / "solves" / "a"
    file_paths = {frame.file_path for frame in read_result(result_directory).cameras.frames}
    assert file_paths == {str(moved_directory / "shot.mp4")}

    (result_directory / "cameras.json").write_text(json.dumps({"format": 1, "frames": []}))
    assert "is damaged" in run_cli_in_process("export", result_directory, "ply", "-o", tmp_path / "a.ply").stderr


def test_relocated_photos_keep_their_subdirectories(tmp_path):
    cameras = read_result(RELEASE_DIRECTORIES[-1] / "result").cameras
    names = ["day1/a.jpg", "day2/a.jpg", "b.jpg"]
    old_paths = ["D:\\set\\" + name.replace("/", "\\") for name in names]
    frames = [replace(frame, file_path=path) for frame, path in zip(cameras.frames, old_paths, strict=False)]
    cameras = replace(cameras, is_movie=False, source=old_paths[0], frames=frames)
    for name in names:
        relocated_frames = relocate_source(cameras, tmp_path / name).frames
        assert [frame.file_path for frame in relocated_frames] == [str(tmp_path / name) for name in names]
