"""Measures the CPU time, wall time and peak memory of one run of the command line. POSIX only."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

import checkout

_LAUNCHER_PATH = checkout.ROOT / "inference" / "launch.py"


@dataclass(frozen=True)
class ResourceUsage:
    cpu_s: float
    wall_s: float
    peak_memory_gb: float


def measure_command(*arguments):
    """Runs `setsolve ARGUMENTS` in a subprocess. Returns None if its exit code is not 0."""
    command = [sys.executable, "-I", _LAUNCHER_PATH, *arguments, "--progress=none"]
    start_time = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    wall_s = time.perf_counter() - start_time
    if process.returncode:
        return None
    # ru_maxrss is in bytes on macOS, and in kilobytes on Linux.
    peak_memory_gb = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return ResourceUsage(usage.ru_utime + usage.ru_stime, wall_s, peak_memory_gb)


def measure_solve(footage_path, result_directory, *options, engine="tracks"):
    return measure_command("solve", footage_path, "-o", result_directory, f"--engine={engine}", "--no-cache", *options)
