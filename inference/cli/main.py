"""The entry point: parses the arguments, runs one command, and maps its failure to a message and an exit status."""

import io
import logging
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Sequence

from ..common.errors import SetSolveError
from ..common.progress import ProgressEvent, ProgressTracker
from .arguments import build_parser
from .commands import COMMANDS
from .logging_setup import configure_logging, log_invocation
from .memory_limit import configure_memory_limit, describe_memory_error, is_memory_error
from .parent_watchdog import start_parent_watchdog
from .reporters import TerminalReporter, print_json_event

logger = logging.getLogger(__name__)

_EXIT_SUCCESS = 0
_EXIT_FAILURE = 1
_EXIT_INTERRUPTED = 130  # 128 + SIGINT
_MMAP_THRESHOLD_BYTES = 31 << 20  # glibc's dynamic threshold is limited to 32 MiB.


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The encoding of a redirected stdout, as on Windows, may lack characters of a shot's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    argv = sys.argv[1:] if argv is None else argv
    arguments = build_parser().parse_args(argv)
    _raise_mmap_threshold()
    if arguments.exit_with_parent:
        start_parent_watchdog()
    report_event = _create_reporter(arguments)
    try:
        with configure_logging(arguments.verbose, arguments.log_file):
            log_invocation(argv)
            configure_memory_limit()
            summary = _run_command(arguments, ProgressTracker(report_event))
        report_event(ProgressEvent(fraction=1.0, summary=summary))
    except Exception as error:
        if (message := _describe_error(error)) is None:
            raise
        report_event(ProgressEvent(error=message))
        return _EXIT_FAILURE
    except KeyboardInterrupt:
        report_event(ProgressEvent(error="Cancelled."))
        return _EXIT_INTERRUPTED
    return _EXIT_SUCCESS


def _create_reporter(arguments: Namespace) -> Callable[[ProgressEvent], None]:
    if arguments.progress == "json":
        return print_json_event
    return TerminalReporter(show_bar=arguments.progress == "bar" and not arguments.verbose)


def _run_command(arguments: Namespace, progress: ProgressTracker) -> str:
    start_time_s = time.perf_counter()
    try:
        summary = COMMANDS[arguments.command](arguments, progress)
    except (Exception, KeyboardInterrupt):
        logger.exception("%s failed after %.1f s", arguments.command, time.perf_counter() - start_time_s)
        raise
    logger.info("%s finished in %.1f s: %s", arguments.command, time.perf_counter() - start_time_s, summary)
    return summary


def _raise_mmap_threshold() -> None:
    """Freeing a large block makes glibc reuse heap memory for smaller ones, which avoids page faults."""
    bytes(_MMAP_THRESHOLD_BYTES)


def _describe_error(error: Exception) -> str | None:
    """None for a defect of the program, which deserves its traceback."""
    if is_memory_error(error):
        return describe_memory_error()
    if isinstance(error, OSError):
        return f"A file could not be read or written: {error}. Check the path, its permissions and the free space."
    return str(error) if isinstance(error, SetSolveError) else None
