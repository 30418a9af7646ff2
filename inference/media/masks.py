"""Exclusion masks, from the footage's alpha channel or from separate files. True marks a pixel to ignore."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from ..common.arrays import BoolArray
from ..common.errors import SetSolveError
from .image_files import IMAGE_SUFFIXES
from .image_listing import list_images
from .movie import open_movie
from .shot import Frame, FrameRange, Shot
from .stills import create_stills_shot

logger = logging.getLogger(__name__)

_MAX_RELATIVE_ASPECT_ERROR = 0.02
_BINARY_THRESHOLD = 128  # of 255


def attach_alpha_mask(shot: Shot, invert: bool = False) -> Shot:
    """A copy of `shot` whose transparent pixels are masked."""
    if (decode_alpha := shot.decode_alpha) is None:
        raise SetSolveError(
            f"{shot.source_path.name} has no alpha channel to use as a mask. Choose mask images instead."
        )

    def decode_masks(frames: Sequence[Frame]) -> Iterator[BoolArray]:
        return ((alpha < _BINARY_THRESHOLD) != invert for alpha in decode_alpha(frames))

    return replace(shot, decode_masks=decode_masks, is_mask_inverted=invert)


def attach_mask(shot: Shot, path: Path, invert: bool = False) -> Shot:
    """A copy of `shot`, masked where the image at `path` is white or, if that image has transparency, opaque."""
    mask_shot = _open_mask_shot(path.absolute())
    mask_by_frame_index = {}
    for frame, mask_frame in zip(shot.frames, _match_mask_frames(shot, mask_shot), strict=True):
        _check_aspect_ratio(frame, mask_frame)
        mask_by_frame_index[frame.frame_index] = mask_frame

    def decode_masks(frames: Sequence[Frame]) -> Iterator[BoolArray]:
        # A mask that applies to consecutive frames is decoded once.
        runs = [list(run) for _, run in groupby(mask_by_frame_index[frame.frame_index] for frame in frames)]
        mask_frames = [run[0] for run in runs]
        alphas = mask_shot.decode_alpha(mask_frames) if mask_shot.decode_alpha else [None] * len(runs)
        for run, color, alpha in zip(runs, mask_shot.decode_images(mask_frames), alphas, strict=True):
            coverage = alpha if alpha is not None and alpha.min() < _BINARY_THRESHOLD else color.max(axis=2)
            yield from [(coverage >= _BINARY_THRESHOLD) != invert] * len(run)

    mask_paths = [mask_frame.path for mask_frame in mask_shot.frames]
    return replace(shot, decode_masks=decode_masks, mask_paths=mask_paths, is_mask_inverted=invert)


def _open_mask_shot(path: Path) -> Shot:
    if not path.exists():
        raise SetSolveError(f"The mask {path} does not exist. Choose an image, a sequence, a directory or a movie.")
    if path.is_dir():
        listing = list_images(path, as_photos=True, include_subdirectories=False)
        return create_stills_shot(listing, listing.images, auto_exposure=False)
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        return open_movie(path, FrameRange())
    listing = list_images(path)
    images = [image for image in listing.images if listing.is_sequence or image.path == path]
    return create_stills_shot(listing, images, auto_exposure=False)


def _check_aspect_ratio(frame: Frame, mask_frame: Frame) -> None:
    width, height = frame.size
    mask_width, mask_height = mask_frame.size
    if abs(mask_width * height / (mask_height * width) - 1) > _MAX_RELATIVE_ASPECT_ERROR:
        raise SetSolveError(
            f"The mask {mask_frame.path.name} is {mask_width}x{mask_height}, which is not the aspect ratio of the "
            f"footage ({width}x{height}). Export it at the footage's resolution."
        )


def _match_mask_frames(shot: Shot, mask_shot: Shot) -> list[Frame]:
    """The mask of each frame of `shot`: matched by file name, else by frame number, else by frame index."""
    if len(mask_shot) == 1:
        return [mask_shot.frames[0]] * len(shot)
    match_key = "file name"
    matches = _match_by_file_name(shot, mask_shot)
    if not any(matches):
        if _has_compatible_frame_numbers(shot, mask_shot):
            match_key = "frame number"
            mask_by_number = {mask.frame_number: mask for mask in mask_shot.frames}
            matches = [mask_by_number.get(frame.frame_number) for frame in shot.frames]
        else:
            match_key = "frame index"
            mask_by_index = {mask.frame_index: mask for mask in mask_shot.frames}
            matches = [mask_by_index.get(frame.frame_index) for frame in shot.frames]
    logger.info("Matching %d masks to %d frames by %s", len(mask_shot), len(shot), match_key)
    for frame, mask in zip(shot.frames, matches, strict=True):
        if mask is None:
            frame_label = f"frame {frame.frame_number}" if shot.is_clip else frame.path.name
            raise SetSolveError(
                f"The mask {mask_shot.source_path.name} has no image for {frame_label}. "
                "Provide one for every frame, black where nothing is to be ignored."
            )
    return [mask for mask in matches if mask]


def _match_by_file_name(shot: Shot, mask_shot: Shot) -> list[Frame | None]:
    if shot.is_movie or mask_shot.is_movie:
        return [None] * len(shot)
    masks_by_stem = defaultdict(list)
    for mask in mask_shot.frames:
        masks_by_stem[mask.path.stem.lower()].append(mask)

    def find_mask(path: Path) -> Frame | None:
        # COLMAP's mask names include the image's suffix: IMG_1.jpg.png
        masks = masks_by_stem[path.stem.lower()] or masks_by_stem[path.name.lower()]
        # Photos in different subdirectories may have the same name.
        return max(masks, key=lambda mask: mask.path.parent.name == path.parent.name, default=None)

    return [find_mask(frame.path) for frame in shot.frames]


def _has_compatible_frame_numbers(shot: Shot, mask_shot: Shot) -> bool:
    """True for overlapping ranges, such as masks with handles, unless only the masks are numbered from 0."""
    clip_start = shot.frames[0].frame_number - shot.frames[0].frame_index
    mask_start = mask_shot.frames[0].frame_number
    overlaps = max(clip_start, mask_start) <= min(shot.frames[-1].frame_number, mask_shot.frames[-1].frame_number)
    return overlaps and (mask_start != 0 or clip_start == 0)
