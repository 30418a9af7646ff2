"""Installs the zip into a real Blender on a virtual screen, and runs walkthrough.py there. Linux only.

python tests/gui/run.py DIRECTORY [--root CHROOT] [--fake-network-python PYTHON]

DIRECTORY receives the screenshots, and caches the shots and the wheels for the next run. With --root, DIRECTORY and
PYTHON are paths inside the chroot, for example a Debian 13 with its Blender 4.3.
"""

import argparse
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "scripts"))

from workspace import ensure_solver_venv  # noqa: E402

TIMEOUT_S = 600
# For each file in the zip: regular expressions and their replacements.
BLENDER_4_3_PATCHES = {
    "blender_manifest.toml": [(r"4\.5\.0", "4.3.0")],
    "addon/properties/property_groups.py": [(r"PATH_OPTIONS = .*", "PATH_OPTIONS = set()")],
    "addon/drawing/preview_overlay.py": [("POINT_FLAT_COLOR", "FLAT_COLOR")],
    "addon/scene/keyframes.py": [
        (r"(\S+)\.fcurve_ensure_for_datablock\(owner, (.*)", r"\1.fcurves.find(\2 or \1.fcurves.new(\2"),
        (r"anim_utils\.action_get.*", "animation_data.action"),
    ],
}
# The Python API cannot expand a collapsed panel.
EXPANDED_PANEL_PATCHES = {"panels/hand_off.py": [(r'\{"DEFAULT_CLOSED"\}', "set()")]}


def write_patched_zip(output_directory, patches):
    subprocess.run(
        [sys.executable, ROOT / "scripts/build.py", "--platform=linux-x64", f"--output={output_directory}"], check=True
    )
    zip_path = next(output_directory.glob("setsolve-*.zip"))
    with zipfile.ZipFile(zip_path) as source, zipfile.ZipFile(output_directory / "patched.zip", "w") as target:
        assert set(patches) <= set(source.namelist()), list(patches)
        for name in source.namelist():
            content = source.read(name)
            for pattern, replacement in patches.get(name, ()):
                content, match_count = re.subn(pattern.encode(), replacement.encode(), content)
                assert match_count, (name, pattern)
            target.writestr(name, content)
    zip_path.unlink()


def run_tool(*arguments):
    subprocess.run(
        [ensure_solver_venv(for_tests=True), "-m", "support.tool", *arguments], cwd=ROOT / "tests", check=True
    )


def prepare_directory(directory, shot_names):
    for name in ("home", "blender", "tests", "photos"):
        shutil.rmtree(directory / name, ignore_errors=True)
    for stale_path in (*directory.glob("*.nk"), *directory.glob("*.png")):
        stale_path.unlink()
    (directory / "blender").mkdir()
    shutil.copytree(ROOT / "tests", directory / "tests", ignore=shutil.ignore_patterns("golden"))
    for shot_name in shot_names:
        run_tool("render", shot_name, directory)
    run_tool("stills", directory / "orbit" / "clip.mp4", directory / "photos", "1", "9")
    wheelhouse_options = [directory / "wheels", "--platform=linux-x64", "--blender=5.2"]
    subprocess.run([sys.executable, ROOT / "scripts/wheelhouse.py", *wheelhouse_options], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--root", type=Path)
    parser.add_argument(
        "--fake-network-python", help="a Python with torch and this checkout, for Online3R's live preview"
    )
    arguments = parser.parse_args()
    guest_directory = arguments.directory.absolute()
    host_directory = arguments.root / guest_directory.relative_to("/") if arguments.root else guest_directory
    if any(host_directory.glob("*")) and not (host_directory / "patched.zip").exists():
        sys.exit(f"{host_directory} contains other files. Choose a new directory.")
    host_directory.mkdir(parents=True, exist_ok=True)

    variables = [f"SETSOLVE_HOME={guest_directory / 'home'}", f"BLENDER_USER_RESOURCES={guest_directory / 'blender'}"]
    if arguments.fake_network_python:
        variables.append(f"STAND_IN_PYTHON={arguments.fake_network_python}")
    chroot_command = ["chroot", arguments.root] if arguments.root else []
    blender_command = [*chroot_command, "env", "-u", "SETSOLVE_PYTHON", *variables, "blender"]
    is_blender_4_3 = b"Blender 4.3" in subprocess.check_output([*blender_command, "--version"])
    write_patched_zip(host_directory, EXPANDED_PANEL_PATCHES | (BLENDER_4_3_PATCHES if is_blender_4_3 else {}))
    prepare_directory(host_directory, ["orbit", "loop"] if arguments.fake_network_python else ["orbit"])
    install_options = ["--command", "extension", "install-file", "-r", "user_default", "-e"]
    subprocess.run([*blender_command, *install_options, guest_directory / "patched.zip"], check=True)

    xvfb_command = ["xvfb-run", "-a", "-s", f"-screen 0 1600x1150x24 -ac -fbdir {host_directory}"]
    window_options = ["--enable-event-simulate", "-p", "0", "0", "1600", "1150"]
    script_options = ["--python", guest_directory / "tests/gui/walkthrough.py", "--", guest_directory]
    command = [*xvfb_command, *blender_command, *window_options, *script_options]
    sys.exit(subprocess.run(command, check=False, timeout=TIMEOUT_S).returncode)


if __name__ == "__main__":
    main()
