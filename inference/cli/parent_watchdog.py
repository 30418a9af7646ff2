"""Terminates a worker when its parent process ends, even by a crash: the pipe to the worker's stdin then closes."""

import os
import threading

_STDIN_DESCRIPTOR = 0

stop_requested = threading.Event()
"""Set when the parent writes the line `finish`: the solve should end with the frames solved so far."""


def start_parent_watchdog() -> None:
    # Read a duplicate: on Windows, loading a DLL deadlocks while a thread is blocked on stdin itself.
    pipe_descriptor = os.dup(_STDIN_DESCRIPTOR)
    os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN_DESCRIPTOR)
    threading.Thread(target=_exit_when_pipe_closes, args=(pipe_descriptor,), daemon=True).start()


def _exit_when_pipe_closes(pipe_descriptor: int) -> None:
    for line in os.fdopen(pipe_descriptor, "rb", buffering=0):
        if line.strip() == b"finish":
            stop_requested.set()
    os._exit(1)
