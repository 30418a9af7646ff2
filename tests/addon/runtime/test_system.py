"""Hardware and operating system checks for the install."""

import os
import sys
from pathlib import Path

import bpy
import pytest


@pytest.mark.skipif(os.name == "nt", reason="the fake nvidia-smi is a shell script")
@pytest.mark.parametrize(("capabilities", "expected"), [("6.1", "cu126"), ("6.1 8.6", "auto"), ("[N/A]", "auto")])
def test_torch_backend_supports_the_newest_gpu(capabilities, expected, load_module, preferences, tmp_path, monkeypatch):
    fake_nvidia_smi = tmp_path / "nvidia-smi"
    fake_nvidia_smi.write_text(f"#!/bin/sh\nset -f; printf '%s\\n' {capabilities}\n")
    fake_nvidia_smi.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("UV_TORCH_BACKEND", raising=False)
    environment = load_module("addon.runtime.environment").Environment(preferences.get_data_directory())
    commands = environment.prepare_install_commands(with_networks=True, wheel_directory=None)
    assert f"--torch-backend={expected}" in commands[-2].arguments


def test_missing_cpp_runtime_error_links_to_the_installer(load_module, tmp_path, monkeypatch):
    system = load_module("addon.runtime.system")
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path))
    (tmp_path / "System32").mkdir()
    (tmp_path / "System32" / "msvcp140.dll").touch()
    with pytest.raises(Exception, match="vc_redist"):
        system.check_cpp_runtime("win32")
    (tmp_path / "System32" / "vcruntime140_1.dll").touch()
    system.check_cpp_runtime("win32")


@pytest.mark.parametrize("is_blenders_bundle", [True, False])
def test_worker_inherits_only_the_users_certificate_bundle(is_blenders_bundle, load_module, tmp_path, monkeypatch):
    directory = Path(bpy.utils.system_resource("PYTHON"), "lib", "certifi") if is_blenders_bundle else tmp_path
    monkeypatch.setenv("SSL_CERT_FILE", str(directory / "cacert.pem"))
    worker = load_module("addon.runtime.worker")
    script = "import os, sys; sys.stderr.write(os.environ.get('SSL_CERT_FILE', ''))"
    worker.Worker(worker.Command("Test", [sys.executable, "-Xutf8", "-c", script], ""), tmp_path / "log").wait()
    assert (tmp_path / "log").read_text("utf-8") == ("" if is_blenders_bundle else str(tmp_path / "cacert.pem"))
