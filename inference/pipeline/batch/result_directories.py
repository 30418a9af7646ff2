"""Names the result directories of a batch, so that no shot overwrites the result of another, in any run."""

import hashlib
import shutil
import unicodedata
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from ...common.atomic_write import create_atomically
from ...common.errors import SetSolveError
from ...formats.result_directory import read_cameras, read_report
from ...media.image_files import IMAGE_SUFFIXES


def assign_result_directories(files_by_footage: Mapping[Path, set[Path]], output_directory: Path) -> dict[Path, Path]:
    """By footage path. A shot keeps the directory that has its result, and otherwise takes its first free name."""
    candidates_by_footage = {path: _list_candidate_names(path) for path in files_by_footage}
    name_counts = Counter(_normalize_name(name) for names in candidates_by_footage.values() for name in names)
    directories = {}
    for path, names in candidates_by_footage.items():
        stored_sources = {name: _read_source(output_directory / name) for name in names}
        own_names = [
            name
            for name, stored in stored_sources.items()
            if stored and _is_same_shot(stored, path, files_by_footage[path])
        ]
        free_names = [name for name in names if not stored_sources[name] and name_counts[_normalize_name(name)] == 1]
        directories[path] = output_directory / [*own_names, *free_names, names[-1]][0]
    return directories


def back_up_result_of_replaced_movie(movie_path: Path, result_directory: Path) -> Path | None:
    """Copies the result aside if it is of another movie at the same path, as on the next card in a reader."""
    try:
        report = read_report(result_directory)
        is_replaced = report.movie_size_bytes not in (None, movie_path.stat().st_size)
    except (SetSolveError, OSError):
        return None
    if not is_replaced:
        return None
    backup_directory = result_directory.with_name(f"{result_directory.name}.previous-{report.job_hash[:8]}")
    if not backup_directory.exists():
        with create_atomically(backup_directory) as staging_directory:
            shutil.copytree(result_directory, staging_directory)
    return backup_directory


def _list_candidate_names(footage_path: Path) -> list[str]:
    """In order of preference. The last is unique to the path."""
    name = footage_path.name if footage_path.is_dir() else footage_path.stem
    path_hash = hashlib.sha256(bytes(footage_path)).hexdigest()[:8]
    return [name, f"{footage_path.parent.name}_{name}", f"{path_hash}_{footage_path.parent.name}_{name}"]


def _normalize_name(name: str) -> str:
    """File systems on Windows and macOS ignore case or Unicode normalisation when they compare names."""
    return unicodedata.normalize("NFC", name).casefold()


def _read_source(result_directory: Path) -> Path | None:
    try:
        return Path(read_cameras(result_directory).source)
    except (SetSolveError, OSError):
        return None


def _is_same_shot(stored_source: Path, footage_path: Path, files: set[Path]) -> bool:
    """A directory stays the same shot when its first image is deleted."""
    is_in_directory = stored_source.parent == footage_path and stored_source.suffix.lower() in IMAGE_SUFFIXES
    return is_in_directory or stored_source.resolve() in {path.resolve() for path in files}
