"""The adapter tuning job."""

from pathlib import Path

from ..properties.preferences import Preferences
from ..runtime.worker import build_setsolve_command
from .plan import JobPlan
from .setup import prepare_worker_python


def plan_tune(preferences: Preferences, footage_path: Path, step_count: int) -> JobPlan:
    """The worker writes a new adapter to the data directory, where solves look for one that beat the default."""
    data_directory = preferences.get_data_directory()
    arguments = ["tune", str(footage_path), f"--steps={step_count}", *preferences.build_network_arguments("turbovggt")]
    command = build_setsolve_command("Tuning", prepare_worker_python(preferences), data_directory, arguments)
    return JobPlan("tune", data_directory, [command])
