"""A child process, monitored without threads: its output goes to files, which a Blender timer polls."""

import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...inference.common.data_directory import DATA_DIRECTORY_VARIABLE
from ...inference.common.errors import SetSolveError
from ...inference.common.progress import ProgressEvent
from .system import CREATE_NO_WINDOW, get_inherited_environment

WORKER_LOG_NAME = "worker.log"
"""The last job's debug log, in the data directory. Scratch and result directories do not outlive a failed job."""
_LAUNCHER_PATH = Path(__file__).parents[2] / "inference" / "launch.py"
_SIGKILL_RETURN_CODE = -9
_POLL_INTERVAL_S = 0.01
# Distinguishes progress events from whatever native libraries print to stdout.
_EVENT_PREFIX = b'{"stage"'


@dataclass(frozen=True)
class Command:
    label: str
    arguments: Sequence[str]
    remedy: str
    """Advice to show if the process fails without reporting an error."""
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    fallback: "Command | None" = None
    """Runs if this command fails."""


def build_setsolve_command(
    label: str,
    python_path: Path,
    data_directory: Path,
    arguments: Sequence[str],
    environment: Mapping[str, str] | None = None,
) -> Command:
    """Returns a command that runs the extension's copy of the command line. `arguments` starts with the subcommand."""
    subcommand, *options = arguments
    # -E ignores the PYTHON* variables, which may point at Blender's Python.
    launcher = [str(python_path), "-E", "-P", "-Xutf8", str(_LAUNCHER_PATH)]
    worker_options = ["--progress=json", "--exit-with-parent", f"--log-file={data_directory / WORKER_LOG_NAME}"]
    return Command(
        label,
        [*launcher, subcommand, *worker_options, *options],
        remedy="If a library is missing, install the libraries again in the add-on's preferences.",
        environment={DATA_DIRECTORY_VARIABLE: str(data_directory), **(environment or {})},
    )


class Worker:
    def __init__(self, command: Command, stderr_path: Path) -> None:
        self.command = command
        self.last_event = ProgressEvent(command.label)
        self._stderr_path = stderr_path
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="setsolve-", ignore_cleanup_errors=True)
        self._stdout_path = Path(self._temporary_directory.name) / "events"
        self._stdout_offset = 0
        try:
            with self._stdout_path.open("wb") as stdout, stderr_path.open("ab") as stderr:
                # The worker exits when its stdin closes, so it ends with Blender even if Blender crashes.
                self._process = subprocess.Popen(
                    command.arguments,
                    stdin=subprocess.PIPE,
                    stdout=stdout,
                    stderr=stderr,
                    env={**get_inherited_environment(), **command.environment},
                    creationflags=CREATE_NO_WINDOW,
                )
        except OSError as error:
            self._temporary_directory.cleanup()
            raise SetSolveError(
                f"Cannot start {command.arguments[0]} ({error.strerror}). Check the add-on's preferences."
            ) from error

    def poll(self) -> bool:
        """Returns whether the process has succeeded. Raises SetSolveError if it has failed."""
        return_code = self._process.poll()
        self._read_events()
        if return_code is None:
            return False
        self.stop()
        if return_code:
            raise SetSolveError(self.last_event.error or self._describe_crash(return_code))
        return True

    def wait(self) -> None:
        while not self.poll():
            time.sleep(_POLL_INTERVAL_S)

    def request_early_finish(self) -> None:
        assert self._process.stdin
        # The process may have exited since the last poll.
        with suppress(OSError, ValueError):
            os.write(self._process.stdin.fileno(), b"finish\n")

    def stop(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._temporary_directory.cleanup()

    def _read_events(self) -> None:
        with self._stdout_path.open("rb") as stdout:
            stdout.seek(self._stdout_offset)
            complete_lines = stdout.read().split(b"\n")[:-1]
        self._stdout_offset += sum(len(line) + 1 for line in complete_lines)
        if event_lines := [line for line in complete_lines if line.startswith(_EVENT_PREFIX)]:
            self.last_event = ProgressEvent.from_json(event_lines[-1].decode())

    def _describe_crash(self, return_code: int) -> str:
        if return_code == _SIGKILL_RETURN_CODE:
            return (
                f"{self.command.label} was killed by the operating system, most likely for lack of memory. "
                "Close other programs and start it again: completed stages are cached."
            )
        last_line = self._stderr_path.read_text("utf-8", errors="replace").strip().rpartition("\n")[2].strip()
        return (
            f"{self.command.label} stopped unexpectedly ({last_line or f'exit status {return_code}'}). "
            f"{self.command.remedy} The log is {self._stderr_path}"
        )
