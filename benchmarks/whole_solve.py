"""Times a whole solve with each engine, then the proxy mesh, through the command line and without the stage cache.

    python benchmarks/whole_solve.py [--device D] [--frames 240] [--size 1920 1080] [--movie PATH] [--small-weights]

The networks run on synthetic weights, which are as fast as real ones. Their poses fail validation, so the result falls
back to the tracks engine, and its time includes both. Slide needs a truth.json in the movie's directory.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import checkout  # noqa: F401
from markdown_table import print_header, print_row
from setsolve.inference.formats.result_directory import read_result
from support.checkpoints import (
    SMALL_MAST3R_CONFIG,
    SMALL_VGGT_CONFIG,
    write_full_size_checkpoint,
    write_small_checkpoint,
)
from timing import measure_command, measure_solve

_NETWORK_BY_ENGINE = {"tracks": None, "turbovggt": "vggt", "online3r": "mast3r"}
_SMALL_CONFIG_BY_NETWORK = {"vggt": SMALL_VGGT_CONFIG, "mast3r": SMALL_MAST3R_CONFIG}


def add_arguments(parser):
    add = parser.add_argument_group("whole_solve").add_argument
    add("--frames", type=int, default=240, help="the frame count of the rendered shot")
    add("--size", type=int, nargs=2, default=(1920, 1080), metavar=("WIDTH", "HEIGHT"), help="of the rendered shot")
    add("--movie", type=Path, metavar="PATH", help="solve this footage instead of a rendered shot")
    add("--engines", nargs="+", choices=_NETWORK_BY_ENGINE, default=list(_NETWORK_BY_ENGINE))


def render_movie(frame_count, size, output_directory):
    # Deferred, because it imports PyAV, which the other parts of gpu.py do not need.
    from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
    from setsolve.inference.evaluation.synthetic.writer import write_synthetic_shot

    start_time = time.perf_counter()
    movie_path = write_synthetic_shot(SyntheticShot(ShotSpec("orbit", frame_count, tuple(size))), output_directory)
    print(f"\nRendered {frame_count} frames of {size[0]}x{size[1]} in {time.perf_counter() - start_time:.0f} s.")
    return movie_path


def format_slide(result_directory, truth_directory):
    """Empty if there is no truth.json with surface marks."""
    from support.scoring import GroundTruth

    truth_path = truth_directory / "truth.json"
    if not truth_path.exists() or not json.loads(truth_path.read_text()).get("marks"):
        return ""
    return f"{GroundTruth(truth_directory).compute_slide_px(read_result(result_directory).cameras.frames):.3f}"


def format_usage(usage):
    return f"{usage.wall_s:.1f}", f"{usage.cpu_s:.1f}"


def run_benchmark(get_weights_path, arguments):
    """`get_weights_path(network)` returns the checkpoint of "vggt" or "mast3r". Exits if any command failed."""
    with tempfile.TemporaryDirectory() as temporary_name:
        temporary_directory = Path(temporary_name)
        movie_path = arguments.movie or render_movie(arguments.frames, arguments.size, temporary_directory / "shot")
        print(f"\n{movie_path.name}\n")
        print_header("Command", "Wall, s", "CPU, s", "Stages, s", "Result's engine", "Solved", "Grade", "Slide, px")
        result_directories = []
        failed_commands = []
        warnings = []
        for engine in arguments.engines:
            command = f"solve --engine {engine}"
            result_directory = temporary_directory / engine
            network = _NETWORK_BY_ENGINE[engine]
            options = [f"--weights={get_weights_path(network)}", f"--device={arguments.device}"] if network else []
            usage = measure_solve(movie_path, result_directory, *options, engine=engine)
            if usage is None:
                print_row(command, "failed")
                failed_commands.append(command)
                continue
            result_directories.append(result_directory)
            report = json.loads((result_directory / "report.json").read_text())
            warnings += [f"- {engine}: {warning}" for warning in report["warnings"]]
            print_row(
                command,
                *format_usage(usage),
                ", ".join(f"{stage} {duration_s:.1f}" for stage, duration_s in report["seconds"].items()),
                report["engine"],
                f"{report['frames_solved']} of {report['frames_total']}",
                report["grade"],
                format_slide(result_directory, movie_path.parent),
            )
        if result_directories:
            usage = measure_command("proxy", result_directories[0], "-o", temporary_directory / "proxy.glb")
            print_row("proxy", *(format_usage(usage) if usage else ["failed"]))
            if usage is None:
                failed_commands.append("proxy")
    print("", *warnings, sep="\n", flush=True)
    if failed_commands:
        sys.exit(f"These commands failed: {', '.join(failed_commands)}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--small-weights", action="store_true", help="use the tests' small networks, for a CPU")
    add_arguments(parser)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as weights_directory:

        def write_weights(network):
            path = Path(weights_directory) / f"{network}.safetensors"
            if arguments.small_weights:
                return write_small_checkpoint(path, config=_SMALL_CONFIG_BY_NETWORK[network])
            return write_full_size_checkpoint(path, network=network)

        run_benchmark(write_weights, arguments)


if __name__ == "__main__":
    main()
