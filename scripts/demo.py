"""Solves a shot, and writes a .blend file and a preview image. Without FOOTAGE it solves a synthetic shot."""

import argparse
import itertools
import sys
from pathlib import Path

from build import ROOT
from workspace import BLENDERS, ensure_blender_venv, ensure_solver_venv, run_command

_DEFAULT_BLENDER_VERSION = "5.2"


def find_unused_output_directory() -> Path:
    """A directory is never reused, because the user may have edited its .blend file."""
    candidates = (ROOT / "out" / f"solve-{number}" for number in itertools.count(1))
    return next(path for path in candidates if not path.exists())


def select_blender_version() -> str:
    """Prefers the bpy for this interpreter's version, which avoids downloading another Python."""
    current_python_version = f"{sys.version_info.major}.{sys.version_info.minor}"
    for blender_version, python_version in BLENDERS.items():
        if python_version == current_python_version:
            return blender_version
    return _DEFAULT_BLENDER_VERSION


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments are passed to `setsolve solve`.")
    parser.add_argument("footage", nargs="?", type=Path, help="a movie, a directory, or a file of a numbered sequence")
    arguments, solve_options = parser.parse_known_args()
    setsolve_command = (ensure_solver_venv(for_tests=False), "-I", ROOT / "inference" / "launch.py")
    output_directory = find_unused_output_directory()
    if arguments.footage:
        footage_path = arguments.footage.absolute()
    else:
        run_command(*setsolve_command, "render", "-o", output_directory / "shot")
        footage_path = output_directory / "shot" / "clip.mp4"
    result_directory = output_directory / "result"
    run_command(*setsolve_command, "solve", footage_path, "-o", result_directory, *solve_options)
    bpy_python = ensure_blender_venv(select_blender_version())
    run_command(bpy_python, ROOT / "scripts" / "present.py", result_directory, output_directory, quiet=True)
    print(f"Wrote {output_directory / 'solve.blend'} and {output_directory / 'preview.png'}")


if __name__ == "__main__":
    main()
