"""`setsolve tune`, and the selection and validation of the adapter files that it writes."""

import json
import subprocess
import sys

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.common.progress import ignore_progress
from setsolve.inference.formats.result_directory import read_result
from setsolve.inference.networks.checkpoint import Checkpoint
from setsolve.inference.networks.devices import select_backend
from setsolve.inference.networks.vggt.adapter import check_adapter_destination, read_adapter, write_adapter
from setsolve.inference.networks.vggt.learned_routing import Compressors
from setsolve.inference.networks.vggt.runner import RoutingRequest, VggtRunner
from support.checkpoints import SMALL_VGGT_CONFIG, write_small_checkpoint
from support.paths import ROOT
from support.synthetic_weights import synthetic_images


def write_untrained_adapter(path, weights_path, recommended_frame_counts=range(0)):
    checkpoint = Checkpoint.from_file(weights_path)
    write_adapter(path, Compressors(SMALL_VGGT_CONFIG), checkpoint, recommended_frame_counts, "A test.")
    return path


def write_modified_weights(directory):
    return write_small_checkpoint(
        directory / "other", lambda tensors: tensors["aggregator.global_blocks.3.ls1.gamma"].put(0, 0.5)
    )


def get_selected_adapter_name(weights_path, adapters_directory, frame_count, attention="auto"):
    request = RoutingRequest(attention, adapters_directory=adapters_directory)
    runner = VggtRunner(weights_path, select_backend("cpu"), request)
    return runner.predict_geometry(synthetic_images("default", frame_count, 28, 42), ignore_progress).adapter_name


def test_tune_reports_both_routings_and_writes_a_usable_adapter(
    run_cli_in_process, render_movie, small_vggt_weights, tmp_path
):
    adapter_path = tmp_path / "new directory" / "set.safetensors"
    weights_option = "--weights", small_vggt_weights
    process = run_cli_in_process("tune", render_movie("stroll"), "-o", adapter_path, "--steps", 2, *weights_option)
    assert process.returncode == 0, process.stderr
    assert all(text in process.stdout for text in ("45 frames not trained on", "Adapter: rot", "schedule: rot"))
    assert list(adapter_path.parent.iterdir()) == [adapter_path]

    output_directory = tmp_path / "out"
    process = run_cli_in_process(
        "solve", render_movie("small"), "-o", output_directory, "--raw", "--adapter", adapter_path, *weights_option
    )
    assert process.returncode == 0
    assert read_result(output_directory).report.engine_reason.endswith("It used the adapter set.safetensors.")


def test_automatic_selection_requires_a_recommended_frame_count_and_matching_weights(small_vggt_weights, tmp_path):
    write_untrained_adapter(tmp_path / "recommended.safetensors", small_vggt_weights, range(4, 6))
    write_untrained_adapter(tmp_path / "not_recommended.safetensors", small_vggt_weights)
    write_untrained_adapter(tmp_path / "mismatched.safetensors", write_modified_weights(tmp_path), range(100))
    (tmp_path / "corrupt.safetensors").write_text("text")
    names = [get_selected_adapter_name(small_vggt_weights, tmp_path, frame_count) for frame_count in (3, 4, 5, 6)]
    assert names == ["", "recommended.safetensors", "recommended.safetensors", ""]
    assert get_selected_adapter_name(small_vggt_weights, tmp_path, frame_count=4, attention="dense") == ""


def test_adapter_of_an_earlier_release_is_still_selected(small_vggt_weights):
    release_directory = ROOT / "tests" / "released" / "0.3.0"
    assert get_selected_adapter_name(small_vggt_weights, release_directory, frame_count=4) == "adapter.safetensors"


@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [
        ("mismatched weights", "tuned for other weights"),
        ("truncated", "damaged"),
        ("bit flip", "damaged"),
        ("checkpoint file", "not an adapter"),
        ("newer format", "newer SetSolve"),
        ("missing", "does not exist"),
    ],
)
def test_invalid_adapter_is_rejected_with_its_cause(fault, expected_message, small_vggt_weights, tmp_path):
    weights_path = write_modified_weights(tmp_path) if fault == "mismatched weights" else small_vggt_weights
    path = write_untrained_adapter(tmp_path / "a", weights_path)
    content = path.read_bytes()
    match fault:
        case "truncated":
            path.write_bytes(content[:-100])
        case "bit flip":
            path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        case "checkpoint file":
            path = small_vggt_weights
        case "newer format":
            with safe_open(path, "pt") as file:
                header = json.loads(file.metadata()["setsolve.adapter"]) | {"format": 2}
            tensors = load_file(path)
            path = tmp_path / "b"
            save_file(tensors, path, {"setsolve.adapter": json.dumps(header)})
        case "missing":
            path.unlink()
    with pytest.raises(SetSolveError, match=expected_message):
        read_adapter(path, Checkpoint.from_file(small_vggt_weights), SMALL_VGGT_CONFIG)


def test_cli_rejects_a_mismatched_adapter_and_short_footage(
    run_cli_in_process, render_movie, small_vggt_weights, tmp_path
):
    movie_path = render_movie("small")
    adapter_path = write_untrained_adapter(tmp_path / "a", write_modified_weights(tmp_path))
    weights_option = "--weights", small_vggt_weights
    solve_process = run_cli_in_process(
        "solve", movie_path, "-o", tmp_path / "out", "--engine=turbovggt", "--adapter", adapter_path, *weights_option
    )
    tune_process = run_cli_in_process("tune", movie_path, *weights_option)
    for process, expected_message in ((solve_process, "other weights"), (tune_process, "needs 52")):
        assert process.returncode == 1
        assert expected_message in process.stderr
        assert "Traceback" not in process.stderr


def test_only_an_adapter_file_may_be_overwritten(small_vggt_weights, tmp_path):
    check_adapter_destination(write_untrained_adapter(tmp_path / "existing", small_vggt_weights))
    (tmp_path / "notes.txt").write_text("user data")
    for path in (small_vggt_weights, tmp_path / "notes.txt", tmp_path):
        with pytest.raises(SetSolveError, match="would be overwritten"):
            check_adapter_destination(path)


def test_killed_tuning_leaves_the_existing_adapter_unchanged(render_movie, small_vggt_weights, tmp_path):
    adapter_path = write_untrained_adapter(tmp_path / "set.safetensors", small_vggt_weights)
    original_content = adapter_path.read_bytes()
    arguments = ["tune", render_movie("stroll"), "-o", adapter_path, "--weights", small_vggt_weights, "--progress=json"]
    command = [sys.executable, ROOT / "inference" / "launch.py", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if json.loads(line)["stage"] == "Tuning")
        process.kill()
    assert adapter_path.read_bytes() == original_content
    assert list(tmp_path.iterdir()) == [adapter_path]
