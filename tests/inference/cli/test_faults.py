"""Fault injection: a solve that is killed, hits a resource limit or runs concurrently leaves no partial result."""

import os
import shutil
import subprocess
import sys

import cv2
import numpy as np
import OpenImageIO as oiio
import pytest
from PIL import Image

from setsolve.inference.cli.memory_limit import is_memory_error
from setsolve.inference.common.atomic_write import STAGING_PREFIX
from setsolve.inference.common.progress import ProgressEvent
from setsolve.inference.formats.result_directory import read_result
from support.files import read_directory_contents
from support.paths import LAUNCHER_PATH

resource = pytest.importorskip("resource")
SOLVE_COMMAND = (sys.executable, "-I", LAUNCHER_PATH, "solve")


@pytest.fixture
def result_directory(solve_rendered_shot, tmp_path):
    return shutil.copytree(solve_rendered_shot("small"), tmp_path / "result")


def make_limit_setter(resource_id, limit):
    """A preexec_fn for subprocess."""
    return lambda: resource.setrlimit(resource_id, (limit, limit))


def run_until_stage(command, stage_label):
    """Kills the worker when it reports `stage_label`. Returns the stage label of each event until then."""
    stage_labels = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
        while stage_label not in stage_labels:
            stage_labels.append(ProgressEvent.from_json(worker.stdout.readline()).stage)
        worker.kill()
    return stage_labels


def test_solve_killed_in_any_stage_preserves_the_existing_result_and_resumes(render_movie, result_directory):
    command = [*SOLVE_COMMAND, render_movie("small"), "-o", result_directory, "--end=5", "--progress=json"]
    original_contents = read_directory_contents(result_directory)
    for stage_label in ("Tracking", "Solving cameras", "Refining cameras", "Measuring depth", "Fusing the cloud"):
        reported_labels = run_until_stage(command, stage_label)
        assert read_directory_contents(result_directory) == original_contents
    assert reported_labels[0] == "Measuring depth"  # The last run loaded the camera stages from the cache.

    stale_staging_directory = result_directory / f"{STAGING_PREFIX}killed"
    stale_staging_directory.mkdir()
    os.utime(stale_staging_directory, (0, 0))
    subprocess.run(command, check=True, capture_output=True)
    assert read_result(result_directory).report.solved_frame_count == 5
    assert set(read_directory_contents(result_directory)) == set(original_contents)


def test_full_disk_is_reported_and_preserves_the_existing_result(render_movie, result_directory):
    command = [*SOLVE_COMMAND, render_movie("small"), "-o", result_directory, "--end=5", "--cameras-only"]
    original_contents = read_directory_contents(result_directory)
    command.insert(1, "-B")  # The limit would truncate a .pyc file, and break every later import.
    limit_file_size = make_limit_setter(resource.RLIMIT_FSIZE, 5000)
    process = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size)
    assert process.returncode == 1
    assert "free space" in process.stderr
    assert process.stderr.count("\n") == 1
    assert read_directory_contents(result_directory) == original_contents


def test_concurrent_solves_leave_one_consistent_result(render_movie, tmp_path):
    output_directory = tmp_path / "out"
    command = [*SOLVE_COMMAND, render_movie("small"), "-o", output_directory, "--cameras-only"]
    workers = [subprocess.Popen([*command, f"--end={last_frame}"]) for last_frame in (5, 6)]
    assert [worker.wait() for worker in workers] == [0, 0]
    result = read_result(output_directory)
    assert len(result.cameras.frames) == result.report.solved_frame_count
    assert len(read_directory_contents(output_directory)) == 3


@pytest.mark.parametrize("exceeded_limit", ["frame count", "pixel count"])
def test_oversized_footage_is_rejected_quickly_and_with_little_memory(exceeded_limit, tmp_path):
    footage_directory = tmp_path / "plates"
    footage_directory.mkdir()
    first_path = footage_directory / "0.png"
    Image.new("L", (64, 64)).save(first_path)
    if exceeded_limit == "pixel count":
        first_path = footage_directory / "0.exr"
        buffer = oiio.ImageBuf(oiio.ImageSpec(64, 64, 3, "half"))
        buffer.roi_full = oiio.ROI(0, 30_000, 0, 20_000)
        buffer.write(str(first_path))
    frame_count = 20_001 if exceeded_limit == "frame count" else 2
    for number in range(1, frame_count):
        first_path.with_stem(str(number)).hardlink_to(first_path)
    limit_memory = make_limit_setter(resource.RLIMIT_AS, 2 * 2**30) if sys.platform == "linux" else None
    command = [*SOLVE_COMMAND, first_path, "-o", tmp_path / "out"]
    process = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_memory, timeout=30)
    assert process.returncode == 1
    assert "over the limit" in process.stderr
    assert process.stderr.count("\n") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
@pytest.mark.parametrize(("limit_mb", "expected_message"), [(400, "needs at least"), (1200, "ran out of memory")])
def test_a_memory_limit_gives_one_error_line(limit_mb, expected_message, tmp_path):
    buffer = oiio.ImageBuf(oiio.ImageSpec(64, 64, 3, "half"))
    buffer.roi_full = oiio.ROI(0, 12_000, 0, 9_000)
    for number in (1, 2):
        buffer.write(str(tmp_path / f"{number}.exr"))
    limit_memory = make_limit_setter(resource.RLIMIT_AS, limit_mb * 2**20)
    command = [*SOLVE_COMMAND, tmp_path, "-o", tmp_path / "out"]
    process = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_memory, timeout=60)
    assert process.returncode == 1
    assert expected_message in process.stderr
    assert f"{limit_mb:,} MB" in process.stderr
    assert process.stderr.count("\n") == 1


def test_an_allocation_failure_in_opencv_is_a_memory_error():
    with pytest.raises(cv2.error) as allocation_failure:
        cv2.resize(np.zeros((1, 1, 4)), (2**28, 2**28))
    with pytest.raises(cv2.error) as assertion_failure:
        cv2.resize(np.zeros((1, 1)), (0, 0))
    assert is_memory_error(allocation_failure.value)
    assert not is_memory_error(assertion_failure.value)
