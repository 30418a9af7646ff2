"""Paths of the repository and its test data. Blender's Python imports this too, so it uses no third-party package."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
LAUNCHER_PATH = ROOT / "inference" / "launch.py"
GOLDEN_DIRECTORY = ROOT / "tests" / "golden"
FOOTAGE_DIRECTORY = Path(os.environ.get("SETSOLVE_FOOTAGE") or ROOT.parent / "shared" / "footage")
"""Real shots with ground truth. They are not in the repository; tests that need them are skipped if they are absent."""
RELEASE_DIRECTORIES = sorted((ROOT / "tests" / "released").glob("*.*.*"))
"""One per release, with the files that it wrote. They are never regenerated."""
