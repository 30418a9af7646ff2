"""Detects footage and masks that change while they are being read."""

from collections.abc import Iterable
from pathlib import Path

from ..common.errors import SetSolveError


class FileChangeDetector:
    """Compares sizes and modification times. The ctime is ignored: backup software changes it."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._fingerprints = {path: _get_fingerprint(path) for path in dict.fromkeys(paths)}

    def check_unchanged(self) -> None:
        for path, fingerprint in self._fingerprints.items():
            if _get_fingerprint(path) != fingerprint:
                raise SetSolveError(
                    f"{path.name} was replaced, modified or removed during the solve, so no result was written. "
                    "Wait until it is complete, and solve it again."
                )


def _get_fingerprint(path: Path) -> tuple[int, int] | None:
    try:
        file_status = path.stat()
    except OSError:
        return None
    return file_status.st_size, file_status.st_mtime_ns
