"""Device selection with simulated GPUs, and the recognition of allocation failures."""

from types import SimpleNamespace

import pytest
import torch

from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.engines.selection import EngineRequest, select_engine
from setsolve.inference.networks import devices
from setsolve.inference.networks.vggt.config import VggtConfig
from setsolve.inference.networks.vggt.memory_planning import create_memory_plan
from setsolve.inference.networks.vggt.routing import DenseRouting


def test_unsupported_gpu_is_reported_and_auto_falls_back_to_the_tracks_engine(small_vggt_weights, monkeypatch):
    def raise_missing_kernel_error(*args, **kwargs):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nFor debugging...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", raise_missing_kernel_error)
    expected_message = r"cannot run on device cuda:0: CUDA error: no kernel image .* device\. Update"
    with pytest.raises(SetSolveError, match=expected_message):
        select_engine(EngineRequest("turbovggt", small_vggt_weights))
    selection = select_engine(EngineRequest("auto", small_vggt_weights))
    assert selection.network is None and "cannot run on device cuda:0" in selection.reason


def test_intel_gpu_is_selected_and_its_memory_limits_the_plan(monkeypatch):
    properties = SimpleNamespace(name="Intel Arc", total_memory=8 * 2**30)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.xpu, "is_available", lambda: True)
    monkeypatch.setattr(torch.xpu, "device_count", lambda: 1)
    monkeypatch.setattr(torch.xpu, "get_device_properties", lambda device: properties)
    monkeypatch.setattr(torch.xpu, "memory_allocated", lambda device: 5 * 2**30)
    monkeypatch.setattr(devices, "_check_device_runs_kernels", lambda device: None)
    backend = devices.select_backend()
    assert backend == devices.select_backend("xpu") == devices.Backend(torch.device("xpu:0"), torch.bfloat16)
    assert backend.describe_device() == "Intel Arc (8 GB, bf16)"
    assert create_memory_plan(VggtConfig(), (300, 294, 518), DenseRouting(range(300)), backend).offload_tokens


def test_only_allocation_failures_count_as_out_of_memory():
    with pytest.raises(RuntimeError) as cpu_failure:
        torch.empty(2**60, dtype=torch.uint8)
    assert devices.is_out_of_memory(cpu_failure.value)
    assert devices.is_out_of_memory(torch.OutOfMemoryError("any text"))
    assert not devices.is_out_of_memory(RuntimeError("Cannot open 'out of memory.safetensors'"))
    for error_code, is_expected in ((2, True), (700, False)):
        error = torch.AcceleratorError("CUDA error")
        error.error_code = error_code
        assert devices.is_out_of_memory(error) == is_expected
