"""Tests the calibration of the grades and of the focal length's interval, on seeded random shots.

python benchmarks/grades.py [FIRST_SEED LAST_SEED] [--clean] [--keep DIR]

Many of the shots are difficult. A solve is correct if it has every frame, and the true surface marks slide by at most
1 px through its cameras and its rolling shutter. Above 1,280 px, the slide is scaled to that size.
"""

import argparse
import os
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

import checkout  # noqa: F401
from markdown_table import print_header, print_row
from setsolve.inference.common.errors import UnsolvableError
from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
from setsolve.inference.evaluation.synthetic.writer import write_synthetic_shot
from setsolve.inference.geometry.intrinsics import compute_pixel_scale
from support.scoring import GroundTruth
from support.solving import solve_footage

_EFFECT_PROBABILITY = 0.2
_RARE_EFFECT_PROBABILITY = 0.04
_MAX_ACCEPTABLE_SLIDE_PX = 1
_SIZE_PROBABILITIES = {(426, 240): 0.3, (640, 360): 0.6, (1280, 720): 0.08, (1920, 1080): 0.015, (3840, 2160): 0.005}


@dataclass(frozen=True)
class ShotErrors:
    is_correct: bool
    slide_px: float
    focal_error_pct: float
    is_focal_in_interval: bool
    up_error_deg: float


def _sample_effect(rng, *values, default=0, probability=_EFFECT_PROBABILITY):
    return rng.choice(values).item() if rng.random() < probability else default


def sample_clean_spec(seed):
    rng = np.random.default_rng(seed)
    size = (640, 360) if rng.random() < 0.8 else (360, 640)
    focal_ratio = round(float(np.exp(rng.uniform(np.log(0.45), np.log(2.2)))), 2)
    return ShotSpec(
        move=str(rng.choice(["dolly", "orbit", "truck", "walk", "pan", "pan_then_truck"])),
        frame_count=int(rng.choice([12, 24, 40])),
        size=size,
        focal_ratio=focal_ratio,
        k1=round(rng.uniform(-0.12, 0.05), 2),
        path_scale=float(rng.choice([0.05, 0.2, 0.6, 1])),
        zoom_ratio=_sample_effect(rng, 0.7, 1.1, 1.5, 2.0, default=1.0),
        moving_box_size_m=round(_sample_effect(rng, 0.3, 0.6) * min(size[0] / 640 / focal_ratio, 1), 2),
        pedestrian_count=_sample_effect(rng, 2, 4),
        shake_deg=_sample_effect(rng, 0.3, 1.0),
        readout_ms=_sample_effect(rng, 10, 30),
        stabilizer_shift_ratio=_sample_effect(rng, 0, 0.01),
        pixel_aspect=_sample_effect(rng, 1, 1, 1.33, default=1),
        seed=seed,
    )


def sample_shot_spec(seed):
    """The clean shot of `seed`, with the degradations of real footage."""
    spec = sample_clean_spec(seed)
    rng = np.random.default_rng([seed, 1])

    def sample_rare_effect(*values, default=0):
        return _sample_effect(rng, *values, default=default, probability=_RARE_EFFECT_PROBABILITY)

    size = tuple(rng.choice(list(_SIZE_PROBABILITIES), p=list(_SIZE_PROBABILITIES.values())).tolist())
    is_fisheye = sample_rare_effect(True, default=False)
    focal_ratio = 0.46 if is_fisheye else sample_rare_effect(3.0, 4.0, default=spec.focal_ratio)
    return replace(
        spec,
        move=sample_rare_effect("locked", default=spec.move),
        size=size if spec.size[0] > spec.size[1] else size[::-1],
        focal_ratio=focal_ratio,
        is_fisheye=is_fisheye,
        k1=spec.k1 / 4 if is_fisheye else spec.k1,
        # A longer lens pans more slowly, and its subject is smaller.
        path_scale=round(spec.path_scale * min(spec.focal_ratio / focal_ratio, 1), 3),
        moving_box_size_m=round(spec.moving_box_size_m * min(spec.focal_ratio / focal_ratio, 1), 2),
        p1=0 if is_fisheye else sample_rare_effect(0.003),
        crop_offset_ratio=sample_rare_effect(-0.2, 0.1),
        lens_switch_ratio=sample_rare_effect(0.6, 2.0, default=1.0),
        black_frame_index=sample_rare_effect(5, default=None),
        visibility_m=_sample_effect(rng, 150, 600, probability=0.5),
        has_ripples=_sample_effect(rng, True, default=False),
        exposure_frames=_sample_effect(rng, 0.25, 0.5, probability=0.4),
        defocus_px=round(_sample_effect(rng, 1.0, 2.5) * size[0] / 640, 1),
        overlay=_sample_effect(rng, "logo", "watermark", "bonnet", default="none"),
        crf=int(rng.choice([16, 23, 28, 33])),
    )


