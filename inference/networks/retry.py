"""Handling of half-precision overflow and out-of-memory errors in a network run."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import torch

from ..common.errors import SetSolveError
from .devices import Backend, is_out_of_memory

logger = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")


class NonFiniteOutputError(ArithmeticError):
    """A network's output contains NaN or infinity."""


def run_with_fp32_fallback(load_and_run: Callable[[Backend], ResultT], backend: Backend, weights_path: Path) -> ResultT:
    """Calls `load_and_run`, and calls it again in fp32 if it raises NonFiniteOutputError in half precision."""
    dtypes = [torch.float32] if backend.dtype == torch.float32 else [backend.dtype, torch.float32]
    for dtype in dtypes:
        backend = replace(backend, dtype=dtype)
        try:
            backend.configure_device()
            return load_and_run(backend)
        except NonFiniteOutputError:
            action = "aborting" if dtype == torch.float32 else "retrying in fp32"
            logger.info("The network's output is not finite in %s on %s: %s.", dtype, backend.device, action)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise SetSolveError(
                f"The network ran out of memory on {backend.describe_device()}. Close other programs that use the "
                "device, or use the tracks engine."
            ) from error
        finally:
            backend.release_cached_memory()
    raise SetSolveError(
        f"The network's output is not finite (NaN or infinity), even in fp32. {weights_path.name} is probably "
        "corrupt: download it again, or use the tracks engine."
    )
