"""Downloads the wheels of the add-on's libraries into a directory, for installation on an offline machine."""

import argparse
from pathlib import Path
from typing import NamedTuple

from workspace import BLENDERS, NETWORK_REQUIREMENTS_PATH, SOLVER_REQUIREMENTS_PATH, ensure_solver_venv, run_command


class Platform(NamedTuple):
    uv_target: str
    wheel_tags: list[str]
    """The platform tags that pip accepts."""


_PLATFORMS = {
    "windows-x64": Platform("x86_64-pc-windows-msvc", ["win_amd64"]),
    "macos-arm64": Platform("aarch64-apple-darwin", ["macosx_14_0_arm64"]),
    "linux-x64": Platform(
        "x86_64-manylinux_2_28",
        ["manylinux2014_x86_64", *(f"manylinux_2_{glibc_minor}_x86_64" for glibc_minor in range(17, 29))],
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, metavar="DIR")
    parser.add_argument("--platform", choices=_PLATFORMS, required=True)
    parser.add_argument("--blender", choices=BLENDERS, required=True)
    parser.add_argument("--networks", action="store_true", help="include torch")
    parser.add_argument("--torch-index", metavar="URL", help="PyTorch's index of a CUDA build, which Windows needs")
    arguments = parser.parse_args()
    platform = _PLATFORMS[arguments.platform]
    python_version = BLENDERS[arguments.blender]
    requirement_paths = [SOLVER_REQUIREMENTS_PATH]
    if arguments.networks:
        requirement_paths.append(NETWORK_REQUIREMENTS_PATH)
    common_options = ["--quiet", f"--python-version={python_version}"]
    if arguments.torch_index:
        common_options.append(f"--extra-index-url={arguments.torch_index}")
    output_directory = arguments.output_directory.absolute()
    output_directory.mkdir(parents=True, exist_ok=True)
    python = ensure_solver_venv(for_tests=False)

    # pip evaluates environment markers for the host, so uv first resolves them for the target platform.
    pins_path = output_directory / f"setsolve-{arguments.platform}-{python_version}.txt"
    compile_command: tuple[str | Path, ...] = (python, "-m", "uv", "pip", "compile", *common_options)
    compile_options = (f"--python-platform={platform.uv_target}", "--index-strategy=unsafe-best-match")
    run_command(
        *compile_command, *compile_options, *requirement_paths, "-o", pins_path, MACOSX_DEPLOYMENT_TARGET="14.0"
    )

    download_command: tuple[str | Path, ...] = (python, "-m", "pip", "download", *common_options)
    download_options = ("--no-deps", "--only-binary=:all:", *(f"--platform={tag}" for tag in platform.wheel_tags))
    run_command(*download_command, *download_options, f"--dest={output_directory}", "-r", pins_path)
    print(f"The wheels are in {output_directory}")


if __name__ == "__main__":
    main()
