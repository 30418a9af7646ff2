"""These tests run in a Python with bpy, against the built zip. SETSOLVE_PYTHON is the solver's interpreter."""

import atexit
import os
import platform
import shutil
import subprocess
import tempfile
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from support.paths import ROOT

# bpy reads this variable on import. It isolates the tests from the user's configuration.
os.environ["BLENDER_USER_RESOURCES"] = tempfile.mkdtemp(prefix="setsolve-blender-")
atexit.register(shutil.rmtree, os.environ["BLENDER_USER_RESOURCES"], ignore_errors=True)

import bpy

from support.blender import WORLD_FROM_ROOT

SOLVER_PYTHON = os.environ["SETSOLVE_PYTHON"]
ADDON_ID = "bl_ext.user_default.setsolve"


def pytest_runtest_setup(item):
    if item.get_closest_marker("newest_only") and bpy.app.version < (5, 0):
        pytest.skip("runs only in the newest Blender")


@pytest.fixture(scope="session")
def extension_zip(tmp_path_factory):
    platform_name = {"Linux": "linux-x64", "Windows": "windows-x64", "Darwin": "macos-arm64"}[platform.system()]
    output_directory = tmp_path_factory.mktemp("dist")
    options = ["--platform", platform_name, "--output", output_directory]
    subprocess.run([SOLVER_PYTHON, ROOT / "scripts" / "build.py", *options], check=True)
    return next(output_directory.glob("setsolve-*.zip"))


@pytest.fixture(scope="session")
def load_module(extension_zip):
    """Installs the extension, and returns a function that imports one of its modules."""
    bpy.ops.extensions.package_install_files(filepath=str(extension_zip), repo="user_default", enable_on_install=True)
    return lambda name: import_module(f"{ADDON_ID}.{name}")


@pytest.fixture(autouse=True)
def preferences(load_module, tmp_path):
    """Also resets Blender to the factory scene, offline, with an empty data directory."""
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    preferences = bpy.context.preferences.addons[ADDON_ID].preferences
    for identifier in ("weights_file", "mast3r_file", "python", "wheels_folder", "install_networks", "install_masks"):
        preferences.property_unset(identifier)
    preferences.folder = str(tmp_path / "data")
    bpy.context.preferences.system.use_online_access = False
    return preferences


@pytest.fixture(scope="session")
def run_tool():
    """Returns a function that runs support/tool.py in the solver's Python, and returns its stdout."""

    def run_tool(*arguments):
        command = [SOLVER_PYTHON, "-m", "support.tool", *map(str, arguments)]
        return subprocess.run(command, cwd=ROOT / "tests", check=True, stdout=subprocess.PIPE, text=True).stdout

    return run_tool


@pytest.fixture(scope="session")
def shot_cache_directory(tmp_path_factory):
    return Path(os.environ.get("SETSOLVE_TEST_SHOTS") or tmp_path_factory.mktemp("shots"))


@pytest.fixture(scope="session")
def render_movie(run_tool, shot_cache_directory):
    return cache(lambda shot_name: Path(run_tool("render", shot_name, shot_cache_directory).strip()))


@pytest.fixture(scope="session")
def solve_rendered_shot(run_tool, shot_cache_directory):
    return cache(lambda shot_name: Path(run_tool("solve", shot_name, shot_cache_directory).strip()))


@pytest.fixture(scope="session")
def image_sequence_directory(run_tool, render_movie, tmp_path_factory):
    """The shot "small" as plate.1001.png onwards, in a directory with non-ASCII and glob characters."""
    directory = tmp_path_factory.mktemp("stills") / "plâte [v2] 镜头"
    run_tool("stills", render_movie("small"), directory, 1001, 1)
    return directory


@pytest.fixture(scope="session")
def read_result(load_module):
    return lambda directory: load_module("inference.formats.result_directory").read_result(Path(directory))


@pytest.fixture
def import_solve(solve_rendered_shot):
    """Returns a function that imports a shot's default solve, and returns its root."""

    def import_solve(shot_name):
        bpy.ops.setsolve.import_result(directory=str(solve_rendered_shot(shot_name)))
        return bpy.context.scene.camera.parent

    return import_solve


@pytest.fixture
def transformed_zoom(load_module, read_result, solve_rendered_shot):
    """A zoom with an off-centre, distorting lens and 1000 points, whose root is at WORLD_FROM_ROOT.

    Returns the root, and the cameras in the root's space.
    """
    result = read_result(solve_rendered_shot("zoom"))
    frames = [replace(frame, cx=471.0, cy=283.0, k1=-0.15, k2=0.03) for frame in result.cameras.frames]
    result = replace(
        result, cameras=replace(result.cameras, frames=frames), cloud=result.cloud[np.arange(0, 500_000, 500)]
    )
    missing_directory = solve_rendered_shot("zoom") / "missing"
    clip_settings = load_module("addon.scene.plate").ClipSettings()
    builder = load_module("addon.scene.builder")
    root = builder.build_solve(bpy.context.scene, result, "zoom", missing_directory, clip_settings)
    root.matrix_world = WORLD_FROM_ROOT
    return root, load_module("inference.formats.frame_cameras").build_cameras(frames)


@pytest.fixture(scope="session")
def write_variant(load_module, read_result, solve_rendered_shot, tmp_path_factory):
    """Returns a function that writes the result of the shot "small" with 200 points and the given CamerasRecord fields.

    `change_frame` maps each frame to its replacement, or to None if it is unsolved.
    """
    result = read_result(solve_rendered_shot("small"))
    cloud = result.cloud[np.linspace(0, len(result.cloud) - 1, 200).astype(int)]

    def write_variant(change_frame=lambda frame: frame, solve_options=None, **fields):
        frame_by_index = {frame.frame_index: change_frame(frame) for frame in result.cameras.frames}
        frames = list(filter(None, frame_by_index.values()))
        unsolved_indices = [index for index, frame in frame_by_index.items() if frame is None]
        fields = {"frames": frames, "unsolved_frame_indices": unsolved_indices, **fields}
        report = replace(result.report, point_count=200, solved_frame_count=len(frames), solve_options=solve_options)
        variant = replace(result, cameras=replace(result.cameras, **fields), report=report, cloud=cloud)
        directory = tmp_path_factory.mktemp("variant")
        load_module("inference.formats.result_directory").write_result(directory, variant)
        return directory

    return write_variant


@pytest.fixture
def import_variant(write_variant):
    """Returns a function that imports a result of write_variant, and returns its root."""

    def import_variant(*arguments, **fields):
        directory = str(write_variant(*arguments, **fields))
        bpy.ops.setsolve.import_result(directory=directory)
        return next(obj for obj in bpy.context.scene.objects if obj.setsolve.folder == directory)

    return import_variant


@pytest.fixture
def replay_result(load_module, write_variant, monkeypatch):
    """Replaces the solver. Returns a function that takes the arguments of write_variant, and sets the next result."""
    monkeypatch.setattr(load_module("addon.runtime.worker"), "_LAUNCHER_PATH", ROOT / "tests/support/replay_worker.py")

    def replay_result(*arguments, **fields):
        monkeypatch.setenv("SETSOLVE_TEST_RESULT", str(write_variant(*arguments, **fields)))

    replay_result()
    return replay_result
