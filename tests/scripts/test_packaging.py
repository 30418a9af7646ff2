"""The Python package: its installation, its metadata and its dependencies."""

import json
import shutil
import subprocess
import sys
import tomllib

import pytest

from support.paths import ROOT

UV_COMMAND = (sys.executable, "-m", "uv")


def run_command(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True, timeout=600).stdout


@pytest.fixture(scope="module")
def snapshot_repository(tmp_path_factory):
    """A new git repository with a copy of the working tree, so that uncommitted changes are tested too."""
    directory = tmp_path_factory.mktemp("source") / "some-checkout"
    ignore = shutil.ignore_patterns(".*", "build", "dist", "out", "wheels", "*.egg-info", "tests")
    shutil.copytree(ROOT, directory, ignore=ignore)
    git_config = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for arguments in (("init", "-q"), ("add", "-A"), (*git_config, "commit", "-qm", "Snapshot")):
        run_command("git", *arguments, cwd=directory)
    return directory


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_solves_outside_the_checkout(source, snapshot_repository, render_movie, tmp_path):
    run_command(*UV_COMMAND, "venv", "--quiet", f"--python={sys.executable}", "env", cwd=tmp_path)
    scripts_directory = tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    python = shutil.which("python", path=scripts_directory)
    if source == "wheel":
        # uv installs the same dependencies from its cache in a tenth of pip's time.
        build_command = (*UV_COMMAND, "build", "--quiet", "--wheel", f"--out-dir={tmp_path}", snapshot_repository)
        run_command(*build_command, cwd=tmp_path)
        requirement = next(tmp_path.glob("setsolve-*.whl"))
        install_command = (*UV_COMMAND, "pip", "install", "--python", python)
    else:
        # The README documents pip.
        requirement = f"git+{snapshot_repository.as_uri()}"
        install_command = (sys.executable, "-m", "pip", "--python", python, "install", "--no-compile")
    run_command(*install_command, "--quiet", requirement, cwd=tmp_path)

    executable = scripts_directory / "setsolve"
    run_command(executable, "solve", render_movie("small"), "-o", "result", "--cameras-only", cwd=tmp_path)
    assert json.loads((tmp_path / "result" / "report.json").read_text())["frames_solved"] == 16
    assert "No torch" in run_command(executable, "device", cwd=tmp_path)
    shutil.rmtree(tmp_path / "env")


@pytest.mark.parametrize("python_version", ["3.11", "3.13"])
@pytest.mark.parametrize("platform", ["x86_64-pc-windows-msvc", "aarch64-apple-darwin", "x86_64-manylinux_2_28"])
def test_pinned_dependencies_have_wheels_on_every_platform(platform, python_version, monkeypatch):
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "14.0")
    target_options = (f"--python-platform={platform}", f"--python-version={python_version}", "--only-binary=:all:")
    requirement_paths = ROOT.glob("addon/runtime/requirements*.txt")
    pins = run_command(*UV_COMMAND, "pip", "compile", "--quiet", *target_options, *requirement_paths, cwd=ROOT)
    assert "torch==" in pins
    assert "opencv-python-headless==" in pins


def test_pyproject_lists_every_subpackage_and_has_the_manifest_version():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    manifest = tomllib.loads((ROOT / "blender_manifest.toml").read_text())
    subpackages = {
        ".".join(("setsolve", *path.parent.relative_to(ROOT).parts)) for path in ROOT.glob("inference/**/__init__.py")
    }
    assert set(pyproject["tool"]["setuptools"]["packages"]) == {"setsolve", *subpackages}
    assert pyproject["project"]["version"] == manifest["version"]


def test_networks_import_only_torch_numpy_and_safetensors(tmp_path):
    runner_modules = ", ".join(f"setsolve.inference.networks.{name}.runner" for name in ("vggt", "mast3r"))
    script = f"import sys, {runner_modules}; print(*sys.modules)"
    imported_modules = set(run_command(sys.executable, "-c", script, cwd=tmp_path).split())
    assert not imported_modules & {"bpy", "cv2", "av", "scipy", "OpenImageIO", "poselib", "huggingface_hub"}
