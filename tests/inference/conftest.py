import gc
import os
import subprocess

import pytest

from setsolve.inference.cli.main import main
from setsolve.inference.networks.devices import select_backend


@pytest.fixture(scope="session", autouse=True)
def freeze_imported_objects():
    """Each network run ends with a garbage collection, which would traverse all of torch's objects."""
    gc.freeze()


@pytest.fixture(scope="session")
def fp32_backend():
    """fp32 on the CPU, or on the device that SETSOLVE_TEST_DEVICE names."""
    backend = select_backend(os.environ.get("SETSOLVE_TEST_DEVICE", "cpu"), "fp32")
    backend.configure_device()
    return backend


@pytest.fixture
def run_cli_in_process(capfd):
    """As `run_cli`, without the seconds that a new process takes to import the libraries."""

    def run_command(*arguments):
        capfd.readouterr()
        exit_status = main([str(argument) for argument in arguments])
        return subprocess.CompletedProcess(arguments, exit_status, *capfd.readouterr())

    return run_command
