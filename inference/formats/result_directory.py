"""Reading and writing a result directory: cameras.json, points.ply, report.json and masks (docs/formats.md)."""

import json
import logging
import ntpath
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from ..common.atomic_write import check_writable, finish_pending_commit, replace_files_atomically
from ..common.errors import SetSolveError
from .mask_images import assign_mask_paths, read_mask_pngs, remove_masks
from .ply import read_ply, write_ply
from .records import FORMAT_VERSION, CamerasRecord, Report, Result
from .schema import decode_cameras, decode_report, encode_cameras, encode_report

logger = logging.getLogger(__name__)

GENERATOR = "SetSolve"
CAMERAS_FILE_NAME = "cameras.json"
POINTS_FILE_NAME = "points.ply"
REPORT_FILE_NAME = "report.json"
RESULT_FILE_NAMES = (CAMERAS_FILE_NAME, POINTS_FILE_NAME, REPORT_FILE_NAME)


def is_result_directory(directory: Path) -> bool:
    """Whether its report.json names SetSolve as the generator. The other files are not checked."""
    try:
        report = json.loads((directory / REPORT_FILE_NAME).read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(report, dict) and report.get("generator") == GENERATOR


def has_finished_job(directory: Path, job_hash: str) -> bool:
    """Whether `directory` contains a complete, readable result with this `job_hash`."""
    try:
        stored_hash = read_result(directory).report.job_hash
    except (SetSolveError, OSError) as error:
        logger.info("Job %s is not finished: %s", job_hash, error)
        return False
    is_finished = stored_hash == job_hash
    logger.info(
        "Job %s is %s: %s has job %r", job_hash, "finished" if is_finished else "not finished", directory, stored_hash
    )
    return is_finished


def check_result_directory(directory: Path) -> None:
    """Raises SetSolveError if `directory` is not writable, or if a result would overwrite another program's files."""
    check_writable(directory)
    finish_pending_commit(directory)
    existing_paths = [directory / name for name in RESULT_FILE_NAMES if (directory / name).exists()]
    if existing_paths and not is_result_directory(directory):
        raise SetSolveError(
            f"{existing_paths[0]} was not written by SetSolve and would be overwritten. "
            "Choose another output directory."
        )


def write_result(directory: Path, result: Result) -> None:
    """An existing result is replaced only after all the new files have been written."""
    directory.mkdir(parents=True, exist_ok=True)
    cameras = result.cameras
    with suppress(ValueError):  # No relative path exists between two Windows drives.
        cameras = replace(cameras, relative_source=Path(os.path.relpath(cameras.source, directory)).as_posix())
    png_by_path = assign_mask_paths(result.mask_pngs)
    report = replace(result.report, mask_paths=list(png_by_path))
    report_json = json.dumps(encode_report(report), indent=1, allow_nan=False)
    obsolete_mask_paths = set(_read_mask_paths(directory)) - set(png_by_path)
    with replace_files_atomically(directory) as staging_directory:
        (staging_directory / CAMERAS_FILE_NAME).write_text(format_cameras_json(cameras), "utf-8")
        (staging_directory / REPORT_FILE_NAME).write_text(report_json, "utf-8")
        write_ply(staging_directory / POINTS_FILE_NAME, result.cloud)
        # The masks' directory is named by its content, so the existing result does not use the new files.
        for relative_path, png in png_by_path.items():
            path = directory / relative_path
            path.parent.mkdir(exist_ok=True)
            (staging_directory / path.name).write_bytes(png)
            (staging_directory / path.name).replace(path)
    remove_masks(directory, obsolete_mask_paths)


def read_result(path: Path) -> Result:
    """`path` is a result directory or one of its files."""
    directory = path.parent if path.name in RESULT_FILE_NAMES else path
    finish_pending_commit(directory)
    if not (directory / REPORT_FILE_NAME).is_file():
        raise SetSolveError(
            f"{directory} holds no SetSolve result. Choose a directory that contains {', '.join(RESULT_FILE_NAMES)}."
        )
    report = read_report(directory)
    cameras = read_cameras(directory)
    if len(cameras.frames) != report.solved_frame_count:
        raise SetSolveError(
            f"The files in {directory} are from different solves: {CAMERAS_FILE_NAME} has {len(cameras.frames)} "
            f"frames and {REPORT_FILE_NAME} has {report.solved_frame_count}. Solve the shot again."
        )
    cloud = read_ply(directory / POINTS_FILE_NAME, report.point_count)
    return Result(cameras, report, cloud, read_mask_pngs(directory, report.mask_paths))


def read_cameras(directory: Path) -> CamerasRecord:
    """If the footage was moved together with `directory`, the record refers to its new path."""
    finish_pending_commit(directory)
    with _translate_parse_errors(directory / CAMERAS_FILE_NAME):
        cameras = parse_cameras_json((directory / CAMERAS_FILE_NAME).read_bytes())
    fallback_source = Path(os.path.normpath(directory.absolute() / cameras.relative_source))
    if cameras.relative_source and not Path(cameras.source).exists() and fallback_source.exists():
        logger.info("The source %s does not exist; using %s", cameras.source, fallback_source)
        return relocate_source(cameras, fallback_source)
    return cameras


def read_report(directory: Path) -> Report:
    path = directory / REPORT_FILE_NAME
    with _translate_parse_errors(path):
        return decode_report(json.loads(path.read_bytes()))


def parse_cameras_json(text: str | bytes) -> CamerasRecord:
    data = json.loads(text)
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT_VERSION:
        raise SetSolveError(
            f"This result has format {data['format']} and was written by a newer SetSolve; this version reads up to "
            f"format {FORMAT_VERSION}. Update SetSolve to open it."
        )
    return decode_cameras(data)


def format_cameras_json(cameras: CamerasRecord) -> str:
    """Writes one line per frame and per track."""
    members = []
    for key, value in encode_cameras(cameras).items():
        if key in ("frames", "tracks"):
            text = "[\n  " + ",\n  ".join(json.dumps(item, allow_nan=False) for item in value) + "\n ]"
        else:
            text = json.dumps(value)
        members.append(f' "{key}": {text}')
    return "{\n" + ",\n".join(members) + "\n}\n"


def relocate_source(cameras: CamerasRecord, source: Path) -> CamerasRecord:
    """A copy that refers to the footage at `source`, which is the movie or any of the images.

    A movie may have a new name. Images keep their names and their subdirectories.
    """
    if cameras.is_movie:
        frames = [replace(frame, file_path=str(source)) for frame in cameras.frames]
        return replace(cameras, source=str(source), frames=frames)
    # PureWindowsPath splits at both separators, since the result may come from another operating system.
    old_paths = [PureWindowsPath(path) for path in (cameras.source, *(frame.file_path for frame in cameras.frames))]
    old_source = max(old_paths, key=lambda path: (path.name == source.name, path.parent.name == source.parent.name))
    relative_paths = [PureWindowsPath(ntpath.relpath(path, old_source.parent)) for path in old_paths[1:]]
    new_paths = [os.path.normpath(source.parent.joinpath(*path.parts)) for path in relative_paths]
    frames = [replace(frame, file_path=path) for frame, path in zip(cameras.frames, new_paths, strict=True)]
    return replace(cameras, source=str(source), frames=frames)


def _read_mask_paths(directory: Path) -> list[str]:
    """Empty if `directory` has no readable report."""
    try:
        return read_report(directory).mask_paths
    except (SetSolveError, OSError):
        return []


@contextmanager
def _translate_parse_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SetSolveError(
            f"{path} is damaged, or from a newer SetSolve ({error}). Solve the shot again, or update SetSolve."
        ) from error
