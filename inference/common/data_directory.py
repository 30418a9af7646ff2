"""The per-user data directory: weights, adapters, the stage cache, and the add-on's environment and results.

Blender imports this before any library is installed, so it uses only the standard library.
"""

import os
import platform
from pathlib import Path

DATA_DIRECTORY_VARIABLE = "SETSOLVE_HOME"


def get_data_directory() -> Path:
    home_directory = Path.home()
    platform_directory = {
        "Windows": os.environ.get("LOCALAPPDATA") or home_directory / "AppData" / "Local",
        "Darwin": home_directory / "Library" / "Application Support",
    }.get(platform.system(), os.environ.get("XDG_DATA_HOME") or home_directory / ".local" / "share")
    return Path(os.environ.get(DATA_DIRECTORY_VARIABLE) or Path(platform_directory) / "SetSolve")


def get_adapter_directory(data_directory: Path) -> Path:
    return data_directory / "adapters"


def get_cache_directory(data_directory: Path) -> Path:
    return data_directory / "cache"
