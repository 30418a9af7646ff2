"""The stage cache: one .npz file per finished stage, named by a hash of its inputs and of the source code."""

import hashlib
import logging
import os
import uuid
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

logger = logging.getLogger(__name__)

ValueT = TypeVar("ValueT")

MAX_CACHE_BYTES = 4 * 10**9
_ENTRY_PATTERNS = ("stage-*.npz", "stage-*.part")


@dataclass(frozen=True)
class StageCache:
    directory: Path | None = None
    """None disables the cache."""

    def get_or_compute(
        self, key: object, compute: Callable[[], ValueT], should_store: Callable[[ValueT], bool] = lambda value: True
    ) -> ValueT:
        """repr(key) must cover every input of `compute`. An unreadable or unwritable entry is a cache miss."""
        if self.directory is None:
            return compute()
        digest = hashlib.sha256(repr((_compute_source_digest(), key)).encode()).hexdigest()
        path = self.directory / f"stage-{digest[:32]}.npz"
        if (cached := _read_entry(path)) is not None:
            logger.info("Cache hit: %s in %s", type(cached).__name__, path.name)
            return cached
        value = compute()
        if should_store(value):
            try:
                _write_entry(path, value)
                self.evict_to_size(MAX_CACHE_BYTES)
            except OSError as error:
                logger.info("Cache entry %s not written: %s", path.name, error)
        return value

    def get_size_bytes(self) -> int:
        return sum(stat.st_size for _, stat in self._list_entries())

    def evict_to_size(self, max_bytes: int) -> None:
        """Removes the least recently used entries."""
        total_bytes = 0
        for path, stat in sorted(self._list_entries(), key=lambda entry: -entry[1].st_mtime):
            total_bytes += stat.st_size
            if total_bytes >= max_bytes:
                with suppress(FileNotFoundError, PermissionError):  # Windows refuses while another process reads it.
                    path.unlink()

    def _list_entries(self) -> list[tuple[Path, os.stat_result]]:
        if self.directory is None:
            return []
        entries = []
        for pattern in _ENTRY_PATTERNS:
            for path in self.directory.glob(pattern):
                with suppress(FileNotFoundError):  # Another process may be evicting too.
                    entries.append((path, path.stat()))
        return entries


def get_file_fingerprints(paths: Iterable[Path]) -> list[tuple[str, int, int, int]]:
    """Changes whenever a file does. The ctime covers a copy that keeps its modification time."""
    stats = {path: path.stat() for path in dict.fromkeys(paths)}
    return [(str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items()]


def _read_entry(path: Path) -> Any:
    """None if the entry is missing or corrupt."""
    # Imported here because Blender, which has no PyYAML, imports this module to show and clear the cache.
    from yaml import YAMLError

    from .serialization import deserialize

    corruption_errors = ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, YAMLError
    with suppress(OSError, *corruption_errors), path.open("rb") as file:
        value = deserialize(np.load(file, allow_pickle=False))
        os.utime(path)
        return value
    return None


def _write_entry(path: Path, value: object) -> None:
    from .serialization import serialize

    path.parent.mkdir(parents=True, exist_ok=True)
    staging_path = path.with_name(f"stage-{uuid.uuid4().hex}.part")
    try:
        with staging_path.open("xb") as file:
            np.savez(file, allow_pickle=False, **serialize(value))
        staging_path.replace(path)
    finally:
        staging_path.unlink(missing_ok=True)


@cache
def _compute_source_digest() -> str:
    source_paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in source_paths)).hexdigest()
