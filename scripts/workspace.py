"""The virtual environments under .venvs for the scripts and the tests. Each is created on first use."""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Sequence
from pathlib import Path

from build import ROOT, UV_REQUIREMENT

SOLVER_REQUIREMENTS_PATH = ROOT / "addon" / "runtime" / "requirements.txt"
NETWORK_REQUIREMENTS_PATH = ROOT / "addon" / "runtime" / "requirements-networks.txt"
BLENDERS = {"4.5": "3.11", "5.2": "3.13"}
"""The Python version that each bpy version requires."""
# Each bpy version has its own environment, also because bpy 4.5 requires an older NumPy than the solver.
_VENV_ROOT = ROOT / ".venvs"
_BPY_DEBIAN_PACKAGES = (
    "libx11-6 libxext6 libxfixes3 libxi6 libxrender1 libxkbcommon0 libsm6 libice6 libgl1 libegl1 libgl1-mesa-dri"
)


def run_command(*command: str | Path, quiet: bool = False, **environment_variables: str) -> None:
    """If `command` fails, exits with its exit code and adds no message to its stderr. `quiet` discards its stdout."""
    stdout = subprocess.DEVNULL if quiet else None
    environment = {**os.environ, **environment_variables}
    if exit_code := subprocess.run(command, stdout=stdout, env=environment, cwd=ROOT, check=False).returncode:
        sys.exit(exit_code)


def ensure_solver_venv(for_tests: bool) -> Path:
    """An interpreter with the add-on's pinned libraries and this checkout. `for_tests` adds torch and the linters."""
    venv_directory = _VENV_ROOT / "solver"
    python = _get_python_path(venv_directory)
    if not python.exists():
        venv.create(venv_directory, with_pip=True, symlinks=os.name != "nt")
        run_command(python, "-m", "pip", "install", "--quiet", UV_REQUIREMENT)

    solver_stamp_path = venv_directory / "solver.stamp"
    solver_hash = _hash_files([SOLVER_REQUIREMENTS_PATH, ROOT / "pyproject.toml"])
    if not _is_stamp_current(solver_stamp_path, solver_hash):
        run_command(
            python, "-m", "uv", "pip", "install", f"--python={python}", "-r", SOLVER_REQUIREMENTS_PATH, "-e", ROOT
        )
        solver_stamp_path.write_text(solver_hash)

    if for_tests:
        test_stamp_path = venv_directory / "tests.stamp"
        requirement_paths = [NETWORK_REQUIREMENTS_PATH, ROOT / "tests" / "requirements.txt"]
        test_hash = _hash_files(requirement_paths)
        if not _is_stamp_current(test_stamp_path, test_hash):
            # Not uv: pip's configuration may point to a local torch wheel, which saves a download of gigabytes.
            run_command(
                python, "-m", "pip", "install", "--quiet", *(f"--requirement={path}" for path in requirement_paths)
            )
            test_stamp_path.write_text(test_hash)
    return python


def ensure_blender_venv(blender_version: str) -> Path:
    """An interpreter with bpy of `blender_version`, and pytest."""
    venv_directory = _VENV_ROOT / f"bpy-{blender_version}"
    python = _get_python_path(venv_directory)
    uv_command = (ensure_solver_venv(for_tests=False), "-m", "uv")
    stamp_path = venv_directory / "ready.stamp"
    if not stamp_path.exists():
        python_version = BLENDERS[blender_version]
        # uv downloads an interpreter that it cannot find. pyenv's shims resolve only the version in PYENV_VERSION.
        run_command(
            *uv_command, "venv", "--clear", f"--python={python_version}", venv_directory, PYENV_VERSION=python_version
        )
        run_command(*uv_command, "pip", "install", f"--python={python}", f"bpy=={blender_version}.*", "pytest")
        _install_system_libraries()
        stamp_path.touch()
    return python


def _get_python_path(venv_directory: Path) -> Path:
    return venv_directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def _install_system_libraries() -> None:
    """Only as root with apt-get: a minimal Debian container lacks the libraries that bpy links; a desktop has them."""
    if sys.platform == "linux" and shutil.which("apt-get") and os.geteuid() == 0:
        packages = _BPY_DEBIAN_PACKAGES.split()
        if subprocess.run(["dpkg", "--status", *packages], capture_output=True, check=False).returncode:
            run_command("apt-get", "update", "-qq")
            run_command("apt-get", "install", "-y", "-qq", *packages, DEBIAN_FRONTEND="noninteractive")


def _hash_files(paths: Sequence[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def _is_stamp_current(stamp_path: Path, expected_hash: str) -> bool:
    return stamp_path.exists() and stamp_path.read_text() == expected_hash
