"""The report for support requests: versions, settings and log tails, with secrets and the home directory redacted."""

import os
import platform
import re
import tomllib
from pathlib import Path

import bpy

from ...inference.networks.weights.catalog import CATALOG
from ..properties.preferences import Preferences
from ..runtime.environment import Environment
from ..runtime.worker import WORKER_LOG_NAME
from .job import last_outcomes

_EXTENSION_MANIFEST_PATH = Path(__file__).parents[2] / "blender_manifest.toml"
_STDERR_TAIL_LINE_COUNT = 30
_WORKER_LOG_TAIL_LINE_COUNT = 300
_MIN_SECRET_LENGTH = 8
_SECRET_VARIABLE_PATTERN = re.compile("TOKEN|SECRET|PASSWORD|KEY|CREDENTIAL", re.IGNORECASE)
# A Hugging Face token, the credentials in a mirror's URL, a bearer token, and the query of a signed URL.
_SECRET_PATTERN = re.compile(r"hf_\w{8,}|(?<=://)[^/\s]+(?=@)|(?<=Bearer )\S+|(?<=\?)\S*=\S+", re.IGNORECASE)


def build_diagnostic_report(preferences: Preferences) -> str:
    data_directory = preferences.get_data_directory()
    install_manifest = Environment(data_directory).read_manifest()
    install_status = f"installed, with {install_manifest.device_description}" if install_manifest else "not installed"
    weight_titles = [weights.title for weights in CATALOG.values() if weights.is_installed(data_directory)]
    lines = [
        f"SetSolve {tomllib.loads(_EXTENSION_MANIFEST_PATH.read_text('utf-8'))['version']}",
        f"Blender {bpy.app.version_string}, Python {platform.python_version()}, {platform.platform()}",
        f"Data folder: {data_directory}",
        f"Libraries: {preferences.get_custom_python() or install_status}",
        f"Device: {preferences.device}, precision: {preferences.precision}, online: {bpy.app.online_access}",
        f"Weights: {', '.join(weight_titles) or 'none downloaded'}",
        *(f"Last {category}: {outcome.message}" for category, outcome in last_outcomes.items()),
    ]
    for log_path in sorted(data_directory.glob("*.log")):
        line_count = _WORKER_LOG_TAIL_LINE_COUNT if log_path.name == WORKER_LOG_NAME else _STDERR_TAIL_LINE_COUNT
        lines.append(f"--- {log_path.name}")
        lines += log_path.read_text("utf-8", errors="replace").splitlines()[-line_count:]
    return _redact_private_data("\n".join(lines))


def _redact_private_data(text: str) -> str:
    text = _SECRET_PATTERN.sub("***", text)
    for name, value in os.environ.items():
        if _SECRET_VARIABLE_PATTERN.search(name) and len(value) >= _MIN_SECRET_LENGTH:
            text = text.replace(value, "***")
    home_directory = Path.home()
    # An OSError's message contains the repr of the path, in which Windows backslashes are doubled.
    for spelling in (str(home_directory), repr(str(home_directory))[1:-1], home_directory.as_posix()):
        text = text.replace(spelling, "~")
    return text
