"""The layout of the add-on's preferences, and of the install prompt in the sidebar."""

from pathlib import Path

import bpy

from ..addon.drawing.text import draw_paragraph, get_region_width
from ..addon.jobs.job import get_running_job, last_outcomes
from ..addon.jobs.setup import OFFLINE_MESSAGE, is_set_up
from ..addon.properties.preferences import ADDON_ID, CUSTOM_WEIGHTS_PROPERTIES, Preferences, get_preferences
from ..addon.runtime.environment import Environment
from ..inference.common.data_directory import get_cache_directory
from ..inference.common.stage_cache import StageCache
from ..inference.networks.weights.catalog import (
    CATALOG,
    MASK_WEIGHTS_KEY,
    NetworkEngineName,
    PublishedWeights,
    find_installed_weights,
)
from .widgets import draw_outcome, draw_progress


class PreferencesPanel(Preferences):
    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        width_px = get_region_width(context) - 40
        if not bpy.app.online_access:
            text = f"{OFFLINE_MESSAGE} SetSolve needs it only for the downloads below."
            draw_paragraph(layout, text, width_px, "INTERNET_OFFLINE")
        if job := get_running_job():
            draw_progress(layout, job)
        elif outcome := last_outcomes.get("setup"):
            draw_outcome(layout, outcome, width_px)
        _draw_libraries(layout.box(), self)
        _draw_mask_weights(layout.box(), self)
        _draw_weights(layout.box(), self, "turbovggt", "3. Weights for TurboVGGT (the Tracks engine needs none)")
        _draw_weights(layout.box(), self, "online3r", "4. Weights for Online3R")
        data_directory = self.get_data_directory()
        cache_size_bytes = StageCache(get_cache_directory(data_directory)).get_size_bytes()
        row = layout.row()
        row.label(text=f"Cache size: {cache_size_bytes / 10**6:,.0f} MB")
        row.operator("setsolve.clear_cache", icon="TRASH")
        row.operator("setsolve.copy_report", icon="COPYDOWN")
        header, body = layout.panel("setsolve_advanced", default_closed=True)
        header.label(text="Advanced")
        if body:
            body.use_property_split = True
            body.prop(self, "folder", placeholder=str(data_directory))
            for identifier in ("wheels_folder", "python", "device", "precision"):
                body.prop(self, identifier)


def draw_install_prompt(layout: bpy.types.UILayout, context: bpy.types.Context) -> None:
    """Shown in the sidebar, so that a first solve does not require opening the preferences."""
    preferences = get_preferences()
    width_px = get_region_width(context)
    draw_paragraph(layout, "SetSolve installs its libraries once, into a private environment.", width_px, "INFO")
    if job := get_running_job():
        draw_progress(layout, job)
        return
    if not (bpy.app.online_access or preferences.wheels_folder):
        layout.operator("extensions.userpref_allow_online", text="Allow Online Access", icon="INTERNET")
    _draw_install_button(layout.column(), preferences, "Install")
    if outcome := last_outcomes.get("setup"):
        draw_outcome(layout, outcome, width_px)
    layout.operator("preferences.addon_show", text="More Set-up", icon="PREFERENCES").module = ADDON_ID


def _draw_libraries(box: bpy.types.UILayout, preferences: Preferences) -> None:
    box.label(text="1. Libraries")
    if custom_python := preferences.get_custom_python():
        box.label(text=f"Using {custom_python}", icon="CHECKMARK", translate=False)
    elif manifest := Environment(preferences.get_data_directory()).read_manifest():
        box.label(text=f"Installed. {manifest.device_description}", icon="CHECKMARK")
        _draw_install_button(box.row(), preferences, "Install Again")
    else:
        box.label(text="Not installed", icon="X")
        _draw_install_button(box.row(), preferences, "Install")


def _draw_install_button(layout: bpy.types.UILayout, preferences: Preferences, label: str) -> None:
    layout.enabled = bpy.app.online_access or bool(preferences.wheels_folder)
    layout.prop(preferences, "install_networks")
    if preferences.install_networks and not preferences.wheels_folder:
        layout.prop(preferences, "install_masks")
    layout.operator("setsolve.install", text=label, icon="IMPORT")


def _draw_weights(box: bpy.types.UILayout, preferences: Preferences, engine: NetworkEngineName, title: str) -> None:
    data_directory = preferences.get_data_directory()
    box.label(text=title)
    box.enabled = is_set_up(preferences)
    for weights in (weights for weights in CATALOG.values() if weights.engine == engine):
        _draw_download_row(box, weights, data_directory)
    custom_weights_property = CUSTOM_WEIGHTS_PROPERTIES[engine]
    box.prop(preferences, custom_weights_property)
    test_row = box.row()
    test_row.enabled = bool(
        getattr(preferences, custom_weights_property) or find_installed_weights(data_directory, engine)
    )
    test_row.operator("setsolve.self_test", icon="PLAY").engine = engine.upper()


def _draw_mask_weights(box: bpy.types.UILayout, preferences: Preferences) -> None:
    box.label(text="2. Weights for Auto Mask (people, animals and vehicles)")
    box.enabled = is_set_up(preferences)
    _draw_download_row(box, CATALOG[MASK_WEIGHTS_KEY], preferences.get_data_directory())


def _draw_download_row(box: bpy.types.UILayout, weights: PublishedWeights, data_directory: Path) -> None:
    is_downloaded = weights.is_installed(data_directory)
    is_resumable = weights.is_resumable(data_directory)
    license_text = "commercial use allowed" if weights.allows_commercial_use else "non-commercial"
    row = box.split(factor=0.72)
    row.label(text=f"{weights.title}: {license_text}", icon="CHECKMARK" if is_downloaded else "BLANK1")
    download_row = row.row()
    download_row.enabled = bpy.app.online_access
    button_text = "Verify" if is_downloaded else "Resume" if is_resumable else "Download"
    download_row.operator("setsolve.download", text=button_text, icon="IMPORT").weights = weights.key
