"""Writes dist/setsolve-VERSION-PLATFORM.zip for each platform. Needs only Python and pip."""

import argparse
import json
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV_REQUIREMENT = "uv==0.14.0"
_WHEEL_TAG_BY_PLATFORM = {
    "linux-x64": "manylinux_2_17_x86_64",
    "windows-x64": "win_amd64",
    "macos-arm64": "macosx_11_0_arm64",
}
_WHEEL_DIRECTORY = ROOT / "wheels"
_PACKAGED_DIRECTORIES = ("addon", "inference", "operators", "panels")
_PACKAGED_SUFFIXES = (".py", ".txt")
_PACKAGED_ROOT_FILES = ("__init__.py", "registration.py", "LICENSE", "README.md")


def get_or_download_uv_wheel(platform: str) -> Path:
    wheel_tag = _WHEEL_TAG_BY_PLATFORM[platform]
    pattern = f"{UV_REQUIREMENT.replace('==', '-')}-*{wheel_tag}*.whl"
    if not any(_WHEEL_DIRECTORY.glob(pattern)):
        options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--platform={wheel_tag}"]
        command = [sys.executable, "-m", "pip", "download", *options, f"--dest={_WHEEL_DIRECTORY}", UV_REQUIREMENT]
        subprocess.run(command, check=True)
    return next(_WHEEL_DIRECTORY.glob(pattern))


def list_packaged_files() -> list[Path]:
    paths = [ROOT / name for name in _PACKAGED_ROOT_FILES]
    for name in _PACKAGED_DIRECTORIES:
        paths += [path for path in sorted((ROOT / name).rglob("*")) if path.suffix in _PACKAGED_SUFFIXES]
    return paths


def build_extension_zip(platform: str, output_directory: Path) -> Path:
    """Returns the zip's path. Its manifest lists only `platform` and that platform's uv wheel."""
    wheel_path = get_or_download_uv_wheel(platform)
    manifest = (ROOT / "blender_manifest.toml").read_text("utf-8")
    for key, value in (("platforms", platform), ("wheels", f"./wheels/{wheel_path.name}")):
        manifest = re.sub(rf"(?m)^{key} = .*$", f"{key} = {json.dumps([value])}", manifest)
    output_directory.mkdir(parents=True, exist_ok=True)
    zip_path = output_directory / f"setsolve-{tomllib.loads(manifest)['version']}-{platform.replace('-', '_')}.zip"
    with zipfile.ZipFile(zip_path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("blender_manifest.toml", manifest)
        for path in (*list_packaged_files(), wheel_path):
            archive.write(path, path.relative_to(ROOT))
    return zip_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", choices=_WHEEL_TAG_BY_PLATFORM, action="append", help="all by default")
    parser.add_argument("--output", type=Path, default=ROOT / "dist", metavar="DIR")
    arguments = parser.parse_args()
    for platform in arguments.platform or _WHEEL_TAG_BY_PLATFORM:
        print(build_extension_zip(platform, arguments.output))


if __name__ == "__main__":
    main()
