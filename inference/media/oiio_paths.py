"""Paths for OpenImageIO, whose Python bindings accept only valid Unicode."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def open_utf8_path(path: Path) -> Iterator[str]:
    """`path`, or a temporary symbolic link to it if its bytes are not UTF-8, as on an old Linux file server."""
    if os.fsencode(path) == str(path).encode(errors="ignore"):
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as directory:
        link_path = Path(directory) / f"image{path.suffix}"
        link_path.symlink_to(path.absolute())
        yield str(link_path)
