"""Atomic creation of files and directories: written in a staging directory, then renamed."""

import glob
import math
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import SetSolveError

STAGING_PREFIX = ".setsolve-draft-"
_COMMIT_DIRECTORY_NAME = ".setsolve-commit"


def check_writable(directory: Path) -> None:
    """`directory` need not exist yet."""
    existing_ancestor = next((path for path in (directory, *directory.absolute().parents) if path.exists()), directory)
    try:
        with create_staging_directory(existing_ancestor):
            pass
    except OSError as error:
        raise SetSolveError(f"Cannot write to {directory} ({error.strerror}). Choose another directory.") from error


def check_path_is_new(path: Path) -> None:
    if os.path.lexists(path):
        raise SetSolveError(f"{path} already exists, and is not replaced. Choose a new name.")
    check_writable(path.absolute().parent)


@contextmanager
def create_atomically(path: Path) -> Iterator[Path]:
    """Yields a staging path with the same name for a file or a directory, and renames it to `path` on success."""
    check_path_is_new(path)
    path.absolute().parent.mkdir(parents=True, exist_ok=True)
    with create_staging_directory(path.absolute().parent, path.name) as staging_directory:
        staging_path = staging_directory / path.name
        yield staging_path
        check_path_is_new(path)
        staging_path.rename(path)


@contextmanager
def replace_files_atomically(directory: Path) -> Iterator[Path]:
    """Yields a staging directory, whose files replace those of the same names in `directory` on success.

    One rename commits them all. If the process is killed after it, `finish_pending_commit` moves the rest.
    """
    with create_staging_directory(directory) as staging_directory:
        yield staging_directory
        finish_pending_commit(directory)
        try:
            staging_directory.rename(directory / _COMMIT_DIRECTORY_NAME)
        except OSError:  # A concurrent writer has just committed.
            finish_pending_commit(directory)
            staging_directory.rename(directory / _COMMIT_DIRECTORY_NAME)
    finish_pending_commit(directory)


def finish_pending_commit(directory: Path) -> None:
    """Call it before reading files that `replace_files_atomically` writes. Several processes may call it at once."""
    commit_directory = directory / _COMMIT_DIRECTORY_NAME
    with suppress(FileNotFoundError, NotADirectoryError):
        for path in sorted(commit_directory.iterdir()):
            with suppress(FileNotFoundError):
                path.replace(directory / path.name)
        with suppress(OSError):
            commit_directory.rmdir()


@contextmanager
def create_staging_directory(parent: Path, target_name: str = "") -> Iterator[Path]:
    """Avoids tempfile, which on Windows retries forever without write permission, and makes its files private."""
    staging_directory = parent / f"{STAGING_PREFIX}{target_name}{uuid.uuid4().hex[:8]}"
    staging_directory.mkdir()
    try:
        yield staging_directory
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def remove_staging_directories(parent: Path, target_name: str = "", older_than_s: float = -math.inf) -> None:
    """Removes what a killed writer of `target_name` left in `parent`."""
    for staging_directory in parent.glob(glob.escape(STAGING_PREFIX + target_name) + "*"):
        with suppress(OSError):
            if time.time() - staging_directory.stat().st_mtime > older_than_s:
                shutil.rmtree(staging_directory)
