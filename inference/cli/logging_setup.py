"""The handlers of the `setsolve` logger, for --verbose and --log-file. No other module configures logging."""

import logging
import os
import platform
import re
import shlex
import sys
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..common.errors import SetSolveError
from ..formats.result_directory import RESULT_FILE_NAMES

logger = logging.getLogger(__name__)

# The process ID separates the records of a batch's workers, which share one file.
_RECORD_FORMAT = "%(asctime)s [%(process)d] %(levelname)s %(name)s: %(message)s"
_RECORD_START = re.compile(rb"\d{4}-\d\d-\d\d [\d:,]+ \[\d+\] [A-Z]+ setsolve")
_MAX_RECORD_START_BYTES = 100
# Hugging Face tokens, bearer tokens, and a URL's credentials or signed query: HTTP libraries' exceptions quote them.
_SECRETS = re.compile(r"\bhf_[A-Za-z0-9]{20,}|(?<=Bearer )\S+|(?<=://)[^/\s]+(?=@)|(?<=\?)\S*=\S+")


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _SECRETS.sub("***", super().format(record))


class _LogFileHandler(logging.FileHandler):
    """A write error, such as a full disk, prints one warning and does not fail the command."""

    _has_reported_error = False

    def handleError(self, record: logging.LogRecord) -> None:
        error = sys.exception()
        if not isinstance(error, OSError):
            super().handleError(record)
        elif not self._has_reported_error:
            self._has_reported_error = True
            print(f"Warning: --log-file {self.baseFilename} is incomplete ({error.strerror}).", file=sys.stderr)

    def close(self) -> None:
        with suppress(OSError):
            super().close()


@contextmanager
def configure_logging(verbose: bool, log_path: Path | None) -> Iterator[None]:
    """Restores the logger on exit. Raises SetSolveError if `log_path` cannot be used."""
    handlers: list[logging.Handler] = []
    if log_path:
        handlers.append(_open_log_file(log_path))
    if verbose:
        handlers.append(logging.StreamHandler(sys.stderr))
    package_logger = logging.getLogger("setsolve")
    original_level, original_propagate = package_logger.level, package_logger.propagate
    if handlers:
        package_logger.setLevel(logging.DEBUG)
    else:
        handlers.append(logging.NullHandler())  # Without any handler, logging prints warnings to stderr.
    package_logger.propagate = False  # A library may have added a handler to the root logger.
    for handler in handlers:
        handler.setFormatter(_RedactingFormatter(_RECORD_FORMAT))
        package_logger.addHandler(handler)
    try:
        yield
    finally:
        for handler in handlers:
            package_logger.removeHandler(handler)
            handler.close()
        package_logger.setLevel(original_level)
        package_logger.propagate = original_propagate


def log_invocation(argv: Sequence[str]) -> None:
    if logger.isEnabledFor(logging.INFO):
        system = f"Python {platform.python_version()}, {platform.platform()}, {os.cpu_count()} CPUs"
        logger.info("SetSolve %s, %s", _get_version(), system)
        logger.info("Arguments: %s", shlex.join(argv))


def _get_version() -> str:
    """The extension and a checkout have a manifest; a package installed by pip has metadata instead."""
    manifest_path = Path(__file__).parents[2] / "blender_manifest.toml"
    if manifest_path.is_file():
        return tomllib.loads(manifest_path.read_text("utf-8"))["version"]
    from importlib import metadata

    with suppress(metadata.PackageNotFoundError):
        return metadata.version("setsolve")
    return "(unknown version)"


def _open_log_file(path: Path) -> logging.Handler:
    if path.name.lower() in RESULT_FILE_NAMES:
        raise SetSolveError(f"--log-file {path} has the name of a result file. Choose a name that ends in .log.")
    try:
        if path.is_file() and not _is_log_file(path):
            raise SetSolveError(f"--log-file {path} exists and is not a log. Choose a name that ends in .log.")
        path.parent.mkdir(parents=True, exist_ok=True)
        # A file name that is not valid Unicode contains surrogates, which UTF-8 cannot encode.
        return _LogFileHandler(path, mode="a", encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise SetSolveError(f"--log-file {path} cannot be written ({error.strerror}). Choose another path.") from error


def _is_log_file(path: Path) -> bool:
    """Whether the existing file has the suffix .log, is empty, or starts with one of our records."""
    if path.resolve().suffix.lower() == ".log":
        return True
    with path.open("rb") as file:
        start = file.read(_MAX_RECORD_START_BYTES)
    return not start or _RECORD_START.match(start) is not None
