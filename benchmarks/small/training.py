"""Trains a network for a given duration, with Muon on the transformer blocks' matrices and AdamW on the rest.

A training module has the network as `model`. Its `forward(dataset, batch_frame_count, clip_setting)` returns the loss
and a tensor of metrics. Successive steps cycle through its `clip_settings`.
"""

import itertools
import time
from collections import defaultdict
from functools import partial

import torch

from support.checkpoints import write_checkpoint

_MUON_LEARNING_RATE = 0.012
_MUON_MOMENTUM = 0.9
_MUON_WEIGHT_DECAY = 0.03
_ADAM_LEARNING_RATE = 1.5e-3
_MAX_GRADIENT_NORM = 2.0
_NEWTON_SCHULZ_ITERATION_COUNT = 5
# The learning rate's linear warm-up and decay, as fractions of the training duration.
_WARMUP_FRACTION = 0.02
_DECAY_FRACTION = 0.6
_REPORT_COUNT = 20


class MuonAdamOptimizer:
    """The learning rates are tensors on the device, so that a captured CUDA graph sees their updates."""

    def __init__(self, module, device):
        self._parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self._muon_parameters_by_shape = defaultdict(list)
        adam_parameters = []
        for name, parameter in module.named_parameters():
            if not parameter.requires_grad:
                continue
            if parameter.ndim == 2 and ("blocks" in name or "trunk" in name):
                self._muon_parameters_by_shape[parameter.shape].append(parameter)
            else:
                adam_parameters.append(parameter)
        self._momenta = [
            torch.zeros(len(group), *shape, device=device) for shape, group in self._muon_parameters_by_shape.items()
        ]
        self._learning_rate_scale = torch.zeros((), device=device)
        self._adam_learning_rate = torch.zeros((), device=device)
        is_cuda = device.type == "cuda"
        self._adam = torch.optim.AdamW(
            adam_parameters, self._adam_learning_rate, betas=(0.9, 0.95), fused=is_cuda, capturable=is_cuda
        )

    def set_learning_rate_scale(self, scale):
        self._learning_rate_scale.fill_(scale)
        self._adam_learning_rate.fill_(scale * _ADAM_LEARNING_RATE)

    @torch.no_grad()
    def update_parameters(self):
        """Also clears the gradients."""
        torch.nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM)
        self._adam.step()
        for (shape, group), momentum in zip(self._muon_parameters_by_shape.items(), self._momenta, strict=True):
            gradient = torch.stack([parameter.grad for parameter in group])
            momentum.lerp_(gradient, 1 - _MUON_MOMENTUM)
            direction = _orthogonalize_matrices(gradient.lerp(momentum, _MUON_MOMENTUM))  # Nesterov momentum.
            update = direction * max(shape[0] / shape[1], 1) ** 0.5 + _MUON_WEIGHT_DECAY * torch.stack(group)
            torch._foreach_add_(group, (update * self._learning_rate_scale).unbind(), alpha=-_MUON_LEARNING_RATE)
        for parameter in self._parameters:
            parameter.grad = None


def _orthogonalize_matrices(matrices):
    """Muon's quintic Newton-Schulz iteration on (batch, rows, columns)."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize_matrices(matrices.mT).mT
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)).bfloat16()
    for _ in range(_NEWTON_SCHULZ_ITERATION_COUNT):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()


def train_network(module, dataset, duration_s, checkpoint_path):
    device = dataset.images.device
    optimizer = MuonAdamOptimizer(module, device)
    batch_frame_count = 96 if device.type == "cuda" else 16

    def run_step(clip_setting):
        loss, metrics = module(dataset, batch_frame_count, clip_setting)
        loss.backward()
        optimizer.update_parameters()
        return metrics.detach()

    step_by_clip_setting = {
        setting: _capture_cuda_graph(partial(run_step, setting), device) for setting in set(module.clip_settings)
    }
    start_time = time.perf_counter()
    recent_metrics = []
    report_count = 0
    for step_index, clip_setting in enumerate(itertools.cycle(module.clip_settings)):
        progress = (time.perf_counter() - start_time) / duration_s
        if progress >= 1:
            break
        optimizer.set_learning_rate_scale(min(progress / _WARMUP_FRACTION, 1, (1 - progress) / _DECAY_FRACTION))
        recent_metrics.append(step_by_clip_setting[clip_setting]().tolist())
        if progress * _REPORT_COUNT > report_count + 1:
            mean_metrics = torch.tensor(recent_metrics).mean(dim=0).numpy().round(4)
            print(f"{checkpoint_path.stem} step {step_index}: {mean_metrics}", flush=True)
            recent_metrics.clear()
            report_count += 1
    tensors = {name: tensor.half().cpu().contiguous().numpy() for name, tensor in module.model.state_dict().items()}
    write_checkpoint(checkpoint_path, tensors, module.model.config)


def _capture_cuda_graph(run_step, device):
    """Returns a function that replays `run_step`, or `run_step` itself if `device` is not a CUDA device."""
    if device.type != "cuda":
        return run_step
    with torch.cuda.stream(warmup_stream := torch.cuda.Stream()):
        warmup_stream.wait_stream(torch.cuda.default_stream())
        for _ in range(2):
            run_step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = run_step()

    def replay_graph():
        graph.replay()
        return output

    return replay_graph
