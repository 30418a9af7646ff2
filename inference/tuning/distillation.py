"""Knowledge distillation: trains the gates and compressors so that the frozen VGGT reproduces its dense tokens."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from ..common.arrays import ByteArray
from ..common.progress import ProgressCallback, iterate_with_progress
from ..networks.retry import NonFiniteOutputError
from ..networks.vggt.config import PATCH_SIZE_PX, SPECIAL_TOKEN_COUNT
from ..networks.vggt.grid import TokenGrid
from ..networks.vggt.learned_routing import Compressors, LearnedRouting, SoftRouting
from ..networks.vggt.model import Vggt
from ..networks.vggt.routing import DenseRouting, Routing
from .options import TuningOptions


def train_compressors(
    model: Vggt,
    shots: Sequence[ByteArray],
    options: TuningOptions,
    report_progress: ProgressCallback,
    initial_compressors: Compressors | None = None,
) -> Compressors:
    """Each of `shots` is 8-bit RGB, (frames, height, width, 3). `initial_compressors` are trained in place."""
    device = model.aggregator.camera_token.device
    rng = np.random.default_rng(options.seed)
    torch.manual_seed(options.seed)
    compressors = (initial_compressors or Compressors(model.config)).to(device)
    optimizer = torch.optim.AdamW(compressors.parameters(), lr=options.learning_rate, weight_decay=0)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=options.step_count)
    is_float16 = model.aggregator.get_global_block(0).attn.qkv.weight.dtype == torch.float16
    scaler = torch.amp.GradScaler(device.type, enabled=is_float16)
    for step in iterate_with_progress(range(options.step_count), options.step_count, report_progress):
        clip = _sample_clip(shots[step % len(shots)], model.config.channels, rng, options)
        images = torch.from_numpy(clip).to(device)
        soft_phase_progress = (step + 1) / (options.soft_routing_step_ratio * options.step_count)
        routing_class = SoftRouting if soft_phase_progress <= 1 else LearnedRouting
        routing = routing_class(range(len(images)), compressors)
        loss = compute_distillation_loss(model, images, routing)
        if isinstance(routing, SoftRouting):
            loss = loss + options.sparsity_weight * routing.compute_sparsity_loss()
            loss = loss + soft_phase_progress * options.entropy_weight * routing.compute_entropy_loss()
        if not loss.isfinite():
            raise NonFiniteOutputError
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(compressors.parameters(), options.max_gradient_norm)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        scheduler.step()
    return compressors.requires_grad_(False)


def compute_distillation_loss(model: Vggt, images: Tensor, routing: Routing) -> Tensor:
    """The relative error of the depth head's input tokens plus that of the camera token, summed over frames."""
    grid = model.aggregator.build_token_grid(*images.shape[1:3])
    with torch.no_grad():
        tokens = model.aggregator.embed_images(images, True, grid)
        teacher_features = _compute_head_inputs(model, tokens, DenseRouting(routing.source_frames), grid)
    student_features = _compute_head_inputs(model, tokens, routing, grid)
    patch_errors = [
        _compute_rms_error(student[:, SPECIAL_TOKEN_COUNT:], teacher[:, SPECIAL_TOKEN_COUNT:])
        for student, teacher in zip(student_features, teacher_features, strict=True)
    ]
    mean_patch_error = torch.stack(patch_errors).mean(dim=0)
    camera_token_error = _compute_rms_error(student_features[-1][:, :1], teacher_features[-1][:, :1])
    return (mean_patch_error + camera_token_error).sum()


def _compute_head_inputs(model: Vggt, tokens: Tensor, routing: Routing, grid: TokenGrid) -> list[Tensor]:
    """For each layer that the heads read: the layer-normalised frame and global tokens, concatenated."""

    def run_layer(layer_index: int, input_tokens: Tensor) -> tuple[Tensor, Tensor]:
        frame_tokens = model.aggregator.frame_blocks[layer_index](input_tokens, grid.rope)
        global_block = model.aggregator.get_global_block(layer_index)
        context = global_block.compute_context(frame_tokens, routing.source_frames, layer_index, routing, grid)
        return frame_tokens, global_block(frame_tokens, grid.rope, context)

    head_inputs = []
    for layer_index in range(model.config.layers):
        # Gradient checkpointing: only each layer's input is stored for the backward pass.
        frame_tokens, tokens = checkpoint(run_layer, layer_index, tokens, use_reentrant=False, preserve_rng_state=False)
        if layer_index in model.config.head_layers:
            head_inputs.append(functional.layer_norm(torch.cat([frame_tokens, tokens], dim=2), (2 * tokens.shape[2],)))
    return head_inputs


def _compute_rms_error(student: Tensor, teacher: Tensor) -> Tensor:
    """(frames,). Both inputs are layer-normalised, so the error is relative."""
    return torch.linalg.vector_norm(student - teacher, dim=(1, 2)) / student[0].numel() ** 0.5


def _sample_clip(images: ByteArray, channel_count: int, rng: np.random.Generator, options: TuningOptions) -> ByteArray:
    """Random frames from a random interval of the shot, in forward or reverse order."""
    image_count, height, width, _ = images.shape
    elements_per_frame = height * width // PATCH_SIZE_PX**2 * channel_count
    max_frame_count = min(options.max_clip_frame_count, image_count)
    frame_count = int(np.clip(options.max_clip_element_count // elements_per_frame, 2, max_frame_count))
    interval_length = rng.integers(frame_count, image_count + 1)
    interval_start = rng.integers(image_count - interval_length + 1)
    indices = interval_start + np.sort(rng.choice(interval_length, frame_count, replace=False))
    direction = rng.choice([1, -1])
    return images[indices[::direction]]
