"""The documented behaviour of the command line."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

from setsolve.inference.common.progress import ProgressEvent
from setsolve.inference.formats.result_directory import read_result
from support.checkpoints import write_small_checkpoint
from support.files import read_directory_contents
from support.paths import LAUNCHER_PATH
from support.scoring import GroundTruth

FRAME_KEYS = {"file_path", "transform_matrix", "w", "h", "fl_x", "fl_y", "cx", "cy", "k1", "k2", "k3", "p1", "p2"}


@pytest.fixture(scope="module")
def result_directory(run_cli, render_movie, tmp_path_factory):
    directory = tmp_path_factory.mktemp("results") / "résultat [1] $x"
    assert run_cli("solve", render_movie("small"), "-o", directory, "--engine", "tracks").returncode == 0
    return directory


def test_result_directory_has_the_documented_format(result_directory):
    cameras = json.loads((result_directory / "cameras.json").read_text())
    assert (cameras["format"], cameras["fps"], len(cameras["frames"])) == (1, 24, 16)
    assert FRAME_KEYS | {"frame_index", "frame_number", "status", "error_px"} <= set(cameras["frames"][0])

    report = json.loads((result_directory / "report.json").read_text())
    assert (report["engine"], report["motion"], report["warnings"]) == ("tracks", "free", [])
    assert 0 < report["error_px"] < 0.5
    assert set(report["seconds"]) == {"tracks", "engine", "refine", "depth", "fuse"}

    header = (result_directory / "points.ply").read_bytes().partition(b"end_header")[0].decode()
    properties = [line.split()[-1] for line in header.splitlines() if line.startswith("property")]
    assert properties == ["x", "y", "z", "red", "green", "blue", "confidence", "nx", "ny", "nz"]
    confidences = read_result(result_directory).cloud.confidences
    assert 0 <= confidences.min() < confidences.max() <= 1


def test_auto_engine_prints_the_reason_for_its_selection(run_cli_in_process, render_movie, tmp_path):
    process = run_cli_in_process(
        "solve", render_movie("small"), "-o", tmp_path, "--cameras-only", "--start", 3, "--end", 14
    )
    result = read_result(tmp_path)
    assert "No VGGT weights are installed" in process.stdout
    assert [frame.frame_index for frame in result.cameras.frames] == list(range(2, 14))
    assert 100 < len(result.cloud) < 10_000


def test_poses_from_random_weights_are_rejected_unless_raw(
    run_cli_in_process, render_movie, small_vggt_weights, tmp_path
):
    movie_path = render_movie("small")
    truth = GroundTruth(movie_path.parent)
    arguments = ("solve", movie_path, "--engine", "turbovggt", "--weights", small_vggt_weights, "--cameras-only")

    assert run_cli_in_process(*arguments, "-o", tmp_path / "raw", "--raw").returncode == 0
    raw_result = read_result(tmp_path / "raw")
    assert (raw_result.report.engine, len(raw_result.cameras.frames)) == ("turbovggt", 16)
    assert truth.compute_camera_errors(raw_result.cameras.frames).rotation_deg > 2

    assert run_cli_in_process(*arguments, "-o", tmp_path / "validated").returncode == 0
    validated_result = read_result(tmp_path / "validated")
    assert validated_result.report.engine == "tracks"
    assert "contradict" in validated_result.report.warnings[0]
    assert truth.compute_camera_errors(validated_result.cameras.frames).path_pct < 0.5


def test_self_test_fails_on_random_weights_and_prints_the_errors(run_cli_in_process, small_vggt_weights):
    process = run_cli_in_process("check", "--weights", small_vggt_weights)
    assert process.returncode == 1
    assert "The self-test failed, with errors of: rotation" in process.stderr


def create_invalid_input(case, directory, valid_movie_path, valid_weights_path):
    """Writes the case's files to `directory` and returns its arguments for `solve`."""
    footage_path = directory / "shot.mp4"
    weights_path = directory / "weights.safetensors"
    network_arguments = [valid_movie_path, "--engine", "turbovggt"]
    match case:
        case "empty file":
            footage_path.touch()
        case "not a movie":
            footage_path.write_text("not a movie")
        case "empty directory":
            footage_path.mkdir()
        case "single image":
            footage_path = directory / "only.png"
            Image.new("RGB", (96, 64)).save(footage_path)
        case "noise" | "black":
            footage_path.mkdir()
            for number, image in enumerate(np.random.default_rng(0).integers(0, 256, (6, 180, 320), np.uint8)):
                Image.fromarray(image * (case == "noise")).save(footage_path / f"{number}.png")
        case "start out of range":
            return [valid_movie_path, "--start", 900]
        case "no weights":
            return network_arguments
        case "missing weights":
            return [*network_arguments, "--weights", weights_path]
        case "truncated weights":
            weights_path.write_bytes(valid_weights_path.read_bytes()[:-100])
            return [*network_arguments, "--weights", weights_path]
        case "weights of another network":
            save_file({"encoder.weight": np.zeros(3)}, weights_path)
            return [*network_arguments, "--weights", weights_path]
        case "nan weights":
            write_small_checkpoint(weights_path, lambda tensors: tensors["aggregator.camera_token"].fill(np.nan))
            return [*network_arguments, "--weights", weights_path]
        case "unavailable device":
            return [*network_arguments, "--weights", valid_weights_path, "--device", "cuda:7"]
    return [footage_path]


