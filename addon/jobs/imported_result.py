"""Imports a result directory, with the options and the manual tracks that a Re-solve needs."""

import os
from dataclasses import replace
from pathlib import Path

import bpy

from ...inference.common.errors import SetSolveError
from ...inference.formats.records import CamerasRecord, Result
from ...inference.formats.result_directory import read_result
from ...inference.formats.solve_inputs import read_manual_tracks
from ...inference.media.image_listing import list_images
from ..scene.builder import add_warnings, build_solve
from ..scene.plate import ClipSettings
from ..scene.stored_solve import find_plate, get_frame_indices, has_camera_per_photo
from ..scene.trackers import add_manual_tracks
from .solve_request import SolveRequest

_TRACKS_OPTION = "--tracks="


def import_result_directory(scene: bpy.types.Scene, result_directory: Path) -> bpy.types.Object:
    """Returns the new root."""
    result = read_result(result_directory)
    request = _build_request(result)
    root = build_solve(scene, result, Path(result.cameras.source).stem, result_directory, ClipSettings())
    request.write_properties(root.setsolve)
    for option in result.report.solve_options or ():
        if option.startswith(_TRACKS_OPTION):
            add_warnings(root, _import_manual_tracks(root, Path(option.removeprefix(_TRACKS_OPTION))))
    return root


def _build_request(result: Result) -> SolveRequest:
    """Up to 0.5, a result did not store its options, but its cameras imply some of them."""
    record = result.cameras
    request = SolveRequest(_find_footage_path(record))
    if result.report.solve_options is not None:
        return request.apply_arguments(result.report.solve_options)
    request = replace(
        request,
        footage_kind=record.kind.upper(),
        pixel_aspect=0.0 if record.pixel_aspect == 1 else record.pixel_aspect,
    )
    frame_indices = get_frame_indices(record)
    if has_camera_per_photo(record):
        return request
    return replace(request, start_frame=frame_indices[0] + 1, end_frame=frame_indices[-1] + 1)


def _find_footage_path(record: CamerasRecord) -> Path:
    """One photo selects only the photos with its name pattern. For any others, the input was their directory."""
    source_path = Path(record.source)
    if not has_camera_per_photo(record) or not source_path.is_file():
        return source_path
    photo_paths = {Path(frame.file_path) for frame in record.frames}
    if photo_paths <= {image.path for image in list_images(source_path).images}:
        return source_path
    return Path(os.path.commonpath(photo_paths))


def _import_manual_tracks(root: bpy.types.Object, tracks_path: Path) -> list[str]:
    """Returns warnings."""
    if not (plate := find_plate(root)):
        return [f"Re-solve will not use the manual tracks in {tracks_path}, since the solve has no clip to hold them."]
    try:
        add_manual_tracks(plate, read_manual_tracks(tracks_path))
    except (SetSolveError, OSError):
        return [f"Re-solve will not use the manual tracks of this result, since {tracks_path} cannot be read."]
    return []
