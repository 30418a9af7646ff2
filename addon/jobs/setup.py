"""The setup jobs: installing the libraries, downloading weights, and the self-test."""

from dataclasses import replace
from pathlib import Path

import bpy

from ...inference.common.errors import SetSolveError
from ...inference.networks.weights.catalog import CATALOG, MASK_WEIGHTS_KEY, NetworkEngineName, PublishedWeights
from ..properties.paths import to_absolute_path
from ..properties.preferences import Preferences
from ..runtime.environment import Environment
from ..runtime.system import check_cpp_runtime
from ..runtime.worker import Command, Worker, build_setsolve_command
from .plan import JobOutcome, JobPlan

OFFLINE_MESSAGE = "Online access is off. Allow it in Preferences > System > Network."
_MASKS_MISSING_MESSAGE = "The weights of the automatic masks could not be downloaded. Try again in the preferences."


def is_set_up(preferences: Preferences) -> bool:
    return bool(preferences.get_custom_python() or Environment(preferences.get_data_directory()).read_manifest())


def prepare_worker_python(preferences: Preferences) -> Path:
    """Returns the worker's interpreter, after repairing the private environment if necessary."""
    if not is_set_up(preferences):
        raise SetSolveError("SetSolve's libraries are not installed yet. Press Install in the add-on's preferences.")
    if custom_python := preferences.get_custom_python():
        return custom_python
    environment = Environment(preferences.get_data_directory())
    for command in environment.build_repair_commands():
        Worker(command, environment.data_directory / "setup.log").wait()
    return environment.python_path


def plan_install(preferences: Preferences) -> JobPlan:
    check_cpp_runtime()
    wheel_directory = to_absolute_path(preferences.wheels_folder) if preferences.wheels_folder else None
    if not wheel_directory:
        _check_online_access()
    elif not any(wheel_directory.glob("*.whl")):
        raise SetSolveError(
            f"Wheels Folder {wheel_directory} contains no .whl files. Choose the output of scripts/wheelhouse.py."
        )
    environment = Environment(preferences.get_data_directory())
    mask_weights = CATALOG[MASK_WEIGHTS_KEY]
    with_masks = preferences.install_networks and preferences.install_masks and not wheel_directory

    def record_install(device_description: str) -> JobOutcome:
        environment.write_manifest(device_description)
        if with_masks and not mask_weights.is_installed(environment.data_directory):
            return JobOutcome(f"The libraries are installed. {_MASKS_MISSING_MESSAGE}")
        return JobOutcome("The libraries are installed.")

    commands = environment.prepare_install_commands(preferences.install_networks, wheel_directory)
    if with_masks:
        # A failed download does not fail the install. The last command still supplies the device's description.
        download = _build_download_command(preferences, environment.python_path, mask_weights, token="")
        commands.insert(-1, replace(download, fallback=commands[-1]))
    return JobPlan("setup", environment.data_directory, commands, on_success=record_install)


def plan_download(preferences: Preferences, weights: PublishedWeights, token: str) -> JobPlan:
    _check_online_access()
    command = _build_download_command(preferences, prepare_worker_python(preferences), weights, token)
    return JobPlan("setup", preferences.get_data_directory(), [command])


def plan_self_test(preferences: Preferences, engine: NetworkEngineName) -> JobPlan:
    data_directory = preferences.get_data_directory()
    arguments = ["check", f"--engine={engine}", *preferences.build_network_arguments(engine)]
    command = build_setsolve_command("The self-test", prepare_worker_python(preferences), data_directory, arguments)
    return JobPlan("setup", data_directory, [command])


def _build_download_command(
    preferences: Preferences, python_path: Path, weights: PublishedWeights, token: str
) -> Command:
    """`token` is passed only in the worker's environment, never in its arguments."""
    data_directory = preferences.get_data_directory()
    arguments = ["download", weights.key, "--accept-licence", *preferences.build_network_arguments(engine=None)]
    variables = {"HF_TOKEN": token.strip()} if token.strip() else {}
    return build_setsolve_command(f"Downloading {weights.title}", python_path, data_directory, arguments, variables)


def _check_online_access() -> None:
    if not bpy.app.online_access:
        raise SetSolveError(OFFLINE_MESSAGE)
