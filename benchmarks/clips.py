"""Solves real clips that have no true poses, and prints which solves are correct and how they are graded.

python benchmarks/clips.py SCORER CLIP ... [--auto-mask MODE] [--variants NAME ...]

A CLIP is a directory with clip.mp4. SCORER is a script that takes a result directory and a CLIP, and prints JSON with
`failures` and optionally `slide_px`. With --variants, edited copies of each clip are solved instead.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from clip_variants import VARIANTS, Variant, write_variant

import checkout  # noqa: F401
from markdown_table import print_header, print_row
from setsolve.inference.formats.result_directory import read_result, write_result
from setsolve.inference.media.loader import open_shot
from timing import measure_solve


def benchmark_clip(scorer_path, clip_directory, variant_name, auto_mask_mode):
    """Prints a table row. Returns the grade, and whether the solve is correct."""
    title = f"{clip_directory.name}, {variant_name}" if variant_name else clip_directory.name
    variant = VARIANTS.get(variant_name, Variant())
    original_path = clip_path = clip_directory / "clip.mp4"
    with tempfile.TemporaryDirectory() as work_directory:
        result_directory = Path(work_directory) / "result"
        if variant_name:
            clip_path = Path(work_directory) / "variant.mp4"
            write_variant(variant, original_path, clip_path)
        usage = measure_solve(clip_path, result_directory, f"--auto-mask={auto_mask_mode}")
        if usage is None:
            print_row(title, "refused")
            return "refused", False
        result = read_result(result_directory)
        result_directory = Path(work_directory) / "restored"
        write_result(result_directory, variant.restore_result(result, open_shot(original_path)))
        scores = json.loads(subprocess.check_output([sys.executable, scorer_path, result_directory, clip_directory]))
    report = result.report
    failures = [name for name in scores["failures"] if name not in variant.ignored_failures]
    if report.solved_frame_count < report.total_frame_count:
        failures.append("unsolved frames")
    failures_text = ", ".join(failures) or "none"
    slide_text = f"{scores['slide_px']:.2f}" if "slide_px" in scores else ""
    print_row(title, report.grade, report.motion, slide_text, failures_text, f"{usage.cpu_s:.0f}")
    return report.grade, not failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("clips", type=Path, nargs="+")
    parser.add_argument("--auto-mask", default="auto", metavar="MODE")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=[None])
    arguments = parser.parse_args()
    print_header("Clip", "Grade", "Motion", "Slide, px", "Failures", "CPU s")
    counts = Counter(
        benchmark_clip(arguments.scorer, clip, variant_name, arguments.auto_mask)
        for variant_name in arguments.variants
        for clip in arguments.clips
    )
    print()
    print_header("Grade", "Correct", "Incorrect")
    for grade in ("good", "fair", "poor", "refused"):
        print_row(grade, counts[grade, True], counts[grade, False])


if __name__ == "__main__":
    main()
