"""The private virtual environment, created with the bundled uv."""

import hashlib
import json
import os
import sys
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

from ...inference.common.errors import SetSolveError
from .system import select_torch_backend
from .worker import Command, build_setsolve_command

_BUNDLED_WHEEL_DIRECTORY = Path(__file__).parents[2] / "wheels"
_REQUIREMENTS_PATH = Path(__file__).with_name("requirements.txt")
_NETWORK_REQUIREMENTS_PATH = Path(__file__).with_name("requirements-networks.txt")
_INSTALL_REMEDY = "Check the connection and the free disk space, then install again: completed downloads are cached."


@dataclass(frozen=True)
class InstallManifest:
    """Written after the last install step, so that an interrupted install has none."""

    requirements_hash: str
    device_description: str


@dataclass(frozen=True)
class Environment:
    data_directory: Path

    @property
    def directory(self) -> Path:
        # One environment per Python version, since Blender versions that share the data directory may differ in it.
        return self.data_directory / f"python-{sys.version_info.major}.{sys.version_info.minor}"

    @property
    def python_path(self) -> Path:
        return self.directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    @property
    def _manifest_path(self) -> Path:
        return self.directory / "setsolve.json"

    @property
    def _venv_config_path(self) -> Path:
        return self.directory / "pyvenv.cfg"

    def read_manifest(self) -> InstallManifest | None:
        """Returns None unless the environment is complete and matches this version's requirements."""
        try:
            document = json.loads(self._manifest_path.read_bytes())
            manifest = InstallManifest(requirements_hash=document["pins"], device_description=document["device"])
        except (OSError, ValueError, TypeError, KeyError):
            return None
        is_current = manifest.requirements_hash == _hash_requirements() and self._venv_config_path.exists()
        return manifest if is_current else None

    def write_manifest(self, device_description: str) -> None:
        document = {"pins": _hash_requirements(), "device": device_description}
        self._manifest_path.write_text(json.dumps(document), "utf-8")

    def build_repair_commands(self) -> list[Command]:
        """Relinks the environment to Blender's Python if an upgrade has moved it. This needs no download."""
        entries = (line.partition("=") for line in self._venv_config_path.read_text("utf-8").splitlines())
        base_directories = [Path(value.strip()) for key, _, value in entries if key.strip() == "home"]
        is_intact = self.python_path.exists() and all(directory.is_dir() for directory in base_directories)
        return [] if is_intact else [self._build_venv_command()]

    def prepare_install_commands(self, with_networks: bool, wheel_directory: Path | None) -> list[Command]:
        """Deletes the manifest and returns the install steps. With a `wheel_directory`, they run offline."""
        self._manifest_path.unlink(missing_ok=True)
        pip_install = ["pip", "install", f"--python={self.python_path}", "--only-binary=:all:"]
        if wheel_directory:
            # Passed as a URL, since uv splits a path at commas.
            pip_install += ["--offline", "--no-index", f"--find-links={wheel_directory.as_uri()}"]
        commands = [
            self._build_venv_command(),
            self._build_uv_command("Installing the libraries", *pip_install, "-r", str(_REQUIREMENTS_PATH)),
        ]
        if with_networks:
            torch_install = [*pip_install, "--reinstall-package=torch", "-r", str(_NETWORK_REQUIREMENTS_PATH)]
            from_pypi = self._build_uv_command("Installing torch", *torch_install)
            from_torch_index = self._build_uv_command(
                "Installing torch", *torch_install, f"--torch-backend={select_torch_backend()}"
            )
            # A studio's mirror may carry only PyPI's build, and not the GPU builds of PyTorch's index.
            commands.append(from_pypi if wheel_directory else replace(from_torch_index, fallback=from_pypi))
        commands.append(build_setsolve_command("Detecting the GPU", self.python_path, self.data_directory, ["device"]))
        return commands

    def _build_venv_command(self) -> Command:
        return self._build_uv_command(
            "Creating the environment", "venv", "--allow-existing", f"--python={sys.executable}", str(self.directory)
        )

    def _build_uv_command(self, label: str, *arguments: str) -> Command:
        defaults = {
            "UV_CACHE_DIR": str(self.data_directory / "uv-cache"),
            "UV_COMPILE_BYTECODE": "1",  # The first solve then starts as quickly as later ones.
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_SYSTEM_CERTS": "1",
        }
        variables = {name: os.environ.get(name, default) for name, default in defaults.items()}
        return Command(label, [str(self._extract_uv()), *arguments], _INSTALL_REMEDY, variables)

    def _extract_uv(self) -> Path:
        """Blender extracts the wheel too, but without the execute permission."""
        wheel_path = next(_BUNDLED_WHEEL_DIRECTORY.glob("uv-*.whl"), None)
        if wheel_path is None:
            raise SetSolveError(
                f"The uv installer is missing from {_BUNDLED_WHEEL_DIRECTORY}. "
                "Install SetSolve from a release zip, or set Own Python in the add-on's preferences."
            )
        with zipfile.ZipFile(wheel_path) as archive:
            member = next(name for name in archive.namelist() if name.endswith(("/scripts/uv", "/scripts/uv.exe")))
            uv_path = Path(archive.extract(member, self.data_directory / "tools"))
        uv_path.chmod(0o755)
        return uv_path


def _hash_requirements() -> str:
    return hashlib.sha256(_REQUIREMENTS_PATH.read_bytes() + _NETWORK_REQUIREMENTS_PATH.read_bytes()).hexdigest()