def describe_spec(spec):
    """The fields that differ from their defaults."""
    default_spec = ShotSpec()
    return " ".join(f"{name}={value}" for name, value in vars(spec).items() if value != getattr(default_spec, name))


def measure_errors(spec, shot_directory, result):
    truth, record = GroundTruth(shot_directory), result.cameras
    slide_px = truth.compute_slide_px(record.frames, record.readout_frames, record.readout_axis)
    slide_px /= compute_pixel_scale(np.array(spec.size))
    unsolved_indices = set(range(spec.frame_count)) - {frame.frame_index for frame in record.frames}
    first_frame = record.frames[0]
    true_camera = truth.cameras[first_frame.frame_index]
    low_px, high_px = result.report.focal_interval_px or (0, 0)
    up = np.array(first_frame.transform_matrix)[2, :3] * [1, -1, -1]
    return ShotErrors(
        is_correct=slide_px <= _MAX_ACCEPTABLE_SLIDE_PX and unsolved_indices <= {spec.black_frame_index},
        slide_px=slide_px,
        focal_error_pct=truth.compute_camera_errors(record.frames).focal_pct,
        is_focal_in_interval=bool(low_px <= true_camera.intrinsics.focal_px[0] <= high_px),
        up_error_deg=float(np.degrees(np.arccos(np.clip(up @ true_camera.rotation[2], -1, 1)))),
    )


def evaluate_shot(spec, shot_directory):
    """Returns the grade and the errors, which are None for a refused shot. Renders unless `shot_directory` exists."""
    if not shot_directory.exists():
        write_synthetic_shot(SyntheticShot(spec), shot_directory)
    try:
        result = solve_footage(shot_directory / "clip.mp4", cameras_only=True)
    except UnsolvableError:
        print(f"refused: {describe_spec(spec)}", flush=True)
        return "refused", None
    errors = measure_errors(spec, shot_directory, result)
    print(f"{result.report.grade}, {result.report.motion}, {errors}: {describe_spec(spec)}", flush=True)
    return result.report.grade, errors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=[1000, 1059])
    parser.add_argument("--clean", action="store_true", help="without the degradations of real footage")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="cache the rendered shots in this directory")
    arguments = parser.parse_args()
    sample_spec = sample_clean_spec if arguments.clean else sample_shot_spec
    with tempfile.TemporaryDirectory() as temporary_directory:
        footage_root = (arguments.keep or Path(temporary_directory)) / ("clean" if arguments.clean else "degraded")
        seeds = range(arguments.seeds[0], arguments.seeds[-1] + 1)
        outcomes = [evaluate_shot(sample_spec(seed), footage_root / str(seed)) for seed in seeds]
    counts = Counter((grade, bool(errors and errors.is_correct)) for grade, errors in outcomes)
    print_header("Grade", "Correct", "Incorrect")
    for grade in ("good", "fair", "poor", "refused"):
        print_row(grade, counts[grade, True], counts[grade, False])
    is_covered = [errors.is_focal_in_interval for _, errors in outcomes if errors]
    print(f"\nThe interval holds the true focal length in {sum(is_covered)} of {len(is_covered)} solves.")


if __name__ == "__main__":
    main()
