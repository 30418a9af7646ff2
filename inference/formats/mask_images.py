"""The masks of a result: PNG files in a subdirectory, listed in report.json (docs/formats.md).

The subdirectory is named by a hash of its content, so that it never collides with the user's files, nor with the
masks of the result that it replaces.
"""

import hashlib
import logging
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

logger = logging.getLogger(__name__)

_RELATIVE_PATH_PATTERN = re.compile(r"masks-[0-9a-f]{8}/mask\.([0-9]+)\.png")


def assign_mask_paths(mask_pngs: Mapping[int, bytes]) -> dict[str, bytes]:
    """From PNG data by frame index to PNG data by relative path. The files count the clip's frames from 1."""
    png_by_name = {f"mask.{frame_index + 1:05d}.png": png for frame_index, png in sorted(mask_pngs.items())}
    digest = hashlib.sha256(b"".join(name.encode() + png for name, png in png_by_name.items())).hexdigest()
    return {f"masks-{digest[:8]}/{name}": png for name, png in png_by_name.items()}


def parse_mask_paths(directory: Path, relative_paths: Iterable[str]) -> dict[int, Path]:
    """By frame index. A path that `assign_mask_paths` cannot have produced is ignored."""
    matches = filter(None, map(_RELATIVE_PATH_PATTERN.fullmatch, relative_paths))
    return {int(match[1]) - 1: directory / match[0] for match in matches}


def read_mask_pngs(directory: Path, relative_paths: Iterable[str]) -> dict[int, bytes]:
    """By frame index. A result whose masks were deleted, or not copied with it, is still valid."""
    mask_pngs = {}
    for frame_index, path in parse_mask_paths(directory, relative_paths).items():
        try:
            mask_pngs[frame_index] = path.read_bytes()
        except OSError as error:
            logger.info("Skipped the mask %s: %s", path, error.strerror)
    return mask_pngs


def remove_masks(directory: Path, relative_paths: Iterable[str]) -> None:
    """Also removes their subdirectory, unless it contains other files."""
    for path in parse_mask_paths(directory, relative_paths).values():
        with suppress(OSError):
            path.unlink(missing_ok=True)
            path.parent.rmdir()
