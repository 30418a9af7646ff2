"""The install, download and self-test jobs."""

import os
import shutil
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import bpy
import pytest

from support.hub import MockHub, serve_hub

TOKEN = "hf_aSecretThatMustNotBeKept"


def test_install_and_download_require_online_access(preferences):
    for operator in (bpy.ops.setsolve.install, bpy.ops.setsolve.download):
        with pytest.raises(RuntimeError, match="Online access is off"):
            operator()
    assert not preferences.get_data_directory().exists()


def test_install_creates_an_environment_that_solves(load_module, preferences, render_movie, monkeypatch):
    monkeypatch.delenv("SETSOLVE_PYTHON")
    monkeypatch.setenv("UV_COMPILE_BYTECODE", "0")  # Compiling every module takes most of an install's time.
    # torch is a download of several gigabytes, so it is installed only if PIP_FIND_LINKS has a matching wheel.
    find_links = os.environ.get("PIP_FIND_LINKS", "")
    preferences.install_networks = any(Path(find_links).glob(f"torch-2.13.0*-cp3{sys.version_info.minor}-*.whl"))
    preferences.install_masks = False
    if preferences.install_networks:
        monkeypatch.setenv("UV_FIND_LINKS", find_links)
    bpy.context.preferences.system.use_online_access = True
    assert bpy.ops.setsolve.install() == {"FINISHED"}
    environment = load_module("addon.runtime.environment").Environment(preferences.get_data_directory())
    assert environment.read_manifest().device_description.startswith("No torch") != preferences.install_networks
    # Simulates a Blender upgrade, which removes the environment's base interpreter.
    environment.python_path.unlink()
    assert bpy.ops.setsolve.solve(filepath=str(render_movie("small")), end=6, dense_cloud=False) == {"FINISHED"}
    assert bpy.context.scene.camera.parent.setsolve.summary.startswith("6 of 6 frames")
    # Deleting the files can take as long as installing them, and needs no CPU.
    threading.Thread(target=shutil.rmtree, args=[preferences.get_data_directory()]).start()


@pytest.mark.newest_only
def test_install_succeeds_if_the_download_of_the_masks_fails(load_module, preferences, monkeypatch):
    """The solver's Python replaces the private environment, so only the steps after the libraries run."""
    environment_class = load_module("addon.runtime.environment").Environment
    monkeypatch.setattr(environment_class, "python_path", preferences.get_custom_python())
    environment_class(preferences.get_data_directory()).directory.mkdir(parents=True)
    bpy.context.preferences.system.use_online_access = True
    plan = load_module("addon.jobs.setup").plan_install(preferences)
    download, detect_device = plan.commands[-2:]
    assert download.fallback == detect_device
    # Replaces the device's detection, which imports torch.
    no_op = replace(detect_device, arguments=[detect_device.arguments[0], "-c", ""])
    with serve_hub(MockHub(b"", error_status_codes=[404])) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        job = load_module("addon.jobs.job").Job(replace(plan, commands=[replace(download, fallback=no_op), no_op]))
        job.wait()
    outcome = job.finish()
    assert hub.requests[0][0].startswith("/facebook/detr-resnet-50/")
    assert not outcome.failed and "masks could not be downloaded" in outcome.message


def test_token_is_sent_to_the_hub_and_never_stored(load_module, preferences, tmp_path, monkeypatch):
    bpy.context.preferences.system.use_online_access = True
    weights = load_module("inference.networks.weights.catalog").CATALOG["vggt-1b-commercial"]
    assert TOKEN not in repr(load_module("addon.jobs.setup").plan_download(preferences, weights, TOKEN))
    with serve_hub(MockHub(b"", token="hf_another")) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        with pytest.raises(RuntimeError, match="accept its licence") as error:
            bpy.ops.setsolve.download(weights=weights.key, token=TOKEN)
    assert hub.requests[0][1]["Authorization"] == f"Bearer {TOKEN}" and TOKEN not in str(error.value)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"), compress=False)
    bpy.ops.wm.save_userpref()
    written_paths = [*tmp_path.rglob("*"), *Path(bpy.utils.user_resource("CONFIG")).rglob("*")]
    assert not [path for path in written_paths if path.is_file() and TOKEN.encode() in path.read_bytes()]


@pytest.mark.newest_only
def test_self_test_reports_its_errors(preferences, run_tool, tmp_path):
    run_tool("weights", "small", tmp_path / "small.safetensors")
    preferences.weights_file = str(tmp_path / "small.safetensors")
    with pytest.raises(RuntimeError, match="The self-test failed, with errors of: rotation"):
        bpy.ops.setsolve.self_test()


def test_offline_install_uses_the_wheel_directory_and_a_failed_install_has_no_manifest(
    load_module, preferences, tmp_path, monkeypatch
):
    """The requirements are replaced by one small wheel, so the last step fails for lack of NumPy."""
    environment_module = load_module("addon.runtime.environment")
    wheel_directory = tmp_path / "wheels, für 5.2"
    wheel_directory.mkdir()
    with zipfile.ZipFile(wheel_directory / "probe-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("probe.py", "")
        wheel.writestr("probe-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: probe\nVersion: 1.0\n")
        wheel.writestr("probe-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("probe-1.0.dist-info/RECORD", "")
    (tmp_path / "requirements.txt").write_text("probe==1.0\n")
    monkeypatch.setattr(environment_module, "_REQUIREMENTS_PATH", tmp_path / "requirements.txt")
    preferences.wheels_folder = str(wheel_directory)
    preferences.install_networks = False
    with pytest.raises(RuntimeError, match="No module named 'numpy'"):
        bpy.ops.setsolve.install()
    environment = environment_module.Environment(preferences.get_data_directory())
    subprocess.run([environment.python_path, "-c", "import probe"], check=True)
    assert environment.read_manifest() is None
