"""The `tune` job: reads the footage, trains and evaluates an adapter, and writes it."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..common.arrays import ByteArray, sample_evenly
from ..common.errors import SetSolveError
from ..common.progress import ProgressTracker, Stage, iterate_with_progress
from ..engines.turbovggt.engine import load_network_inputs
from ..engines.turbovggt.preprocessing import compute_letterboxes
from ..media.shot import Shot
from ..networks.checkpoint import Checkpoint
from ..networks.devices import Backend
from ..networks.retry import run_with_fp32_fallback
from ..networks.vggt.adapter import check_adapter_destination, write_adapter
from ..networks.vggt.learned_routing import Compressors
from ..networks.vggt.model import build_meta_vggt, load_vggt
from ..networks.vggt.options import RoutingOptions
from .adapter_evaluation import AdapterEvaluation, evaluate_adapter
from .distillation import train_compressors
from .options import TuningOptions

logger = logging.getLogger(__name__)

_READING_STAGE = Stage("footage", "Reading footage")
_TRAINING_STAGE = Stage("train", "Tuning")
_EVALUATION_STAGE = Stage("trial", "Testing the adapter")
# Half of the frames are held out, and with no more frames than anchors the training-free schedule is dense attention.
MIN_FRAME_COUNT = 2 * (RoutingOptions.anchor_frame_count + 1)


def tune_adapter(
    shots: Sequence[Shot],
    weights_path: Path,
    output_path: Path,
    backend: Backend,
    options: TuningOptions,
    progress: ProgressTracker,
) -> str:
    """Trains on the even frames of each shot's sample and evaluates on the odd ones. Returns the evaluation report."""
    base_checkpoint = Checkpoint.from_file(weights_path)
    image_size = build_meta_vggt(base_checkpoint).config.image_size
    check_adapter_destination(output_path)
    _validate_shots(shots, options)
    progress.plan_stages({_READING_STAGE: 1, _TRAINING_STAGE: options.step_count / 5, _EVALUATION_STAGE: 5})
    with progress.run_stage(_READING_STAGE) as report_progress:
        shot_images = [
            _load_shot_images(shot, image_size, options)
            for shot in iterate_with_progress(shots, len(shots), report_progress)
        ]
    training_shots = [images[::2] for images in shot_images]
    evaluation_shots = _select_evaluation_shots([images[1::2] for images in shot_images], options)
    logger.info("Tuning on %d shots and evaluating on %d, with %s", len(training_shots), len(evaluation_shots), options)

    def train_and_evaluate(backend: Backend) -> tuple[Compressors, AdapterEvaluation]:
        model = load_vggt(weights_path, backend)
        with progress.run_stage(_TRAINING_STAGE) as report_progress:
            compressors = train_compressors(model, training_shots, options, report_progress)
        backend.release_cached_memory()
        with progress.run_stage(_EVALUATION_STAGE) as report_progress:
            return compressors, evaluate_adapter(
                model, compressors, evaluation_shots, backend, options, report_progress
            )

    compressors, evaluation = run_with_fp32_fallback(train_and_evaluate, backend, weights_path)
    frame_counts = evaluation.compute_recommended_frame_counts()
    logger.info("Adapter evaluation: %s; recommended for frame counts in %s", evaluation, frame_counts)
    report = evaluation.format_report()
    write_adapter(output_path, compressors, base_checkpoint, frame_counts, report)
    return report


def _validate_shots(shots: Sequence[Shot], options: TuningOptions) -> None:
    if len(shots) > options.max_shot_count:
        raise SetSolveError(f"{len(shots)} shots are over the limit of {options.max_shot_count}. Choose fewer shots.")
    for shot in shots:
        if len(shot) < MIN_FRAME_COUNT:
            raise SetSolveError(
                f"{shot.source_path.name} has {len(shot)} frames, but tuning needs {MIN_FRAME_COUNT} per shot. "
                "Choose longer footage."
            )


def _load_shot_images(shot: Shot, image_size: int, options: TuningOptions) -> ByteArray:
    image_ids = sample_evenly(np.arange(len(shot)), options.max_shot_frame_count)
    letterboxes = compute_letterboxes(shot.frame_sizes[image_ids], shot.pixel_aspect, image_size)
    return load_network_inputs(shot, image_ids, letterboxes)


def _select_evaluation_shots(held_out_shots: Sequence[ByteArray], options: TuningOptions) -> list[ByteArray]:
    """An evenly spaced subset of the shots, each subsampled to the length of the shortest."""
    shot_indices = sample_evenly(np.arange(len(held_out_shots)), options.max_evaluation_shot_count)
    selected_shots = [held_out_shots[index] for index in shot_indices]
    frame_count = min(len(images) for images in selected_shots)
    return [images[sample_evenly(np.arange(len(images)), frame_count)] for images in selected_shots]
