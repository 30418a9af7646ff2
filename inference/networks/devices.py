"""Selection of the torch device and precision, and the device's memory budget."""

import gc
import logging
import shutil
import sys
from dataclasses import dataclass
from typing import Literal

import torch

from ..common.errors import SetSolveError, UnusableDeviceError

logger = logging.getLogger(__name__)

Precision = Literal["auto", "fp32", "bf16", "fp16"]
_DTYPE_BY_PRECISION = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# Device memory left to Blender's viewport and to the driver.
_RESERVED_BYTES = 512 * 2**20
# torch enumerates and describes these alike. A ROCm build reports its GPUs as "cuda".
_DISCRETE_GPU_TYPES = ("cuda", "xpu")
_CUDA_MEMORY_ALLOCATION_ERROR_CODE = 2
# These allocators raise a plain RuntimeError, which only its text identifies.
_UNTYPED_ALLOCATION_FAILURES = ("DefaultCPUAllocator", "MPS backend out of memory", "CUBLAS_STATUS_ALLOC_FAILED")


@dataclass(frozen=True)
class Backend:
    device: torch.device
    dtype: torch.dtype

    def describe_device(self) -> str:
        precision = next(name for name, dtype in _DTYPE_BY_PRECISION.items() if dtype == self.dtype)
        if self.device.type in _DISCRETE_GPU_TYPES:
            properties = torch.get_device_module(self.device).get_device_properties(self.device)
            return f"{properties.name} ({properties.total_memory / 2**30:.0f} GB, {precision})"
        return f"{'Apple GPU' if self.device.type == 'mps' else 'CPU'} ({precision})"

    def configure_device(self) -> None:
        """Sets the process's current CUDA device, allocator limit and TF32 mode."""
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
            # Without a limit the Windows driver pages to system memory, which is ten times slower than a retry.
            total_bytes = torch.cuda.mem_get_info(self.device)[1]
            limit_bytes = self.get_free_memory_bytes() + torch.cuda.memory_allocated(self.device)
            torch.cuda.set_per_process_memory_fraction(max(limit_bytes / total_bytes, 0.0), self.device)
            logger.debug("Limited the allocator of %s to %d of %d bytes.", self.device, limit_bytes, total_bytes)
            torch.backends.cudnn.allow_tf32 = self.dtype != torch.float32

    def get_free_memory_bytes(self) -> int:
        """Device memory that this process may still allocate. Host memory is treated as unlimited."""
        if self.device.type == "cuda":
            cached_bytes = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
            return torch.cuda.mem_get_info(self.device)[0] + cached_bytes - _RESERVED_BYTES
        if self.device.type == "xpu":
            # Not every Intel GPU reports its free memory.
            total_bytes = torch.xpu.get_device_properties(self.device).total_memory
            return int(total_bytes) - torch.xpu.memory_allocated(self.device) - _RESERVED_BYTES
        if self.device.type == "mps":
            return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory() - _RESERVED_BYTES
        return sys.maxsize

    def release_cached_memory(self) -> None:
        gc.collect()
        if self.device.type != "cpu":
            torch.get_device_module(self.device).empty_cache()


def select_backend(device: str = "auto", precision: Precision = "auto") -> Backend:
    available_devices = _list_available_devices()
    device_name = {"auto": available_devices[0], "cuda": "cuda:0", "xpu": "xpu:0"}.get(device, device)
    if device_name not in available_devices:
        message = (
            f"The device {device} is not available in this torch build. Choose one of: {', '.join(available_devices)}."
        )
        raise SetSolveError(f"{message} {describe_unused_gpu()}".strip())
    selected_device = torch.device(device_name)
    _check_device_runs_kernels(selected_device)
    dtype = _select_fastest_dtype(selected_device) if precision == "auto" else _DTYPE_BY_PRECISION[precision]
    logger.info(
        "Selected device %s and dtype %s (requested: device %s, precision %s; available: %s).",
        selected_device,
        dtype,
        device,
        precision,
        available_devices,
    )
    return Backend(selected_device, dtype)


def describe_unused_gpu() -> str:
    """Why torch does not use the installed NVIDIA GPU. Empty if it does, or if there is none."""
    if torch.cuda.is_available() or not shutil.which("nvidia-smi"):
        return ""
    if torch.version.cuda is None:
        return "An NVIDIA driver is installed, but this torch build is CPU-only. Install the libraries again, online."
    return (
        f"This torch build requires CUDA {torch.version.cuda}, which the NVIDIA driver does not support. "
        "Update the driver."
    )


def has_cpu_feature(feature: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(feature))


def is_out_of_memory(error: RuntimeError) -> bool:
    if isinstance(error, torch.AcceleratorError):
        return getattr(error, "error_code", None) == _CUDA_MEMORY_ALLOCATION_ERROR_CODE
    return isinstance(error, torch.OutOfMemoryError) or any(name in str(error) for name in _UNTYPED_ALLOCATION_FAILURES)


def _list_available_devices() -> list[str]:
    """In order of preference."""
    devices = [
        f"{device_type}:{index}"
        for device_type in _DISCRETE_GPU_TYPES
        if (module := torch.get_device_module(device_type)).is_available()
        for index in range(module.device_count())
    ]
    if torch.backends.mps.is_available():
        devices.append("mps")
    return [*devices, "cpu"]


def _check_device_runs_kernels(device: torch.device) -> None:
    """torch lists a GPU whose compute capability it does not support, and fails only at the first kernel launch."""
    try:
        (torch.ones(1, device=device) + 1).item()
    except RuntimeError as error:
        raise UnusableDeviceError(
            f"torch {torch.__version__} cannot run on device {device}: {str(error).splitlines()[0]}. "
            "Update the driver and install the libraries again, or set the device to cpu."
        ) from error


def _select_fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16
    if device.type == "xpu":
        return torch.bfloat16
    if device.type == "mps":
        return torch.float16
    return torch.bfloat16 if has_cpu_feature("avx512_bf16") or has_cpu_feature("amx_bf16") else torch.float32
