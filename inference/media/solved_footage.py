"""Reopens the footage of a stored result."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from ..common.errors import SetSolveError
from .image_listing import ImageFile, ImageListing
from .loader import open_shot
from .shot import FrameRange, Shot
from .stills import create_stills_shot


class SolvedFrame(Protocol):
    """The fields of a stored frame that identify its image."""

    @property
    def file_path(self) -> str: ...
    @property
    def frame_index(self) -> int: ...
    @property
    def frame_number(self) -> int: ...
    @property
    def w(self) -> int: ...
    @property
    def h(self) -> int: ...


class SolvedFootage(Protocol):
    """The fields of a stored result that identify its footage."""

    @property
    def source(self) -> str: ...
    @property
    def is_movie(self) -> bool: ...
    @property
    def is_clip(self) -> bool: ...
    @property
    def frames(self) -> Sequence[SolvedFrame]: ...


def open_solved_footage(record: SolvedFootage) -> Shot:
    """A Shot whose frames correspond one to one to `record.frames`."""
    for path in dict.fromkeys(Path(frame.file_path) for frame in record.frames):
        if not path.exists():
            raise SetSolveError(f"The footage {path} is missing. Restore it, or solve it again at its new path.")
    if record.is_movie:
        frame_range = FrameRange(start=record.frames[0].frame_index + 1, end=record.frames[-1].frame_index + 1)
        shot = open_shot(Path(record.source), frame_range)
        solved_frame_indices = {frame.frame_index for frame in record.frames}
        shot = replace(shot, frames=[frame for frame in shot.frames if frame.frame_index in solved_frame_indices])
    else:
        images = [ImageFile(frame.frame_index, frame.frame_number, Path(frame.file_path)) for frame in record.frames]
        shot = create_stills_shot(ImageListing(images, is_sequence=record.is_clip), images)
    if shot.frame_sizes.tolist() != [[frame.w, frame.h] for frame in record.frames]:
        raise SetSolveError(
            f"The resolution or frame count of {shot.source_path.name} has changed since it was solved. Solve it again."
        )
    return shot
