"""Resolves --auto-mask against the installed weights, libraries and devices. torch is imported only to query a GPU."""

import logging
import platform
import shutil
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

from ..common.data_directory import get_data_directory
from ..common.errors import SetSolveError, UnusableDeviceError
from ..common.stage_cache import StageCache
from ..networks.weights.catalog import CATALOG, MASK_WEIGHTS_KEY
from .segmenter import Segmenter

if TYPE_CHECKING:
    from ..networks.devices import Precision

logger = logging.getLogger(__name__)

AutoMaskMode = Literal["auto", "on", "off"]
_REQUIRED_MODULES = ("torch", "transformers")
_GPU_DRIVER_TOOLS = ("nvidia-smi", "rocm-smi", "xpu-smi")


def select_segmenter(
    mode: AutoMaskMode, device: str = "auto", precision: "Precision" = "auto", cache: StageCache = StageCache()
) -> Segmenter | None:
    """None for `off`, and for `auto` without the weights or the libraries, where `on` raises SetSolveError."""
    if mode == "off":
        return None
    if missing_requirement := _describe_missing_requirement():
        if mode == "on":
            raise SetSolveError(missing_requirement)
        logger.info("No automatic masks. %s", missing_requirement)
        return None
    try:
        device = _resolve_device(device, precision)
    except UnusableDeviceError as error:
        if mode == "on":
            raise
        logger.info("The automatic masks fall back to the CPU. %s", error)
        device = "cpu"
    is_always_used = mode == "on" or device != "cpu"
    logger.info("Automatic masks (%s) run on %s: %s", mode, device, "always" if is_always_used else "on demand")
    return Segmenter(get_data_directory(), is_always_used, device, precision, cache)


def _describe_missing_requirement() -> str:
    if not CATALOG[MASK_WEIGHTS_KEY].is_installed(get_data_directory()):
        return (
            "--auto-mask on needs the masks' weights. Download them in the add-on's preferences, "
            "or with `setsolve download masks --accept-licence`."
        )
    if missing_modules := [name for name in _REQUIRED_MODULES if not find_spec(name)]:
        return (
            f"--auto-mask on needs {' and '.join(missing_modules)}. Install the libraries with Include Networks in "
            "the add-on's preferences, or install SetSolve's `networks` extra."
        )
    return ""


def _resolve_device(device: str, precision: "Precision") -> str:
    has_gpu_driver = platform.system() == "Darwin" or any(map(shutil.which, _GPU_DRIVER_TOOLS))
    if device == "cpu" or (device == "auto" and not has_gpu_driver):
        return "cpu"
    from ..networks.devices import select_backend

    return str(select_backend(device, precision).device)
