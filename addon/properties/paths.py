"""Conversion between Blender's path properties ("//" is the .blend file's directory) and absolute paths."""

import os
from contextlib import suppress
from pathlib import Path

import bpy

from ...inference.common.errors import SetSolveError


def expand_path(path: str, library: bpy.types.Library | None = None) -> Path:
    """Expands "//" and "~". Symbolic links stay: a virtual environment's Python works only under the link's name."""
    return Path(os.path.abspath(Path(bpy.path.abspath(path, library=library)).expanduser()))  # noqa: PTH100


def to_absolute_path(path: str, library: bpy.types.Library | None = None) -> Path:
    """Like expand_path, but rejects a "//" path while the .blend file is unsaved."""
    if path.startswith("//") and not (library or bpy.data.filepath):
        raise SetSolveError(
            f"{path} is relative to a .blend file that is not saved. Save the file first, or give an absolute path."
        )
    return expand_path(path, library)


def to_blend_relative_path(path: str) -> str:
    """Follows Blender's Relative Paths preference, so that a project can be moved together with its footage."""
    if bpy.data.filepath and bpy.context.preferences.filepaths.use_relative_paths:
        with suppress(ValueError):  # Raised for a path on another Windows drive.
            return bpy.path.relpath(path)
    return path
