"""Turns the failures under an address space limit (ulimit -v, which render farms set) into one message.

At the limit, libraries fail to load, threads fail to start, and a thread that dies while starting blocks its parent.
"""

import ctypes
import os
import re
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from ..common.errors import SetSolveError

_MB = 2**20
# The libraries and the stacks of their threads take about 1,000 MB before a frame is decoded.
_MIN_LIMIT_MB = 1200
# A failure counts as one of memory if the process came this close to the limit.
_FAILURE_MARGIN_MB = 256
# A process that stays this close to the limit for this long cannot allocate a thread's stack or a BLAS buffer.
_STALL_MARGIN_MB = 40
_STALL_TIMEOUT_S = 10
_GLIBC_M_ARENA_MAX = -8
_MAX_ARENA_COUNT = 2
_OPENCV_MEMORY_ERROR_PATTERN = re.compile("Insufficient memory|bad.alloc")


def configure_memory_limit() -> None:
    """Does nothing without a limit. Raises SetSolveError if it is too low to load the libraries."""
    limit_mb = _get_limit_mb()
    if limit_mb is None:
        return
    if limit_mb < _MIN_LIMIT_MB:
        raise SetSolveError(
            f"The memory limit (ulimit -v) is {limit_mb:,} MB, and SetSolve needs at least {_MIN_LIMIT_MB:,} MB. "
            "Raise the limit."
        )
    # glibc otherwise reserves 64 MB of address space for each thread.
    ctypes.CDLL(None).mallopt(_GLIBC_M_ARENA_MAX, _MAX_ARENA_COUNT)
    message = f"{describe_memory_error()}\n".encode()
    threading.Thread(target=_exit_when_stalled, args=(limit_mb, message), daemon=True).start()


def is_memory_error(error: BaseException) -> bool:
    if isinstance(error, MemoryError):
        return True
    if type(error).__module__ == "cv2" and _OPENCV_MEMORY_ERROR_PATTERN.search(str(error)):
        return True
    limit_mb = _get_limit_mb()
    return (
        limit_mb is not None and limit_mb >= _MIN_LIMIT_MB and _read_usage_mb("VmPeak") > limit_mb - _FAILURE_MARGIN_MB
    )


def describe_memory_error() -> str:
    if (limit_mb := _get_limit_mb()) is None:
        return "The computer ran out of memory. Close other programs, or solve a shorter frame range."
    return (
        f"SetSolve ran out of memory under the limit of {limit_mb:,} MB (ulimit -v). "
        "Raise the limit, or solve a shorter frame range."
    )


def _get_limit_mb() -> int | None:
    """Only Linux enforces the limit."""
    if sys.platform != "linux":
        return None
    import resource

    limit_bytes, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit_bytes == resource.RLIM_INFINITY else limit_bytes // _MB


def _read_usage_mb(field_name: str) -> int:
    match = re.search(rf"{field_name}:\s*(\d+) kB", Path("/proc/self/status").read_text(errors="replace"))
    return int(match[1]) // 1024 if match else 0


def _exit_when_stalled(limit_mb: int, message: bytes) -> None:
    stalled_s = 0
    while stalled_s < _STALL_TIMEOUT_S:
        time.sleep(1)
        stalled_s += 1
        with suppress(MemoryError):
            if _read_usage_mb("VmSize") < limit_mb - _STALL_MARGIN_MB:
                stalled_s = 0
    os.write(sys.stderr.fileno(), message)
    os._exit(1)
