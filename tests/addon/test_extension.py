"""The extension's zip and its registered classes."""

import subprocess
import sys
from pathlib import Path

import bpy


def test_zip_passes_blenders_validator(extension_zip):
    validator = Path(bpy.utils.system_resource("SCRIPTS")) / "addons_core" / "bl_pkg" / "cli" / "blender_ext.py"
    command = [sys.executable, validator, "validate", extension_zip]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 0 and "Success" in process.stdout, process.stdout + process.stderr


def test_released_panel_ids_are_registered():
    for name in ("shot", "options", "result", "repair", "place", "deliver"):
        for editor in ("view_3d", "clip_editor"):
            assert hasattr(bpy.types, f"SETSOLVE_PT_{name}_{editor}")
