"""Finds the image files of a shot, and parses their frame numbers from the file names."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from ..common.errors import SetSolveError
from .image_files import PHOTO_SUFFIXES, find_image_files, iterate_image_subdirectories

# The weight of a name pattern whose number is not the last in the file name. That of the last is 1.
_NON_FINAL_NUMBER_WEIGHT = 0.45
# Numbers that span a wider range than this per file are dates or shutter counts, not frame numbers.
_MAX_NUMBER_SPAN_PER_FILE = 2
# A sequence with this many frames for each other image excludes those images, such as a thumbnail or a slate.
_MIN_FRAMES_PER_UNRELATED_FILE = 20


@dataclass(frozen=True)
class ImageFile:
    frame_index: int
    frame_number: int
    path: Path


@dataclass(frozen=True)
class ImageListing:
    images: list[ImageFile]
    is_sequence: bool
    """Whether the file names differ only in a frame number."""
    is_playable_in_blender: bool = True
    """Blender requires the frame number to be the last number in the file name, and not negative."""
    excluded_names: tuple[str, ...] = ()
    """The images in the directory that are not listed, and the subdirectories whose images are not."""


@dataclass(frozen=True)
class _ParsedName:
    """A file name with one of its numbers interpreted as the frame number."""

    pattern: tuple[str, ...]
    """The rest of the name, and the directory, which the files of a sequence have in common."""
    frame_number: int | None
    is_last_number: bool


def list_images(source_path: Path, as_photos: bool = False, include_subdirectories: bool = True) -> ImageListing:
    """The numbered sequence that `source_path` belongs to, or else all images in its directory.

    If `source_path` is a directory, this includes the subdirectories that hold more of the same shot.
    """
    is_directory = source_path.is_dir()
    directory = source_path if is_directory else source_path.parent
    paths = find_image_files(directory, None if is_directory else source_path)
    if not is_directory:
        if source_path not in paths:
            raise SetSolveError(f"{source_path} is not an image file in a supported format.")
        parsed_names = _parse_names(paths)
        sequence_paths = [path for path in paths if parsed_names[path].pattern == parsed_names[source_path].pattern]
        listing = _list_by_frame_number(sequence_paths, parsed_names)
        if listing.is_sequence and len(listing.images) > 1:
            return listing
        # Photos with arbitrary or timestamp names form no sequence, so one file selects its whole directory.
        as_photos = True
    subdirectories = list(iterate_image_subdirectories(directory)) if include_subdirectories or not paths else []
    if not paths and not subdirectories:
        raise SetSolveError(
            f"The directory {directory} contains no images. Choose a movie file, or a directory of frames or photos."
        )
    if is_directory and len(paths) < 2:
        listing = _list_paths(directory, [*paths, *chain(*subdirectories)], as_photos)
    else:
        listing = _list_paths(directory, paths, as_photos)
        is_sequence = listing.is_sequence and not as_photos
        selected = [files for files in subdirectories if is_directory and _is_same_shot(paths, files, is_sequence)]
        if selected:
            listing = _list_in_order([*paths, *chain(*selected)])
    listed_paths = {image.path for image in listing.images}
    excluded_names = [path.name for path in paths if path not in listed_paths] + [
        f"{files[0].parent.relative_to(directory).as_posix()}/"
        for files in subdirectories
        if not listed_paths.issuperset(files)
    ]
    return replace(listing, excluded_names=tuple(excluded_names))


def _is_same_shot(paths: list[Path], subdirectory_paths: list[Path], is_sequence: bool) -> bool:
    """Files of the same names are copies, such as proxies. Only photos from the same camera continue a sequence."""
    stems = {path.stem for path in paths}
    if sum(path.stem in stems for path in subdirectory_paths) > len(subdirectory_paths) / 2:
        return False
    templates, subdirectory_templates = (
        {re.sub(r"[0-9]+", "#", path.name.lower()) for path in group if path.suffix.lower() in PHOTO_SUFFIXES}
        for group in (paths, subdirectory_paths)
    )
    return not is_sequence or bool(templates & subdirectory_templates)


def _list_paths(directory: Path, paths: list[Path], as_photos: bool) -> ImageListing:
    parsed_names = _parse_names(paths)
    groups: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for path in paths:
        groups[parsed_names[path].pattern].append(path)

    def get_frame_numbers(group: list[Path]) -> set[int | None]:
        return {parsed_names[path].frame_number for path in group} - {None}

    largest, *others = sorted(groups.values(), key=len, reverse=True)
    if not as_photos and others and len(others[0]) > 1 and get_frame_numbers(largest) & get_frame_numbers(others[0]):
        names = " and ".join(str(group[0].relative_to(directory)) for group in (largest, others[0]))
        raise SetSolveError(
            f"The directory {directory} contains more than one sequence ({names}). "
            "Choose a file of the sequence to solve, or set the kind of footage to photos."
        )
    if not others or (not as_photos and len(largest) >= _MIN_FRAMES_PER_UNRELATED_FILE * sum(map(len, others))):
        return _list_by_frame_number(largest, parsed_names)
    return _list_in_order(paths)


def _list_by_frame_number(paths: list[Path], parsed_names: dict[Path, _ParsedName]) -> ImageListing:
    """Falls back to the order of `paths` if the numbers are missing, repeated or too sparse."""
    path_by_number = {number: path for path in paths if (number := parsed_names[path].frame_number) is not None}
    numbers = sorted(path_by_number)
    if len(numbers) != len(paths) or numbers[-1] - numbers[0] >= _MAX_NUMBER_SPAN_PER_FILE * len(paths):
        return _list_in_order(paths)
    images = [ImageFile(number - numbers[0], frame_number=number, path=path_by_number[number]) for number in numbers]
    is_playable = parsed_names[paths[0]].is_last_number and numbers[0] >= 0
    return ImageListing(images, is_sequence=True, is_playable_in_blender=is_playable)


def _list_in_order(paths: list[Path]) -> ImageListing:
    images = [ImageFile(frame_index=index, frame_number=index + 1, path=path) for index, path in enumerate(paths)]
    return ImageListing(images, is_sequence=False)


def _parse_names(paths: list[Path]) -> dict[Path, _ParsedName]:
    """The frame number is the last number, unless an earlier one's pattern matches far more files (s.1001_v02.exr)."""
    candidates_by_path = {path: _list_parse_candidates(path) for path in paths}
    zero_patterns = {name.pattern for name in chain(*candidates_by_path.values()) if name.frame_number == 0}
    candidates_by_path = {
        path: [_parse_sign(name, zero_patterns) for name in candidates]
        for path, candidates in candidates_by_path.items()
    }
    file_counts = Counter(name.pattern for candidates in candidates_by_path.values() for name in candidates)

    def score_candidate(name: _ParsedName) -> float:
        return file_counts[name.pattern] * (1 if name.is_last_number else _NON_FINAL_NUMBER_WEIGHT)

    return {path: max(candidates, key=score_candidate) for path, candidates in candidates_by_path.items()}


def _parse_sign(name: _ParsedName, zero_patterns: set[tuple[str, ...]]) -> _ParsedName:
    """A hyphen is a separator, unless it follows a dot (s.-001.exr) or the sequence has a frame 0 without it."""
    prefix, *rest = name.pattern
    signed_pattern = (prefix.removesuffix("-"), *rest)
    if name.frame_number and prefix.endswith("-") and (prefix.endswith(".-") or signed_pattern in zero_patterns):
        return replace(name, pattern=signed_pattern, frame_number=-name.frame_number)
    return name


def _list_parse_candidates(path: Path) -> list[_ParsedName]:
    """One for each number in the file name, from the last to the first."""
    matches = list(re.finditer(r"[0-9]+", path.stem))
    if not matches:
        return [_ParsedName(pattern=(str(path),), frame_number=None, is_last_number=True)]
    return [
        _ParsedName(
            pattern=(path.stem[: match.start()], path.stem[match.end() :], path.suffix.lower(), str(path.parent)),
            frame_number=int(match[0]),
            is_last_number=match is matches[-1],
        )
        for match in reversed(matches)
    ]
