"""Measures how the command line's time and memory scale with a shot's frame count and resolution.

python benchmarks/scaling.py [--keep DIR]
"""

import argparse
import json
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2

import checkout  # noqa: F401
from markdown_table import print_header, print_row
from setsolve.inference.common.parallel import map_in_threads
from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
from setsolve.inference.evaluation.synthetic.writer import write_synthetic_shot
from timing import measure_command, measure_solve

_MOVIE_SPECS = {
    "480p": ShotSpec("walk", frame_count=50, size=(854, 480), path_scale=0.8, seed=53),
    "4k": ShotSpec("orbit", frame_count=50, size=(3840, 2160), seed=54),
    "long": ShotSpec("walk", frame_count=3000, size=(640, 360), path_scale=14, seed=51),
}
_PHOTO_SPECS = {
    "10-photos": ShotSpec("orbit", frame_count=10, size=(1600, 1200), path_scale=2, seed=55),
    "200-photos": ShotSpec("walk", frame_count=200, size=(1600, 1200), path_scale=13, seed=56),
}


def render_footage(shot_name, output_directory):
    if shot_name in _MOVIE_SPECS:
        write_synthetic_shot(SyntheticShot(_MOVIE_SPECS[shot_name]), output_directory)
        return
    spec = _PHOTO_SPECS[shot_name]
    output_directory.mkdir(parents=True)
    for frame_index, image in enumerate(map_in_threads(SyntheticShot(spec).render_image, range(spec.frame_count))):
        cv2.imwrite(str(output_directory / f"{frame_index:03d}.jpg"), image[..., ::-1])


def measure_shot(title, footage_path, result_directory, *solve_options):
    """Prints one table row. Returns the ResourceUsage of the solve with the dense cloud."""
    cameras_usage = measure_solve(footage_path, result_directory, "--cameras-only", *solve_options)
    dense_usage = measure_solve(footage_path, result_directory, *solve_options)
    report = json.loads((result_directory / "report.json").read_bytes())
    export_usages = [
        measure_command("proxy", result_directory, "-o", result_directory / "proxy.glb"),
        measure_command("export", result_directory, "nuke", "-o", result_directory / "camera.nk"),
        measure_command("export", result_directory, "colmap", "-o", result_directory / "colmap"),
    ]
    print_row(
        title,
        f"{report['frames_solved']}, {report['grade']}",
        *(f"{usage.cpu_s:.1f} / {usage.wall_s:.1f}" for usage in (cameras_usage, dense_usage)),
        f"{dense_usage.peak_memory_gb:.2f}",
        *(f"{usage.wall_s:.1f}" for usage in export_usages),
    )
    return dense_usage


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="cache the rendered shots in this directory")
    arguments = parser.parse_args()
    print_header(
        "Shot", "Solved", "Cameras, CPU / wall s", "With cloud", "Peak, GB", "Proxy, s", "Nuke, s", "COLMAP export, s"
    )
    usage_by_shot = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        footage_root = arguments.keep or Path(temporary_directory)
        result_root = Path(temporary_directory) / "results"
        for name in (*_MOVIE_SPECS, *_PHOTO_SPECS):
            shot_directory = footage_root / name
            if not shot_directory.exists():
                # In a separate process, because the measured subprocesses inherit this one's peak memory.
                with ProcessPoolExecutor(1) as pool:
                    pool.submit(render_footage, name, shot_directory).result()
            if name in _MOVIE_SPECS:
                usage_by_shot[name] = measure_shot(name, shot_directory / "clip.mp4", result_root / name)
            else:
                usage_by_shot[name] = measure_shot(name, shot_directory, result_root / name, "--kind=photos")
        long_movie_path = footage_root / "long" / "clip.mp4"
        short_usage = measure_shot("long, first 300 frames", long_movie_path, result_root / "short", "--end=300")
    time_ratio = usage_by_shot["long"].cpu_s / short_usage.cpu_s
    memory_ratio = usage_by_shot["long"].peak_memory_gb / short_usage.peak_memory_gb
    print(f"Ten times the frames: {time_ratio:.1f} times the time, {memory_ratio:.1f} times the memory")


if __name__ == "__main__":
    main()
