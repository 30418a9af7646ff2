"""Hardware and operating system checks for the install, and the environment of child processes."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import bpy

from ...inference.common.errors import SetSolveError

CREATE_NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)
_MIN_COMPUTE_CAPABILITY = 7.5  # For torch's current CUDA builds: the GTX 16 and RTX 20 series.
_LEGACY_GPU_BACKEND = "cu126"
_CPP_RUNTIME_DLLS = ("msvcp140.dll", "vcruntime140_1.dll")


def get_inherited_environment() -> dict[str, str]:
    """Blender's environment variables, without the certificate bundle that Blender sets if the user has set none.

    That bundle lacks the certificate of a studio's proxy. Without it, uv and the downloads use the system's store.
    """
    variables = dict(os.environ)
    bundle_path, blender_python_directory = variables.get("SSL_CERT_FILE"), bpy.utils.system_resource("PYTHON")
    if bundle_path and blender_python_directory and Path(bundle_path).is_relative_to(blender_python_directory):
        del variables["SSL_CERT_FILE"]
    return variables


def select_torch_backend() -> str:
    """uv's "auto" considers only the driver version, and the build for a new driver has no kernels for an old GPU."""
    if backend := os.environ.get("UV_TORCH_BACKEND"):
        return backend
    if not (nvidia_smi := shutil.which("nvidia-smi")):
        return "auto"
    query = [nvidia_smi, "--query-gpu=compute_cap", "--format=csv,noheader"]
    stdout = subprocess.run(query, capture_output=True, check=False, creationflags=CREATE_NO_WINDOW).stdout
    capabilities = [float(number) for number in re.findall(rb"(?m)^\d+\.\d+", stdout)]
    return _LEGACY_GPU_BACKEND if capabilities and max(capabilities) < _MIN_COMPUTE_CAPABILITY else "auto"


def check_cpp_runtime(platform: str = sys.platform) -> None:
    """Several wheels need Microsoft's C++ runtime, and only blender.exe can load the copy that Blender ships."""
    if platform != "win32":
        return
    if not all(Path(os.environ["SYSTEMROOT"], "System32", name).exists() for name in _CPP_RUNTIME_DLLS):
        raise SetSolveError(
            "The Microsoft Visual C++ Redistributable is not installed. Install it from "
            "https://aka.ms/vs/17/release/vc_redist.x64.exe, then press Install again."
        )
