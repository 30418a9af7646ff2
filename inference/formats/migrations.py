"""Upgrades the contents of older releases' files to the current schema, on read. The files are never modified.

Changes within a format version are additive. A new JSON key gets a default here, for the files that lack it, and
readers ignore the keys that they do not know. tests/released has the files of each release.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common.diagnostics import DiagnosticCode
from ..geometry.intrinsics import FULL_FRAME_WIDTH_MM


def migrate_cameras(data: dict[str, Any]) -> dict[str, Any]:
    """The top level of cameras.json, or of its copy in a .blend file."""
    added_after_0_1 = {
        "sensor_width_mm": FULL_FRAME_WIDTH_MM,
        "readout_frames": 0.0,
        "readout_axis": "y",
        "source_from_here": "",
        "unsolved": [],
        "tracks": [],
    }
    return added_after_0_1 | data


def migrate_frame(data: dict[str, Any]) -> dict[str, Any]:
    added_after_0_1 = {"witnesses": 0, "orientation": 1}
    added_after_0_5 = {"fisheye": None}
    return added_after_0_1 | added_after_0_5 | data


def migrate_report(data: dict[str, Any]) -> dict[str, Any]:
    added_after_0_1 = {
        "grade": "unchecked",
        "verdict": "",
        "scale": "",
        "job": "",
        "readout_ms": 0.0,
        "weak_links": [],
    }
    added_after_0_4: dict[str, Any] = {"diagnostics": [], "masks": [], "up_sigma_deg": None}
    added_after_0_5 = {"options": None, "focal_interval_px": None, "movie_bytes": None}
    data = added_after_0_1 | added_after_0_4 | added_after_0_5 | data
    if isinstance(data["diagnostics"], list):
        data["diagnostics"] = [entry for entry in data["diagnostics"] if not _has_future_code(entry)]
    return data


def _has_future_code(diagnostic: object) -> bool:
    """A newer release may add codes."""
    code = diagnostic.get("code") if isinstance(diagnostic, dict) else None
    return isinstance(code, str) and code not in list(DiagnosticCode)


def migrate_diagnostic(data: dict[str, Any]) -> dict[str, Any]:
    added_after_0_5: dict[str, Any] = {"file_names": []}
    return added_after_0_5 | data


def list_legacy_vertex_dtypes(current_dtype: np.dtype[np.void]) -> list[np.dtype[np.void]]:
    """The vertex layouts of points.ply in older releases. Before 0.3 it had no normals."""
    return [np.dtype([(name, current_dtype[name]) for name in ("positions", "colors", "confidences")])]


def migrate_vertices(vertices: NDArray[np.void], current_dtype: np.dtype[np.void]) -> NDArray[np.void]:
    """Fills the missing fields with zeros. A zero normal means unknown."""
    if vertices.dtype == current_dtype:
        return vertices
    migrated = np.zeros(len(vertices), current_dtype)
    for name in vertices.dtype.names or ():
        migrated[name] = vertices[name]
    return migrated
