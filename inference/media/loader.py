"""The package's entry point: opens a path as a Shot."""

import logging
from pathlib import Path

from ..common.errors import SetSolveError
from .image_files import IMAGE_SUFFIXES
from .movie import open_movie
from .shot import FrameRange, Shot
from .spherical import check_not_equirectangular
from .stills import open_stills

logger = logging.getLogger(__name__)


def open_shot(path: Path, frame_range: FrameRange | None = None, as_photos: bool = False) -> Shot:
    """`path` is a movie, a directory, or any file of a numbered sequence. Raises SetSolveError if it is unusable."""
    path = path.absolute()
    if not path.exists():
        raise SetSolveError(f"{path} does not exist. Choose a movie, a directory, or a file of a numbered sequence.")
    if path.is_file() and path.stat().st_size == 0:
        raise SetSolveError(f"{path.name} is empty (0 bytes). Copy or export it again.")
    if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
        shot = open_stills(path, frame_range or FrameRange(), as_photos)
    else:
        shot = open_movie(path, frame_range or FrameRange())
    check_not_equirectangular(shot)
    logger.info(
        "Opened %s: %d frames (%d to %d), %dx%d, %.3f fps, pixel aspect %.3f, is_movie=%s, is_numbered=%s",
        shot.source_path.name,
        len(shot),
        shot.frames[0].frame_number,
        shot.frames[-1].frame_number,
        *shot.frames[0].size,
        shot.fps,
        shot.pixel_aspect,
        shot.is_movie,
        shot.is_numbered,
    )
    return shot
