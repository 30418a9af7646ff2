"""An Open Job Description template with one task per shot, which a render farm schedules."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ...common.atomic_write import create_atomically
from .shots import BatchShot

_BRACE_PARAMETERS = {"OpenBrace": "{", "CloseBrace": "}"}


def write_job_template(shots: Sequence[BatchShot], solve_options: Sequence[str], path: Path) -> None:
    template = {
        "specificationVersion": "jobtemplate-2023-09",
        "name": "SetSolve",
        "parameterDefinitions": _build_job_parameters(),
        "steps": [_build_solve_step(shots, solve_options)],
    }
    with create_atomically(path) as staging_path:
        staging_path.write_text(json.dumps(template, indent=1, ensure_ascii=False), "utf-8", "backslashreplace")


def _build_job_parameters() -> list[dict[str, Any]]:
    command_parameter = {
        "name": "SetSolve",
        "type": "STRING",
        "default": "setsolve",
        "description": "The command on the workers",
    }
    brace_parameters = [
        {
            "name": name,
            "type": "STRING",
            "default": brace,
            "allowedValues": [brace],
            "description": "Escapes this character in paths and options",
        }
        for name, brace in _BRACE_PARAMETERS.items()
    ]
    return [command_parameter, *brace_parameters]


def _build_solve_step(shots: Sequence[BatchShot], solve_options: Sequence[str]) -> dict[str, Any]:
    """The arguments go to the command directly, without a shell."""
    arguments = ["solve", "{{Task.Param.Footage}}", "--output={{Task.Param.Result}}", "--skip-finished"]
    arguments += map(_escape_braces, solve_options)
    return {
        "name": "Solve",
        "parameterSpace": {
            "taskParameterDefinitions": [
                _build_path_parameter("Footage", (shot.footage_path for shot in shots)),
                _build_path_parameter("Result", (shot.result_directory for shot in shots)),
            ],
            "combination": "(Footage, Result)",
        },
        "script": {"actions": {"onRun": {"command": "{{Param.SetSolve}}", "args": arguments}}},
    }


def _build_path_parameter(name: str, paths: Iterable[Path]) -> dict[str, Any]:
    """The type PATH makes the farm apply each worker's path mapping."""
    return {"name": name, "type": "PATH", "range": [_escape_braces(str(path)) for path in paths]}


def _escape_braces(text: str) -> str:
    """`{{` starts an expression and has no escape sequence, but a substituted parameter is not expanded again."""
    return text.translate({ord(brace): "{{Param." + name + "}}" for name, brace in _BRACE_PARAMETERS.items()})
