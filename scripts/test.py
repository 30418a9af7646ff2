"""Creates any missing environment, then runs ruff, import-linter, mypy and the tests, also in both Blender versions."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from build import ROOT
from workspace import BLENDERS, ensure_blender_venv, ensure_solver_venv, run_command

_PARTS = ("lint", "solver", "blender")
_SOURCE_DIRECTORIES = ("addon", "inference", "operators", "panels")
_SOURCE_FILES = ("__init__.py", "registration.py")
# The slow packages under tests/inference, in groups that each run in one process. One more process runs the rest.
_SLOW_PACKAGE_GROUPS = (("sfm", "mvs", "meshing"), ("engines", "tuning"), ("networks",))
_PYTEST_NO_TESTS_COLLECTED = 5
# Two suites run at a time, and a library's worker threads would spin while they wait for the other suite's core.
_SINGLE_THREAD_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}


def run_linters(python: Path) -> None:
    run_command(python, "-m", "ruff", "check")
    run_command(python, "-m", "ruff", "format", "--check")
    with tempfile.TemporaryDirectory() as directory:
        # mypy and import-linter take a package's name from its directory, and a checkout can have any name.
        package_directory = Path(directory) / "setsolve"
        for name in _SOURCE_DIRECTORIES:
            shutil.copytree(ROOT / name, package_directory / name)
        for name in _SOURCE_FILES:
            shutil.copy(ROOT / name, package_directory)
        run_command(python.with_name("lint-imports"), "--no-cache", PYTHONPATH=directory)
        run_command(
            python, "-m", "mypy", package_directory, shutil.copytree(ROOT / "scripts", Path(directory) / "scripts")
        )


def list_solver_suites() -> list[list[str]]:
    """The pytest arguments of each process."""
    slow_suites = [[f"tests/inference/{package}" for package in group] for group in _SLOW_PACKAGE_GROUPS]
    ignore_options = [f"--ignore={path}" for suite in slow_suites for path in suite]
    return [["tests/inference", "tests/scripts", *ignore_options], *slow_suites]


def run_suite(python: Path, arguments: list[str], environment: dict[str, str]) -> bool:
    """Returns whether it passed. Its output is printed at the end, so that concurrent suites do not interleave."""
    command = [str(python), "-m", "pytest", "-p", "no:cacheprovider", *arguments]
    process = subprocess.run(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )
    sys.stdout.buffer.write(process.stdout)
    sys.stdout.flush()
    is_filtered = bool({"-k", "-m"} & set(arguments))
    return process.returncode == 0 or (process.returncode == _PYTEST_NO_TESTS_COLLECTED and is_filtered)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments are passed to pytest.")
    parser.add_argument("--only", choices=_PARTS, action="append")
    arguments, pytest_arguments = parser.parse_known_args()
    parts = arguments.only or _PARTS
    python = ensure_solver_venv(for_tests=True)
    with (
        tempfile.TemporaryDirectory() as shot_cache_directory,
        ThreadPoolExecutor(1) as setup_pool,
        ThreadPoolExecutor(2) as suite_pool,
    ):
        environment = {
            **os.environ,
            **_SINGLE_THREAD_ENVIRONMENT,
            "SETSOLVE_PYTHON": str(python),
            "SETSOLVE_TEST_SHOTS": shot_cache_directory,
        }

        def run_blender_suite(bpy_python: Future[Path]) -> bool:
            suite_arguments = ["tests/addon", "--confcutdir=tests/addon", *pytest_arguments]
            return run_suite(bpy_python.result(), suite_arguments, environment)

        results = []
        if "solver" in parts:
            for suite in list_solver_suites():
                results.append(suite_pool.submit(run_suite, python, [*suite, *pytest_arguments], environment))
        if "blender" in parts:
            for version in reversed(BLENDERS):  # The newest runs the most tests.
                results.append(suite_pool.submit(run_blender_suite, setup_pool.submit(ensure_blender_venv, version)))
        if "lint" in parts:
            suite_pool.submit(run_linters, python).result()
        sys.exit(not all(result.result() for result in results))


if __name__ == "__main__":
    main()
