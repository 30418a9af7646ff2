"""Dispatches to the writer of each export format. Writers are imported on use, which keeps --help fast."""

from pathlib import Path
from typing import Literal

from ..common.atomic_write import create_atomically
from ..common.progress import ProgressCallback
from ..formats.records import Result

ExportFormat = Literal["colmap", "nerfstudio", "nuke", "ply", "stmaps"]


def export_result(result: Result, export_format: ExportFormat, path: Path, report_progress: ProgressCallback) -> None:
    from .colmap import write_colmap
    from .nerfstudio import write_nerfstudio
    from .nuke import write_nuke
    from .ply import write_y_up_ply
    from .stmaps import write_stmaps

    with create_atomically(path) as staging_path:
        match export_format:
            case "colmap":
                write_colmap(result, staging_path, report_progress)
            case "nerfstudio":
                write_nerfstudio(result, staging_path, report_progress)
            case "nuke":
                write_nuke(result.cameras, staging_path)
            case "ply":
                write_y_up_ply(result.cloud, staging_path)
            case "stmaps":
                write_stmaps(result.cameras, staging_path, report_progress)
