"""Finds the image files in a directory and in its subdirectories."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PHOTO_SUFFIXES = frozenset({".avif", ".dng", ".heic", ".heif", ".hif", ".jpeg", ".jpg"})
IMAGE_SUFFIXES = PHOTO_SUFFIXES | frozenset(
    {".bmp", ".cin", ".dpx", ".exr", ".hdr", ".jp2", ".jxl", ".png", ".tga", ".tif", ".tiff", ".webp"}
)

# Cameras and converters save these beside another image of the same name. That one is read, as Blender can show it.
_DUPLICATE_SUFFIXES = frozenset({".avif", ".dng", ".jp2", ".jxl"})
_MAX_SUBDIRECTORY_DEPTH = 3
# Hidden and system directories, and those of data that is derived from the footage.
_IGNORED_DIRECTORY_PATTERN = re.compile(
    r"^[.@$]|^__MACOSX$|(?<![a-z])(mask|matte|depth|thumb|thumbnail|thmbnl|proxy|proxie|preview|cache)s?(?![a-z])",
    re.IGNORECASE,
)


def find_image_files(directory: Path, selected_path: Path | None = None) -> list[Path]:
    """In natural order, without hidden files and duplicates in another format than that of `selected_path`."""
    paths = [
        path
        for path in sorted(directory.iterdir(), key=_get_natural_sort_key)
        if path.suffix.lower() in IMAGE_SUFFIXES and (path == selected_path or not path.name.startswith("."))
    ]
    duplicate_suffixes = IMAGE_SUFFIXES - {selected_path.suffix.lower()} if selected_path else _DUPLICATE_SUFFIXES
    stems = {path.stem for path in paths if path.suffix.lower() not in duplicate_suffixes}
    return [path for path in paths if path.suffix.lower() not in duplicate_suffixes or path.stem not in stems]


def iterate_image_subdirectories(directory: Path, max_depth: int = _MAX_SUBDIRECTORY_DEPTH) -> Iterator[list[Path]]:
    """The image files of each readable subdirectory that has any."""
    for path in sorted(directory.iterdir(), key=_get_natural_sort_key) if max_depth else ():
        if path.suffix.lower() not in IMAGE_SUFFIXES and not _IGNORED_DIRECTORY_PATTERN.search(path.name):
            with suppress(OSError):  # not a directory, or no permission
                if image_paths := find_image_files(path):
                    yield image_paths
                yield from iterate_image_subdirectories(path, max_depth - 1)


def _get_natural_sort_key(path: Path) -> list[str]:
    return [token.zfill(24) if token.isdigit() else token.lower() for token in re.split(r"(\d+)", path.name)]
