"""Every name that a release made public still exists. Additions are allowed.

The names are read from the public interfaces: the command's --help, a solve's output and Blender's RNA.
To extend the snapshot for a release, run this file with SETSOLVE_UPDATE_PUBLIC_NAMES=1. No name is ever removed.
"""

import json
import os
import re
import subprocess

import bpy
import pytest

from support.paths import ROOT

SNAPSHOT_PATH = ROOT / "tests" / "released" / "public_names.json"


def run_setsolve(*arguments):
    command = [os.environ["SETSOLVE_PYTHON"], "-I", ROOT / "inference" / "launch.py", *arguments]
    environment = os.environ | {"COLUMNS": "1000", "NO_COLOR": "1"}
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True, timeout=300).stdout


def assert_released_names_exist(section, names):
    snapshot = json.loads(SNAPSHOT_PATH.read_text())
    if os.environ.get("SETSOLVE_UPDATE_PUBLIC_NAMES"):
        snapshot[section] = sorted({*snapshot.get(section, ()), *names})
        SNAPSHOT_PATH.write_text(json.dumps(snapshot, indent=1) + "\n")
    assert sorted(set(snapshot[section]) - set(names)) == []


def list_choices(text):
    match = re.search(r"\{(.*?)\}", text)
    return match[1].split(",") if match else []


def list_command_names(command):
    """Yields "solve", "solve --engine" and "solve --engine tracks", and likewise for positional arguments."""
    yield command
    for invocation in re.findall(r"^  (\S+(?: \S+)*)", run_setsolve(command, "--help"), re.MULTILINE):
        prefixes = [f"{command} {option}" for option in re.findall(r"(?<!\S)--?\w[\w-]*", invocation)]
        yield from prefixes
        for prefix in prefixes or [command]:
            yield from (f"{prefix} {choice}" for choice in list_choices(invocation))


def list_key_paths(value, prefix):
    if isinstance(value, list):
        for item in value:
            yield from list_key_paths(item, prefix)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{prefix}/{key}"
            yield from list_key_paths(item, f"{prefix}/{key}")


def list_property_names(struct, prefix):
    """Includes each enum item's number, since that is what a .blend file stores."""
    for definition in struct.properties:
        if not definition.is_runtime:
            continue
        path = f"{prefix}.{definition.identifier}"
        yield f"{path}: {definition.type}"
        if definition.type == "ENUM":
            yield from (f"{path}: {item.identifier} = {item.value}" for item in definition.enum_items)
        elif definition.type in ("POINTER", "COLLECTION") and is_property_group(definition.fixed_type):
            yield from list_property_names(definition.fixed_type, path)


def is_property_group(struct):
    return struct.base is not None and struct.base.identifier == "PropertyGroup"


@pytest.mark.newest_only
def test_released_commands_options_and_choices_exist():
    commands = list_choices(run_setsolve("--help"))
    assert_released_names_exist("commands", [name for command in commands for name in list_command_names(command)])


@pytest.mark.newest_only
def test_released_json_keys_exist(render_movie, tmp_path):
    output_directory = tmp_path / "result"
    options = ("--engine=tracks", "--end=6", "--no-cache", "--progress=json")
    stdout = run_setsolve("solve", render_movie("small"), "-o", output_directory, *options)
    documents = {name: json.loads((output_directory / name).read_bytes()) for name in ("cameras.json", "report.json")}
    documents["progress"] = [json.loads(line) for line in stdout.splitlines()]
    names = [path for name, document in documents.items() for path in list_key_paths(document, name)]
    assert_released_names_exist("json_keys", names)


def test_released_operators_and_their_properties_exist():
    names = []
    for name in dir(bpy.ops.setsolve):
        operator_id = f"setsolve.{name}"
        names += [operator_id, *list_property_names(getattr(bpy.ops.setsolve, name).get_rna_type(), operator_id)]
    assert_released_names_exist("operators", names)


def test_released_scene_object_and_preference_properties_exist():
    (addon_entry,) = (entry for entry in bpy.context.preferences.addons if entry.module.endswith(".setsolve"))
    groups = {
        "Scene.setsolve": bpy.context.scene.setsolve,
        "Object.setsolve": bpy.context.scene.camera.setsolve,
        "preferences": addon_entry.preferences,
    }
    names = [name for prefix, group in groups.items() for name in list_property_names(group.bl_rna, prefix)]
    assert_released_names_exist("properties", names)
