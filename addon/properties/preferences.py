"""The add-on's preferences, and the paths and arguments derived from them."""

# Blender declares properties with calls in type annotations.
# mypy: disable-error-code="valid-type"

import os
from pathlib import Path

import bpy
from bpy.props import BoolProperty, EnumProperty, StringProperty

from ...inference.common.data_directory import get_data_directory
from ...inference.networks.weights.catalog import NetworkEngineName
from .paths import expand_path, to_absolute_path

PYTHON_VARIABLE = "SETSOLVE_PYTHON"
CUSTOM_WEIGHTS_PROPERTIES = {"turbovggt": "weights_file", "online3r": "mast3r_file"}
ADDON_ID = __name__.removesuffix(".addon.properties.preferences")


class Preferences(bpy.types.AddonPreferences):
    """The registered class is panels.setup.PreferencesPanel, which adds draw()."""

    bl_idname = ADDON_ID

    install_networks: BoolProperty(
        name="Include Networks (5 GB)",
        description="Also install PyTorch, which takes up to 5 GB. Without it only the Tracks engine runs",
        default=True,
    )
    install_masks: BoolProperty(
        name="Include Auto Masks (0.3 GB)",
        description="Also download DETR and SAM 2.1, which detect people, animals and vehicles. Both are Apache-2.0",
        default=True,
    )
    weights_file: StringProperty(
        name="Own Weights", description="A VGGT safetensors file to use instead of a download", subtype="FILE_PATH"
    )
    mast3r_file: StringProperty(
        name="Own Weights", description="A MASt3R safetensors file to use instead of a download", subtype="FILE_PATH"
    )
    folder: StringProperty(
        name="Data Folder",
        description="Directory for the libraries, weights and results. Leave empty for the default",
        subtype="DIR_PATH",
    )
    wheels_folder: StringProperty(
        name="Wheels Folder", description="Install offline from the wheels in this directory", subtype="DIR_PATH"
    )
    python: StringProperty(
        name="Own Python",
        description=f"A Python interpreter that already has SetSolve's libraries. {PYTHON_VARIABLE} overrides it",
        subtype="FILE_PATH",
    )
    device: StringProperty(name="Device", description="auto, cpu, cuda, cuda:N, xpu, xpu:N or mps", default="auto")
    precision: EnumProperty(
        name="Precision",
        items=(
            ("auto", "Automatic", "Half precision on devices that accelerate it"),
            ("fp32", "fp32", "Full precision: slower, and twice the memory"),
            ("bf16", "bf16", ""),
            ("fp16", "fp16", ""),
        ),
    )

    def get_data_directory(self) -> Path:
        return expand_path(self.folder) if self.folder else get_data_directory()

    def get_custom_python(self) -> Path | None:
        python_path = os.environ.get(PYTHON_VARIABLE) or self.python
        return expand_path(python_path) if python_path else None

    def build_network_arguments(self, engine: NetworkEngineName | None) -> list[str]:
        """Returns --device and --precision, and --weights if a custom file is set for `engine`."""
        arguments = [f"--device={self.device.strip() or 'auto'}", f"--precision={self.precision}"]
        if engine and (weights_path := getattr(self, CUSTOM_WEIGHTS_PROPERTIES[engine])):
            arguments.append(f"--weights={to_absolute_path(weights_path)}")
        return arguments


def get_preferences() -> Preferences:
    return bpy.context.preferences.addons[ADDON_ID].preferences
