"""preview-NUMBER.npz: the state of a running solve, which the worker writes and the viewport reads."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..common.arrays import ByteArray, FloatArray

_DIGIT_COUNT = 9  # Zero-padded, so that the file names sort by number.


@dataclass(frozen=True)
class Preview:
    """Positions are in the scene's world axes (Z up)."""

    frame_count: int
    """The number of frames that the result would have if the solve stopped now."""
    camera_path: FloatArray  # (camera_count, 3) camera centres
    frustum: FloatArray  # (5, 3) the latest camera's centre and image corners
    points: FloatArray  # (N, 3)
    colors: ByteArray  # (N, 3) sRGB


def write_preview(directory: Path, preview: Preview) -> None:
    """Writes a new file and deletes the previous ones, since Windows cannot replace a file that is open."""
    directory.mkdir(parents=True, exist_ok=True)
    previous_paths = _list_previews(directory)
    number = int(previous_paths[-1].stem[-_DIGIT_COUNT:]) + 1 if previous_paths else 0
    staging_path = directory / f"preview-{number:0{_DIGIT_COUNT}d}.part"
    with staging_path.open("wb") as file:
        # The keywords are the stored array names (docs/formats.md).
        np.savez(
            file,
            frames=preview.frame_count,
            path=preview.camera_path,
            frustum=preview.frustum,
            points=preview.points,
            colours=preview.colors,
        )
    staging_path.rename(staging_path.with_suffix(".npz"))
    for path in previous_paths:
        with suppress(PermissionError):
            path.unlink()


def find_latest_preview(directory: Path) -> Path | None:
    return max(_list_previews(directory), default=None)


def read_preview(path: Path) -> Preview:
    with np.load(path) as arrays:
        return Preview(
            frame_count=int(arrays["frames"]),
            camera_path=arrays["path"],
            frustum=arrays["frustum"],
            points=arrays["points"],
            colors=arrays["colours"],
        )


def _list_previews(directory: Path) -> list[Path]:
    return sorted(directory.glob(f"preview-{'[0-9]' * _DIGIT_COUNT}.npz"))
