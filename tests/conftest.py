import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from support.checkpoints import SMALL_MAST3R_CONFIG, write_small_checkpoint
from support.paths import FOOTAGE_DIRECTORY, LAUNCHER_PATH
from support.rendering import get_or_render_movie, get_or_solve_result


@pytest.fixture(autouse=True)
def empty_data_directory(tmp_path, monkeypatch):
    """Isolates each test from the user's weights, adapters and stage cache."""
    monkeypatch.setenv("SETSOLVE_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session")
def shot_cache_directory(tmp_path_factory):
    return Path(os.environ.get("SETSOLVE_TEST_SHOTS") or tmp_path_factory.mktemp("shots"))


@pytest.fixture(scope="session")
def render_movie(shot_cache_directory):
    """Maps a name in SHOTS to its movie, rendered on first use. truth.json is in the same directory."""
    return partial(get_or_render_movie, cache_directory=shot_cache_directory)


@pytest.fixture(scope="session")
def solve_rendered_shot(shot_cache_directory):
    """Maps a name in SHOTS to its result directory, solved on first use."""
    return partial(get_or_solve_result, cache_directory=shot_cache_directory)


@pytest.fixture(scope="session")
def small_vggt_weights(tmp_path_factory):
    return write_small_checkpoint(tmp_path_factory.mktemp("weights") / "small.safetensors")


@pytest.fixture(scope="session")
def small_mast3r_weights(tmp_path_factory):
    return write_small_checkpoint(tmp_path_factory.mktemp("weights") / "mast3r.safetensors", config=SMALL_MAST3R_CONFIG)


@pytest.fixture
def footage_directory():
    if not FOOTAGE_DIRECTORY.is_dir():
        pytest.skip(f"no reference footage in {FOOTAGE_DIRECTORY}; set SETSOLVE_FOOTAGE")
    return FOOTAGE_DIRECTORY


@pytest.fixture(scope="session")
def run_cli():
    def run_command(*arguments):
        command = [sys.executable, "-I", LAUNCHER_PATH, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, timeout=900)

    return run_command
