"""The shots of a batch, from its arguments and shot lists."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...common.errors import SetSolveError
from ...media.image_files import IMAGE_SUFFIXES
from ...media.image_listing import list_images
from .result_directories import assign_result_directories

MAX_SHOT_COUNT = 1024  # Open Job Description's limit on the values of a task parameter.
_MAX_LIST_SIZE_MB = 10


@dataclass(frozen=True)
class BatchShot:
    footage_path: Path
    result_directory: Path


def list_batch_shots(input_paths: Sequence[Path], output_directory: Path) -> list[BatchShot]:
    """An input with the suffix .txt is a shot list. Of several paths of one shot, the first is kept."""
    listed_paths = []
    for path in input_paths:
        listed_paths += _read_shot_list(path) if path.suffix.lower() == ".txt" else [path]
    # Not Path.resolve: a symbolic link keeps its name.
    files_by_footage = _find_shot_files(Path(os.path.abspath(path)) for path in listed_paths)  # noqa: PTH100
    if not 0 < len(files_by_footage) <= MAX_SHOT_COUNT:
        raise SetSolveError(f"The batch has {len(files_by_footage):,} shots. Pass 1 to {MAX_SHOT_COUNT:,} shots.")
    directories = assign_result_directories(files_by_footage, output_directory.absolute())
    return [BatchShot(path, directory) for path, directory in directories.items()]


def _find_shot_files(footage_paths: Iterable[Path]) -> dict[Path, set[Path]]:
    """One path for each shot, mapped to the shot's files. An image of a shot that is listed already is dropped."""
    files_by_footage: dict[Path, set[Path]] = {}
    listed_files: set[Path] = set()
    for path in footage_paths:
        if path in listed_files:
            continue
        files = {path}
        if path.is_dir() or (path.is_file() and path.suffix.lower() in IMAGE_SUFFIXES):
            with suppress(SetSolveError, OSError):  # The shot's worker reports the error.
                files = {image.path for image in list_images(path).images}
        if not files <= listed_files:
            files_by_footage[path] = files
            listed_files |= files
    return files_by_footage


def _read_shot_list(list_path: Path) -> list[Path]:
    """One path per line, relative to the list. Lines that start with # are comments."""
    size_bytes = list_path.stat().st_size
    if size_bytes > _MAX_LIST_SIZE_MB * 10**6:
        raise SetSolveError(
            f"The shot list {list_path.name} has {size_bytes:,} bytes, over the limit of {_MAX_LIST_SIZE_MB} MB. "
            "Pass a text file with one shot on each line."
        )
    text = list_path.read_text("utf-8-sig", errors="replace")
    if "\0" in text or "\ufffd" in text:
        raise SetSolveError(f"{list_path.name} is not UTF-8 text. Save it as UTF-8, with one shot on each line.")
    # Windows's "Copy as path" encloses each path in double quotes.
    lines = (re.sub(r'^"(.*)"$', r"\1", line.strip()) for line in text.splitlines())
    # A farm worker's locale may be ASCII, while the names on its disk are UTF-8.
    paths = (Path(os.fsdecode(line.encode())) for line in lines if line and not line.startswith("#"))
    # Path.expanduser raises an error for a name such as ~old.mov.
    return [list_path.parent / os.path.expanduser(path) for path in paths]  # noqa: PTH111
