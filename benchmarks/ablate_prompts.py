"""Online3R's ablation at a small scale: each prompt-tuning loss, with the small MASt3R.

    python benchmarks/ablate_prompts.py WEIGHTS [--device D] [--seeds 4] [--jobs N]

The scene is the tests' room, which is larger and higher than any training room and has different textures and boxes.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

import checkout  # noqa: F401
from markdown_table import print_header, print_row
from setsolve.inference.common.progress import ignore_progress
from setsolve.inference.engines.live_preview import LivePreview
from setsolve.inference.engines.online3r.engine import Online3rEngine
from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
from setsolve.inference.geometry.cameras import Cameras
from setsolve.inference.geometry.similarity import compare_cameras
from setsolve.inference.media.shot import Frame, Shot
from setsolve.inference.networks.devices import select_backend
from setsolve.inference.networks.mast3r.prompts import LossWeights
from setsolve.inference.networks.mast3r.runner import Mast3rRunner
from small.rooms import compute_image_size
from small.trials import format_mean_and_std, run_trials

_FRAME_COUNT = 150
_LOSS_WEIGHTS_BY_VARIANT = {"off": None, "local": LossWeights(1, 0), "global": LossWeights(0, 1), "both": LossWeights()}
_VARIANTS = ("trivial", *_LOSS_WEIGHTS_BY_VARIANT)
_METRIC_TITLES = ("Frames registered, %", "Rotation, degrees", "Path, %", "Depth, %")
_PATH_ERROR_COLUMN = _METRIC_TITLES.index("Path, %")


def build_in_memory_shot(synthetic_shot):
    """A Shot that renders its images on demand."""

    def render_images(frames):
        return (synthetic_shot.render_image(frame.frame_index) for frame in frames)

    spec = synthetic_shot.spec
    frames = [Frame(index, index, Path(), spec.size) for index in range(spec.frame_count)]
    return Shot(Path(), frames, render_images, is_movie=True, is_clip=True)


def run_trial(arguments, variant, seed):
    """Returns the values of _METRIC_TITLES for one lap, which faces outward for an even `seed` and inward otherwise."""
    backend = select_backend(arguments.device, "fp32")
    runner = Mast3rRunner(arguments.weights, backend, _LOSS_WEIGHTS_BY_VARIANT.get(variant))
    move = "orbit" if seed % 2 else "walk"
    spec = ShotSpec(move, _FRAME_COUNT, compute_image_size(runner.image_size), path_scale=7.4, seed=50 + seed)
    synthetic_shot = SyntheticShot(spec)
    image_ids = np.arange(_FRAME_COUNT)
    true_depth = np.array([synthetic_shot.cast_rays(image_id).depth for image_id in image_ids])
    if variant == "trivial":
        # A static camera. Each pixel row has its mean depth.
        cameras = Cameras.create_at_origin(synthetic_shot.cameras.intrinsics)
        depth = np.broadcast_to(true_depth.mean(axis=(0, 2))[:, None], true_depth.shape)
    else:
        shot = build_in_memory_shot(synthetic_shot)
        estimate = Online3rEngine(runner).estimate_cameras(shot, image_ids, ignore_progress, LivePreview())
        image_ids = estimate.image_ids
        cameras = estimate.cameras
        depth = np.array([depth_map.depth for depth_map in estimate.depth_maps])
    camera_errors = compare_cameras(cameras, synthetic_shot.cameras[image_ids])
    depth_ratios = depth / true_depth[image_ids]
    depth_error_pct = 100 * np.abs(depth_ratios / np.median(depth_ratios, axis=(1, 2), keepdims=True) - 1).mean()
    return 100 * len(image_ids) / _FRAME_COUNT, camera_errors.rotation_deg, camera_errors.path_pct, depth_error_pct


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    print_header("Learning", *_METRIC_TITLES, "Paths better than off")
    baseline_path_errors = None
    for variant, metrics in run_trials(
        partial(run_trial, arguments), _VARIANTS, range(arguments.seeds), arguments.jobs
    ):
        path_errors = metrics[:, _PATH_ERROR_COLUMN]
        comparison = ""
        if baseline_path_errors is not None:
            comparison = f"{(path_errors < baseline_path_errors).sum()} of {len(path_errors)}"
        print_row(variant, *format_mean_and_std(metrics), comparison)
        if variant == "off":
            baseline_path_errors = path_errors


if __name__ == "__main__":
    main()
