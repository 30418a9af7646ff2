"""TurboVGGT's ablation at a small scale: each routing of the keys, with the small VGGT on held-out rooms.

    python benchmarks/ablate_attention.py WEIGHTS [--device D] [--seeds 3] [--steps N] [--jobs N]

Each seed has its own disjoint tuning and test rooms. Errors are relative to the ground truth, and to dense attention.
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

import checkout  # noqa: F401
from markdown_table import print_header, print_row
from setsolve.inference.common.progress import ignore_progress
from setsolve.inference.networks.devices import select_backend
from setsolve.inference.networks.vggt.anchors import create_training_free_routing
from setsolve.inference.networks.vggt.learned_routing import BRANCH_STRIDES, Compressors, LearnedRouting
from setsolve.inference.networks.vggt.model import load_vggt
from setsolve.inference.networks.vggt.prediction import VggtPrediction
from setsolve.inference.networks.vggt.routing import DenseRouting, KeyCountingRouting
from setsolve.inference.networks.vggt.runner import predict_within_memory
from setsolve.inference.tuning.adapter_evaluation import compute_prediction_errors
from setsolve.inference.tuning.distillation import train_compressors
from setsolve.inference.tuning.options import TuningOptions
from small.rooms import DEPTH_RANGE_M, FIRST_HELD_OUT_SEED, RoomShot, compute_image_size
from small.trials import format_mean_and_std, run_trials

_FRAME_COUNT = 64
_TUNING_ROOM_COUNT = 6
_TEST_ROOM_COUNT = 8
_FIXED_BRANCH_INDEX = BRANCH_STRIDES.index(3)  # One key per 9 patches.
_SATURATING_GATE_LOGIT = 30
_IDENTITY_POSE_ENCODING = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)  # Translation and quaternion.

_TRIVIAL = "trivial"
_DENSE = "dense"
_TRAINING_FREE = "training-free schedule"
_GRID_SELECTION = "grid selection, 1/9"
_FIXED_BRANCH = "one fixed branch, 1/9"
_SPARSITY_WEIGHT_BY_VARIANT = {
    f"learned routing, sparsity {weight}": weight for weight in (0.001, TuningOptions.sparsity_weight, 0.1)
}
_VARIANTS = (_TRIVIAL, _DENSE, _TRAINING_FREE, _GRID_SELECTION, _FIXED_BRANCH, *_SPARSITY_WEIGHT_BY_VARIANT)
_ERROR_TITLES = ("Rotation, degrees", "Position, %", "Depth, %")
_METRIC_TITLES = (*_ERROR_TITLES, *(f"{title} from dense" for title in _ERROR_TITLES), "Keys, %", "Time over dense")


def render_room(model, room_seed):
    """Returns the images, and the ground truth as a VggtPrediction."""
    shot = RoomShot(room_seed, _FRAME_COUNT, compute_image_size(model.config.image_size))
    world_from_camera = shot.cameras.to_matrices()
    camera_from_reference = np.linalg.inv(world_from_camera) @ world_from_camera[0]
    quaternions = Rotation.from_matrix(camera_from_reference[:, :3, :3]).as_quat()
    pose_encoding = np.column_stack([camera_from_reference[:, :3, 3], quaternions])
    depth = np.array([shot.cast_rays(index).depth for index in range(_FRAME_COUNT)]).clip(*DEPTH_RANGE_M)
    images = np.array([shot.render_image(index) for index in range(_FRAME_COUNT)])
    return images, VggtPrediction(pose_encoding, depth, confidence=depth)


def build_trivial_prediction(model, tuning_room_seeds):
    """A static camera. Each pixel row has its mean depth over the tuning rooms."""
    row_depths = np.mean([render_room(model, seed)[1].depth for seed in tuning_room_seeds], axis=(0, 1, 3))
    depth = np.broadcast_to(row_depths[:, None], (_FRAME_COUNT, len(row_depths), model.config.image_size))
    return VggtPrediction(np.tile(_IDENTITY_POSE_ENCODING, (_FRAME_COUNT, 1)), depth, confidence=depth)


def build_routing_getter(variant, model, tuning_room_seeds, options):
    """Returns a function from a shot's images to its routing."""
    if variant == _DENSE:
        return lambda images: DenseRouting(range(_FRAME_COUNT))
    if variant == _TRAINING_FREE:
        return partial(create_training_free_routing, model)
    compressors = Compressors(model.config).to(model.aggregator.camera_token.device)
    if variant in (_GRID_SELECTION, _FIXED_BRANCH):
        for compressor in compressors:
            compressor.gate.requires_grad_(False).fc2.bias[_FIXED_BRANCH_INDEX] = _SATURATING_GATE_LOGIT
    else:
        options = replace(options, sparsity_weight=_SPARSITY_WEIGHT_BY_VARIANT[variant])
    if variant != _GRID_SELECTION:  # Untrained compressors subsample a regular grid.
        shots = [render_room(model, seed)[0] for seed in tuning_room_seeds]
        train_compressors(model, shots, options, ignore_progress, initial_compressors=compressors)
    return lambda images: LearnedRouting(range(_FRAME_COUNT), compressors)


def measure_prediction(model, images, routing, backend):
    """Returns the prediction, and its wall time in seconds."""
    start_time = time.perf_counter()
    prediction = predict_within_memory(model, images, routing, backend)
    return prediction, time.perf_counter() - start_time


def run_trial(arguments, variant, seed):
    """Returns the values of _METRIC_TITLES: the median time ratio over the test rooms, and the mean of the others."""
    backend = select_backend(arguments.device, "fp32")
    model = load_vggt(arguments.weights, backend)
    room_seeds = [FIRST_HELD_OUT_SEED + 100 * seed + index for index in range(_TUNING_ROOM_COUNT + _TEST_ROOM_COUNT)]
    tuning_room_seeds = room_seeds[:_TUNING_ROOM_COUNT]
    test_rooms = (render_room(model, room_seed) for room_seed in room_seeds[_TUNING_ROOM_COUNT:])
    if variant == _TRIVIAL:
        prediction = build_trivial_prediction(model, tuning_room_seeds)
        mean_errors = np.mean([compute_prediction_errors(prediction, truth) for _, truth in test_rooms], axis=0)
        return [*mean_errors, *[np.nan] * (len(_METRIC_TITLES) - len(mean_errors))]
    torch.manual_seed(seed)
    get_routing = build_routing_getter(
        variant, model, tuning_room_seeds, TuningOptions(step_count=arguments.steps, seed=seed)
    )
    metrics = []
    time_ratios = []
    for images, truth in test_rooms:
        counting_routing = KeyCountingRouting(get_routing(images))
        dense_prediction, dense_duration_s = measure_prediction(
            model, images, DenseRouting(range(_FRAME_COUNT)), backend
        )
        prediction, duration_s = measure_prediction(model, images, counting_routing, backend)
        errors_from_truth = compute_prediction_errors(prediction, truth)
        errors_from_dense = compute_prediction_errors(prediction, dense_prediction)
        key_pct = 100 * counting_routing.compute_key_ratio(_FRAME_COUNT, model.config.layers)
        metrics.append([*errors_from_truth, *errors_from_dense, key_pct])
        time_ratios.append(duration_s / dense_duration_s)
    return [*np.mean(metrics, axis=0), np.median(time_ratios)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=TuningOptions.step_count)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    print_header("Keys from", *_METRIC_TITLES)
    for variant, metrics in run_trials(
        partial(run_trial, arguments), _VARIANTS, range(arguments.seeds), arguments.jobs
    ):
        print_row(variant, *format_mean_and_std(metrics))


if __name__ == "__main__":
    main()
