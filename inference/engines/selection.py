"""Selects the engine from the user's request, the installed weights and the available device.

Modules that import torch are imported only when a network will run: torch takes seconds to load, and is optional.
"""

import logging
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ..common.data_directory import get_adapter_directory, get_data_directory
from ..common.errors import SetSolveError, UnusableDeviceError
from ..common.stage_cache import get_file_fingerprints
from ..networks.vggt.options import RoutingOptions
from ..networks.weights.catalog import NetworkEngineName, find_installed_weights

if TYPE_CHECKING:
    from ..networks.devices import Backend, Precision
    from ..networks.vggt.routing import AttentionMode
    from .network_engine import NetworkEngine

logger = logging.getLogger(__name__)

EngineName = Literal["auto", "turbovggt", "online3r", "tracks"]
_ENGINE_AND_NETWORK_TITLES = {"turbovggt": ("TurboVGGT", "VGGT"), "online3r": ("Online3R", "MASt3R")}
_MAST3R_ONLY_TENSOR_NAME = "decoder_embed.weight"


@dataclass(frozen=True)
class EngineRequest:
    """The values of the command-line options of the same names, and the attention schedule's options."""

    engine: EngineName = "auto"
    weights: Path | None = None
    device: str = "auto"
    precision: "Precision" = "auto"
    attention: "AttentionMode" = "auto"
    adapter: Path | None = None
    learning: bool = False
    routing_options: RoutingOptions = RoutingOptions()


@dataclass(frozen=True)
class EngineSelection:
    network: "NetworkEngine | None"
    """None for the tracks engine."""
    reason: str
    cache_key: object = None
    """Every input of the network's estimate other than the footage. None disables caching."""


def select_engine(request: EngineRequest, requires_network: bool = False) -> EngineSelection:
    """Validates the weights and the device, so that an invalid request fails before any footage is processed."""
    selection = _resolve_request(request, requires_network)
    logger.info("Engine selection for %s, requires_network=%s: %s", request, requires_network, selection.reason)
    return selection


def _resolve_request(request: EngineRequest, requires_network: bool) -> EngineSelection:
    if request.engine == "tracks":
        return EngineSelection(None, "The tracks engine was chosen.")
    allows_fallback = request.engine == "auto" and not requires_network
    # Online3R is never the default: the licence of its weights is non-commercial.
    engine_name: NetworkEngineName = "online3r" if request.engine == "online3r" else "turbovggt"
    if allows_fallback and not (request.weights or find_installed_weights(get_data_directory(), engine_name)):
        return EngineSelection(None, "No VGGT weights are installed, so the tracks engine runs.")
    if allows_fallback and not find_spec("torch"):
        return EngineSelection(None, "torch is not installed, so the tracks engine runs.")
    weights_path, weights_title = find_weights(engine_name, request.weights)
    from ..networks.checkpoint import Checkpoint
    from ..networks.devices import describe_unused_gpu, select_backend

    try:
        backend = select_backend(request.device, request.precision)
    except UnusableDeviceError as error:
        if not allows_fallback:
            raise
        return EngineSelection(None, f"The tracks engine runs. {error}")
    if allows_fallback and backend.device.type == "cpu":
        return EngineSelection(None, f"No GPU is in use, so the tracks engine runs. {describe_unused_gpu()}".strip())
    if request.engine == "auto" and _MAST3R_ONLY_TENSOR_NAME in Checkpoint.from_file(weights_path).shapes:
        logger.info("%s contains %s, so it is a MASt3R checkpoint", weights_path.name, _MAST3R_ONLY_TENSOR_NAME)
        engine_name = "online3r"

    if engine_name == "online3r":
        engine = _create_online3r_engine(weights_path, backend, request)
        input_paths = [weights_path]
    else:
        engine = _create_turbovggt_engine(weights_path, backend, request)
        input_paths = [weights_path, *_list_adapter_paths(request)]
    device_description = backend.describe_device()
    return EngineSelection(
        engine,
        reason=f"{engine.title} runs on {device_description} with {weights_title}.",
        cache_key=(request, device_description, get_file_fingerprints(input_paths)),
    )


def find_weights(engine_name: NetworkEngineName, custom_path: Path | None) -> tuple[Path, str]:
    """Returns the weights' path and display name. Raises SetSolveError if the weights or torch are missing."""
    engine_title, network_title = _ENGINE_AND_NETWORK_TITLES[engine_name]
    if custom_path:
        weights_path = custom_path
        weights_title = custom_path.name
    elif installed := find_installed_weights(get_data_directory(), engine_name):
        (weights_path,) = installed.get_paths(get_data_directory())
        weights_title = f"{installed.title} ({installed.license_name})"
    else:
        raise SetSolveError(
            f"{engine_title} needs {network_title}'s weights. Download them in the add-on's preferences or with "
            "`setsolve download`, or choose a weights file."
        )
    if not find_spec("torch"):
        raise SetSolveError(
            f"{engine_title} needs torch. Install it in the add-on's preferences, "
            "or install SetSolve's `networks` extra."
        )
    return weights_path, weights_title


def _list_adapter_paths(request: EngineRequest) -> list[Path]:
    """The adapters that the VGGT runner may load for `request`."""
    return [request.adapter] if request.adapter else sorted(get_adapter_directory(get_data_directory()).glob("*"))


def _create_turbovggt_engine(weights_path: Path, backend: "Backend", request: EngineRequest) -> "NetworkEngine":
    from ..networks.vggt.runner import RoutingRequest, VggtRunner
    from .turbovggt.engine import TurboVggtEngine

    routing_request = RoutingRequest(request.attention, request.adapter, get_adapter_directory(get_data_directory()))
    return TurboVggtEngine(VggtRunner(weights_path, backend, routing_request, request.routing_options))


def _create_online3r_engine(weights_path: Path, backend: "Backend", request: EngineRequest) -> "NetworkEngine":
    from ..networks.mast3r.prompts import LossWeights
    from ..networks.mast3r.runner import Mast3rRunner
    from .online3r.engine import Online3rEngine

    return Online3rEngine(Mast3rRunner(weights_path, backend, LossWeights() if request.learning else None))