@pytest.mark.parametrize(
    ("case", "expected_message"),
    [
        ("missing file", "does not exist"),
        ("empty file", "is empty"),
        ("not a movie", "cannot be decoded"),
        ("empty directory", "contains no images"),
        ("single image", "single frame"),
        ("noise", "cannot be solved"),
        ("black", "cannot be solved"),
        ("start out of range", "within 1 to 16"),
        ("no weights", "needs VGGT's weights"),
        ("missing weights", "does not exist"),
        ("truncated weights", "truncated"),
        ("weights of another network", "does not hold VGGT weights"),
        ("nan weights", "not finite"),
        ("unavailable device", "not available"),
    ],
)
def test_invalid_input_prints_one_error_line_and_preserves_the_existing_result(
    case, expected_message, run_cli_in_process, result_directory, render_movie, small_vggt_weights, tmp_path
):
    original_contents = read_directory_contents(result_directory)
    arguments = create_invalid_input(case, tmp_path, render_movie("small"), small_vggt_weights)
    process = run_cli_in_process("solve", *arguments, "-o", result_directory)
    assert process.returncode == 1
    assert expected_message in process.stderr
    assert process.stderr.count("\n") == 1
    assert read_directory_contents(result_directory) == original_contents


def test_files_of_other_programs_are_never_overwritten(run_cli, render_movie, tmp_path):
    (tmp_path / "points.ply").write_text("a scan")
    process = run_cli("solve", render_movie("small"), "-o", tmp_path)
    assert process.returncode == 1
    assert "was not written by SetSolve" in process.stderr
    assert read_directory_contents(tmp_path) == {"points.ply": b"a scan"}


def test_worker_reports_progress_and_exits_when_stdin_closes(render_movie, tmp_path):
    command = [sys.executable, "-I", LAUNCHER_PATH, "solve", render_movie("orbit"), "-o", tmp_path / "out"]
    with subprocess.Popen(
        [*command, "--progress=json", "--exit-with-parent"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as worker:
        first_event = ProgressEvent.from_json(worker.stdout.readline())
        second_event = ProgressEvent.from_json(worker.stdout.readline())
        worker.stdin.close()
        assert worker.wait(timeout=5) == 1
    assert first_event.stage == "Tracking"
    assert second_event.fraction > first_event.fraction
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_command_line_starts_no_blas_threads(monkeypatch):
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    script = "import os, setsolve.inference.cli.main, numpy; print(len(os.listdir('/proc/self/task')))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"
