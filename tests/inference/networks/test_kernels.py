"""The Triton kernels and CUDA graphs against the equivalent eager torch code."""

import pytest
import torch
from torch import nn

from setsolve.inference.networks.cuda_graph import CudaGraphFunction
from setsolve.inference.networks.layers import fused
from setsolve.inference.networks.layers.rope import Rope

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a CUDA device")


def run_with_and_without_triton(monkeypatch, function):
    if fused.load_triton_kernels() is None:
        pytest.skip("requires Triton")
    with torch.no_grad():
        triton_output = function()
        monkeypatch.setattr(fused, "load_triton_kernels", lambda: None)
        return triton_output, function()


def create_random_layer_norm(channels):
    norm = nn.LayerNorm(channels, device="cuda")
    for parameter in norm.parameters():
        nn.init.normal_(parameter)
    return norm


@pytest.mark.parametrize("channels", [192, 768, 1024])
@pytest.mark.parametrize("use_layer_scale", [True, False])
def test_fused_layer_norm_equals_eager_torch(monkeypatch, channels, use_layer_scale):
    norm = create_random_layer_norm(channels)
    tokens, update = torch.randn(2, 3, 37, channels, device="cuda") + 1
    gamma = torch.randn(channels, device="cuda") if use_layer_scale else None
    actual, expected = run_with_and_without_triton(
        monkeypatch, lambda: fused.add_residual_and_normalize(tokens, update.half(), gamma, norm, torch.half)
    )
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("use_norm", [True, False])
@pytest.mark.parametrize("channels", [16, 64])
def test_fused_rope_equals_eager_torch(monkeypatch, use_norm, channels):
    keys = torch.randn(3, 37, 3, 5, channels, device="cuda")[:, :, 1]
    norm = create_random_layer_norm(channels) if use_norm else None
    rope = Rope.from_positions(torch.randint(40, (37, 2), device="cuda"), channels)
    actual, expected = run_with_and_without_triton(
        monkeypatch, lambda: fused.normalize_and_apply_rope(keys, norm, rope)
    )
    torch.testing.assert_close(actual, expected)


def test_cuda_graph_uses_new_inputs_and_does_not_overwrite_earlier_outputs():
    double_tensor = CudaGraphFunction(lambda tensor: 2 * tensor)
    inputs = [torch.rand(size, device="cuda") for size in (3, 3, 4)]
    torch.testing.assert_close([double_tensor(tensor) for tensor in inputs], [2 * tensor for tensor in inputs])
