"""The footage as later stages see it: frame metadata, decoders, and the limits on size and length."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path

import numpy as np

from ..common.arrays import BoolArray, ByteArray, IntArray
from ..common.diagnostics import Diagnostic
from ..common.errors import SetSolveError, UnreadableImageError
from ..common.stage_cache import get_file_fingerprints
from ..geometry.intrinsics import FULL_FRAME_WIDTH_MM

GpsPosition = tuple[float, float, float]
"""Latitude and longitude in degrees, and altitude in metres."""

DEFAULT_FPS = 24.0
MAX_FRAME_COUNT = 20_000
MAX_PIXEL_COUNT = 12_288 * 9_216  # a 108-megapixel photo; 8K video is a third of that
MIN_IMAGE_SIDE_PX = 64


@dataclass(frozen=True)
class Frame:
    frame_index: int
    """The offset from the clip's first frame, as Blender counts it. Missing files leave gaps."""
    frame_number: int
    """The number in the file name, such as 1001. A movie's frames are numbered from 1."""
    path: Path
    size: tuple[int, int]
    """Upright width and height in pixels."""
    focal_prior_px: float | None = None
    """From EXIF, or from `Shot.override_lens`."""
    exif_focal_mm: float = 0.0
    """The 35 mm equivalent that EXIF states, plausible or not. 0 if it states none."""
    exif_orientation: int = 1
    """The EXIF orientation that the decoder applies to make the image upright."""
    lens_name: str = ""
    """The camera and lens according to EXIF."""
    gps_position: GpsPosition | None = None


@dataclass(frozen=True)
class Shot:
    """The frames to solve.

    Stages address a frame by its index into `frames` (the `image_id` of a reconstruction). That differs from
    `Frame.frame_index` if the shot starts inside the clip or the sequence has gaps.
    """

    source_path: Path
    """The file that Blender loads as a clip: the movie, or the sequence's first image."""
    frames: Sequence[Frame]
    decode_images: Callable[[Sequence[Frame]], Iterator[ByteArray]]
    is_movie: bool
    is_clip: bool
    """Whether Blender can play the files as one clip."""
    fps: float = DEFAULT_FPS
    pixel_aspect: float = 1.0
    decode_alpha: Callable[[Sequence[Frame]], Iterator[ByteArray]] | None = None
    """Yields (height, width) images. None if the footage has no alpha channel."""
    decode_masks: Callable[[Sequence[Frame]], Iterator[BoolArray]] | None = None
    """None if no mask is attached."""
    is_numbered: bool = True
    """Whether the file names define a temporal order."""
    mask_paths: Sequence[Path] = ()
    is_mask_inverted: bool = False
    exposure_gain: float = 1.0
    """Applied to scene-linear footage before tone mapping, and to 16-bit footage with unused high bits."""
    sensor_width_mm: float = FULL_FRAME_WIDTH_MM
    """Along the image's horizontal axis."""
    diagnostics: Sequence[Diagnostic] = ()
    """The findings about the files."""

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def frame_sizes(self) -> IntArray:
        """(N, 2) width and height in pixels."""
        return np.array([frame.size for frame in self.frames])

    @property
    def cache_key(self) -> object:
        """Changes whenever the decoded images may have changed."""
        return (
            get_file_fingerprints(frame.path for frame in self.frames),
            [frame.frame_index for frame in self.frames],
            self.exposure_gain,
        )

    @property
    def mask_cache_key(self) -> object:
        return self.decode_masks and (get_file_fingerprints(self.mask_paths), self.is_mask_inverted)

    def read_images(self, indices: IntArray | Sequence[int]) -> Iterator[ByteArray]:
        """Upright 8-bit sRGB images (height, width, 3), for ascending `indices` into `frames`."""
        return self.decode_images([self.frames[index] for index in indices])

    def read_masks(self, indices: IntArray | Sequence[int]) -> Iterator[BoolArray]:
        """Masks at their native resolution, True where ignored, for ascending `indices` into `frames`."""
        frames = [self.frames[index] for index in indices]
        return self.decode_masks(frames) if self.decode_masks else repeat(np.zeros((1, 1), bool), len(frames))

    def slice_frames(self, start: int, stop: int) -> "Shot":
        return replace(self, frames=self.frames[start:stop])

    def override_lens(self, focal_mm: float, sensor_width_mm: float) -> "Shot":
        """A copy whose focal priors are those of this lens. `sensor_width_mm` lies along the image's long side."""

        def compute_focal_px(frame: Frame) -> float:
            width, height = frame.size
            return focal_mm / sensor_width_mm * max(width, height / self.pixel_aspect)

        frames = [replace(frame, focal_prior_px=compute_focal_px(frame)) for frame in self.frames]
        return replace(self, frames=frames, sensor_width_mm=focal_mm * frames[0].size[0] / compute_focal_px(frames[0]))


@dataclass(frozen=True)
class FrameRange:
    """Both ends are inclusive and count the clip's frames from 1. None selects the clip's first or last frame."""

    start: int | None = None
    end: int | None = None

    def get_frame_indices(self, clip_length: int) -> range:
        start_index = max((self.start or 1) - 1, 0)
        stop_index = clip_length if self.end is None else min(clip_length, self.end)
        return range(start_index, stop_index)


def check_image_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXEL_COUNT:
        raise SetSolveError(
            f"{path.name} is {width}x{height}, over the limit of {MAX_PIXEL_COUNT // 10**6} megapixels. "
            "Use a downscaled copy."
        )
    if min(width, height) < MIN_IMAGE_SIDE_PX:
        raise UnreadableImageError(
            f"{path.name} is {width}x{height}, too small to track: each side needs {MIN_IMAGE_SIDE_PX} pixels. "
            "Use the full-resolution footage."
        )


def check_frame_count(source_path: Path, frame_range: FrameRange, selected_count: int, clip_length: int) -> None:
    """`selected_count` is the number of frames that exist in `frame_range`."""
    if selected_count > MAX_FRAME_COUNT:
        raise SetSolveError(
            f"{selected_count:,} frames are over the limit of {MAX_FRAME_COUNT:,}. Choose a shorter frame range."
        )
    if clip_length < 2:
        raise SetSolveError(
            f"{source_path.name} contains a single frame, and a solve needs at least two. "
            "Choose a movie, a numbered sequence or a directory of photos."
        )
    if selected_count < 2:
        start = 1 if frame_range.start is None else frame_range.start
        end = clip_length if frame_range.end is None else frame_range.end
        raise SetSolveError(
            f"The frame range (start {start}, end {end}) contains fewer than two frames of {source_path.name}. "
            f"Choose a range within 1 to {clip_length}."
        )
