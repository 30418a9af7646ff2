"""Online3R's visual prompt tuning: trains tokens that are prepended to each block of the frozen encoder."""

import logging
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .model import Mast3r
from .options import PromptTuningOptions
from .prediction import TrainingSample

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LossWeights:
    local: float = 0.5
    """Of the L1 distance between a keyframe's fused pointmap and its pointmap when paired with the next keyframe."""
    global_: float = 0.5
    """Of the L1 distance between a keyframe's pointmaps when paired with two different earlier keyframes."""


class Losses(NamedTuple):
    local: Tensor
    global_: Tensor


class PromptTuner:
    def __init__(self, model: Mast3r, loss_weights: LossWeights, options: PromptTuningOptions) -> None:
        device = model.enc_norm.weight.device
        self._model = model
        self._loss_weights = loss_weights
        self._options = options
        self._step_count = 0
        self.prompts = nn.Parameter(
            torch.zeros(model.config.encoder_layers, options.prompt_count, model.config.channels, device=device)
        )
        self._optimizer = torch.optim.AdamW([self.prompts], lr=options.learning_rate)
        is_fp16 = model.decoder_embed.weight.dtype == torch.float16
        self._scaler = torch.amp.GradScaler(device.type, init_scale=options.initial_fp16_loss_scale, enabled=is_fp16)

    def take_optimizer_step(self, sample: TrainingSample) -> bool:
        """One AdamW step, rolled back if it makes a loss non-finite. Returns whether the step was kept."""
        if not self._loss_weights.local and not sample.earlier_images:
            return False
        previous_prompts = self.prompts.detach().clone()
        previous_optimizer_state = deepcopy(self._optimizer.state_dict())
        self._accumulate_gradient(sample)
        warmup_factor = min((self._step_count + 1) / self._options.warmup_step_count, 1)
        self._optimizer.param_groups[0]["lr"] = self._options.learning_rate * warmup_factor
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        if torch.stack(self.compute_losses(sample)).isfinite().all():
            self._step_count += 1
            return True
        logger.info("Rolled back prompt-tuning step %d, because a loss is not finite.", self._step_count + 1)
        self.prompts.detach().copy_(previous_prompts)
        self._optimizer.load_state_dict(previous_optimizer_state)
        return False

    @torch.no_grad()
    def compute_losses(self, sample: TrainingSample) -> Losses:
        image_tokens = self._model.encode_images(_stack_images(sample), self.prompts).split(1)
        return Losses(self._compute_local_loss(image_tokens, sample), self._compute_global_loss(image_tokens))

    @torch.enable_grad()
    def _accumulate_gradient(self, sample: TrainingSample) -> None:
        """Three backward passes: an 8 GB GPU cannot hold the encoder's and the decoders' activations together."""
        images = _stack_images(sample)
        with torch.no_grad():
            tokens = self._model.encode_images(images, self.prompts)
        tokens.requires_grad_()
        if self._loss_weights.local:
            self._scaler.scale(self._loss_weights.local * self._compute_local_loss(tokens.split(1), sample)).backward()
        if self._loss_weights.global_ and sample.earlier_images:
            self._scaler.scale(self._loss_weights.global_ * self._compute_global_loss(tokens.split(1))).backward()
        self._model.encode_images(images, self.prompts).backward(tokens.grad)

    def _compute_local_loss(self, image_tokens: tuple[Tensor, ...], sample: TrainingSample) -> Tensor:
        newest_tokens, previous_tokens = image_tokens[:2]
        pointmap = self._model.predict_first_pointmap(previous_tokens, newest_tokens)[0]
        return (pointmap - sample.previous_pointmap).abs().sum()

    def _compute_global_loss(self, image_tokens: tuple[Tensor, ...]) -> Tensor:
        newest_tokens, _, *earlier_tokens = image_tokens
        if not earlier_tokens:
            return newest_tokens.new_zeros(())
        first_pointmap, second_pointmap = self._model.predict_first_pointmap(
            newest_tokens.expand(2, -1, -1, -1), torch.cat(earlier_tokens)
        )
        return (first_pointmap - second_pointmap).abs().sum()


def _stack_images(sample: TrainingSample) -> Tensor:
    return torch.stack([sample.newest_image, sample.previous_image, *(sample.earlier_images or ())])
