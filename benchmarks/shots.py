"""Solves shots through the command line, and prints a table of their accuracy and CPU time.

python benchmarks/shots.py SCORER [SHOT ...] [--colmap] [--blender PYTHON]

SCORER is a script that takes a result directory and a shot's directory, and prints its metrics as JSON.
A SHOT is a directory with truth.json, or a name in tests/support/shots.py. PYTHON is an interpreter that has bpy.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import checkout  # noqa: F401
from markdown_table import print_header, print_row
from setsolve.inference.evaluation.synthetic.shots import SyntheticShot
from setsolve.inference.evaluation.synthetic.writer import write_synthetic_shot
from support.shots import SHOTS
from timing import measure_solve

_METRIC_KEYS = ("solved", "ate", "ate_pct", "rot_deg", "focal_pct", "slide_px", "up_deg", "depth_absrel", "depth_cover")
_MIN_SOLVED_FRAME_COUNT = 3


def score_result(scorer_path, result_directory, shot_directory):
    """Returns a table cell for each of _METRIC_KEYS."""
    metrics = json.loads(subprocess.check_output([sys.executable, scorer_path, result_directory, shot_directory]))
    return [f"{metrics[key]:.3g}" if key in metrics else "" for key in _METRIC_KEYS]


def describe_report(result_directory):
    report = json.loads((result_directory / "report.json").read_text())
    readout_text = f", readout {report['readout_ms']} ms" if report["readout_ms"] else ""
    return f"{report['grade']}, {report['motion']}{readout_text}"


def run_baseline(command, footage_path, result_directory):
    """Returns the content of the baseline's cameras.json, or an empty dict if it wrote none."""
    subprocess.run([*command, footage_path, result_directory], capture_output=True, check=False)
    cameras_path = result_directory / "cameras.json"
    return json.loads(cameras_path.read_text()) if cameras_path.exists() else {}


def benchmark_shot(scorer_path, shot_directory, work_directory, baseline_commands):
    """Prints a table row for SetSolve, then one for each baseline."""
    shot_name = shot_directory.name
    movie_path = shot_directory / "clip.mp4"
    footage_path = movie_path if movie_path.exists() else shot_directory / "images"
    result_directory = work_directory / "SetSolve"
    cameras_usage = measure_solve(footage_path, result_directory, "--cameras-only")
    if cameras_usage is None:
        print_row(shot_name, "SetSolve", "refused")
        return
    dense_usage = measure_solve(footage_path, result_directory)
    print_row(
        shot_name,
        "SetSolve",
        *score_result(scorer_path, result_directory, shot_directory),
        describe_report(result_directory),
        *(f"{usage.cpu_s:.1f} ({usage.cpu_s / usage.wall_s:.1f} cores)" for usage in (cameras_usage, dense_usage)),
    )
    for solver_name, command in baseline_commands.items():
        if solver_name == "Blender" and footage_path.is_dir():
            continue
        result_directory = work_directory / solver_name
        cameras = run_baseline(command, footage_path, result_directory)
        cpu_text = ""
        if cameras:
            cpu_text = f"{cameras['cpu_seconds']:.0f} ({cameras['cpu_seconds'] / cameras_usage.cpu_s:.1f}x)"
        if len(cameras.get("frames", ())) >= _MIN_SOLVED_FRAME_COUNT:
            metric_cells = score_result(scorer_path, result_directory, shot_directory)
            print_row(shot_name, solver_name, *metric_cells, "", cpu_text, "")
        else:
            print_row(shot_name, solver_name, "failed", cpu_text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("shots", nargs="*", default=list(SHOTS))
    parser.add_argument("--colmap", action="store_true")
    parser.add_argument("--blender", metavar="PYTHON")
    arguments = parser.parse_args()
    baseline_commands = {}
    if arguments.colmap:
        baseline_commands["COLMAP"] = (sys.executable, Path(__file__).with_name("colmap.py"))
    if arguments.blender:
        baseline_commands["Blender"] = (arguments.blender, Path(__file__).with_name("blender_tracker.py"))
    print_header("Shot", "Solver", *_METRIC_KEYS, "Grade", "CPU s, cameras", "CPU s, with cloud")
    for name in arguments.shots:
        with tempfile.TemporaryDirectory() as temporary_directory:
            work_directory = Path(temporary_directory)
            if name in SHOTS:
                shot_directory = work_directory / name
                write_synthetic_shot(SyntheticShot(SHOTS[name]), shot_directory)
            else:
                shot_directory = Path(name)
            benchmark_shot(arguments.scorer, shot_directory, work_directory, baseline_commands)


if __name__ == "__main__":
    main()
