"""The attention fallbacks against torch's fused kernel."""

import torch
from torch._subclasses import FakeTensorMode

from setsolve.inference.networks.layers import attention


def test_tiled_attention_equals_the_fused_kernel(monkeypatch):
    monkeypatch.setattr(attention, "_CPU_TILE_SCORE_COUNT", 700)
    queries, keys, values = torch.randn(3, 2, 50, 4, 16, generator=torch.Generator().manual_seed(0)).transpose(2, 3)
    context = attention.KeyValues(keys, values)
    torch.testing.assert_close(
        attention._compute_tiled_attention(queries, context), attention.compute_attention(queries, context)
    )


def test_sliced_attention_and_its_gradients_equal_the_fused_kernel(monkeypatch):
    monkeypatch.setattr(attention, "_MAX_SLICE_SCORE_COUNT", 3000)
    inputs = torch.randn(3, 2, 4, 50, 16, generator=torch.Generator().manual_seed(0), requires_grad=True)

    def compute_output_and_gradient(compute):
        output = compute(inputs[0], attention.KeyValues(inputs[1], inputs[2]))
        return output, torch.autograd.grad(output.square().sum(), inputs)

    torch.testing.assert_close(
        compute_output_and_gradient(attention._compute_sliced_attention),
        compute_output_and_gradient(attention.compute_attention),
    )


def test_gpu_without_a_fused_kernel_uses_sliced_attention(monkeypatch):
    for kernel_name in ("flash", "efficient", "cudnn"):
        monkeypatch.setattr(torch.backends.cuda, f"can_use_{kernel_name}_attention", lambda parameters: False)
    monkeypatch.setattr(attention, "_compute_sliced_attention", lambda queries, context: "sliced")
    with FakeTensorMode():
        queries = torch.empty(1, 2, 50, 16, device="cuda")
        assert attention.compute_attention(queries, attention.KeyValues(queries, queries)) == "sliced"
