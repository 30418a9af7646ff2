"""Loads MASt3R and exposes it to the SLAM system as a PairNetwork."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from ..checkpoint import Checkpoint
from ..cuda_graph import CudaGraphFunction
from ..devices import Backend
from ..retry import run_with_fp32_fallback
from .model import Mast3r, build_meta_mast3r, load_mast3r
from .options import PromptTuningOptions
from .prediction import ImageEncoding, PairNetwork, PairPrediction, TrainingSample
from .prompts import LossWeights, PromptTuner

logger = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")


class LoadedMast3r:
    """If `loss_weights` is None there are no prompts at all, since zero prompts would still receive attention."""

    def __init__(
        self, model: Mast3r, loss_weights: LossWeights | None, options: PromptTuningOptions = PromptTuningOptions()
    ) -> None:
        self.device = model.enc_norm.weight.device
        self._tuner = PromptTuner(model, loss_weights, options) if loss_weights else None
        prompts = self._tuner.prompts if self._tuner else None

        def encode_image(image: Tensor) -> ImageEncoding:
            tokens = model.encode_images(image[None], prompts)[0]
            return ImageEncoding(tokens, global_descriptor=torch.mean(tokens, dim=(0, 1)))

        def predict_pair(first_tokens: Tensor, second_tokens: Tensor) -> PairPrediction:
            return PairPrediction(*(output[:, 0] for output in model(first_tokens[None], second_tokens[None])))

        self._encode_image = CudaGraphFunction(encode_image)
        self._predict_pair = CudaGraphFunction(predict_pair)

    def encode_image(self, image: Tensor) -> ImageEncoding:
        return self._encode_image(image)

    def predict_pair(self, first: ImageEncoding, second: ImageEncoding) -> PairPrediction:
        return self._predict_pair(first.tokens, second.tokens)

    def update_prompts(self, sample: TrainingSample) -> bool:
        return self._tuner is not None and self._tuner.take_optimizer_step(sample)


class Mast3rRunner:
    """Validates the checkpoint's header on construction, and loads the weights only to run a task."""

    def __init__(
        self,
        weights_path: Path,
        backend: Backend,
        loss_weights: LossWeights | None,
        options: PromptTuningOptions = PromptTuningOptions(),
    ) -> None:
        self._weights_path = weights_path
        self._backend = backend
        self._loss_weights = loss_weights
        self._options = options
        self.image_size = build_meta_mast3r(Checkpoint.from_file(weights_path)).config.image_size

    def run(self, task: Callable[[PairNetwork], ResultT]) -> ResultT:
        logger.info("Running MASt3R with prompt tuning: %s.", self._loss_weights or "disabled")

        def load_and_run(backend: Backend) -> ResultT:
            return task(LoadedMast3r(load_mast3r(self._weights_path, backend), self._loss_weights, self._options))

        return run_with_fp32_fallback(load_and_run, self._backend, self._weights_path)
