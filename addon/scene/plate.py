"""The plate: the footage as a camera's background clip or image."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import bpy

from ...inference.formats.frame_cameras import build_intrinsics
from ...inference.formats.records import CamerasRecord, FrameRecord
from ...inference.media.image_listing import list_images
from ..properties.paths import to_absolute_path, to_blend_relative_path
from .camera import compute_focal_mm
from .distortion import set_clip_distortion

# For each EXIF orientation: whether to flip horizontally, then the number of clockwise quarter turns.
_TRANSFORM_BY_EXIF_ORIENTATION = {
    2: (True, 0),
    3: (False, 2),
    4: (True, 2),
    5: (True, 3),
    6: (False, 1),
    7: (True, 1),
    8: (False, 3),
}


@dataclass(frozen=True)
class ClipSettings:
    """The settings that the plate inherits from an existing clip."""

    frame_start: int = 1
    """The scene frame of frame_index 0."""
    color_space: str = ""

    @classmethod
    def from_clip(cls, clip: bpy.types.MovieClip) -> "ClipSettings":
        return cls(get_start_frame(clip), clip.colorspace_settings.name)


def load_clip(record: CamerasRecord, settings: ClipSettings) -> bpy.types.MovieClip:
    """Always creates a clip, so that the user's keeps its lens and tracks. Raises RuntimeError if it is unreadable."""
    clip = bpy.data.movieclips.load(to_blend_relative_path(record.source), check_existing=False)
    # Blender loads a DNG's thumbnail, a luminance-chroma EXR as a blank image, and in 4.5 one AVIF as a movie.
    plate_size = (record.frames[0].w, record.frames[0].h)
    if not record.is_movie and (clip.source != "SEQUENCE" or tuple(clip.size) != plate_size):
        bpy.data.movieclips.remove(clip)
        raise RuntimeError(f"Blender does not read {record.source} as a sequence of size {plate_size}")
    clip.frame_start = settings.frame_start
    if settings.color_space:
        clip.colorspace_settings.name = settings.color_space
    set_clip_lens(clip, record)
    return clip


def set_clip_lens(clip: bpy.types.MovieClip, record: CamerasRecord) -> None:
    # A clip's lens cannot be animated, so a zoom is represented by its middle frame.
    frame = record.frames[len(record.frames) // 2]
    lens = clip.tracking.camera
    lens.sensor_width = record.sensor_width_mm
    lens.pixel_aspect = record.pixel_aspect
    lens.focal_length = compute_focal_mm(frame, record)
    lens.principal_point = (2 * frame.cx / frame.w - 1, 1 - 2 * frame.cy / frame.h)
    set_clip_distortion(lens, build_intrinsics([frame])[0])


def find_clip_background(camera: bpy.types.Object) -> bpy.types.CameraBackgroundImage | None:
    return next((background for background in camera.data.background_images if background.clip), None)


def get_plate_clip(camera: bpy.types.Object) -> bpy.types.MovieClip | None:
    return background.clip if (background := find_clip_background(camera)) else None


def count_skipped_files(clip: bpy.types.MovieClip) -> int:
    """Blender's clip starts at the file that was loaded, but frame_index 0 is the first file of the sequence."""
    path = to_absolute_path(clip.filepath, clip.library)
    if clip.source != "SEQUENCE" or not path.is_file():
        return 0
    return _find_frame_index(path, path.parent.stat().st_mtime_ns)


@lru_cache(maxsize=16)
def _find_frame_index(path: Path, directory_mtime_ns: int) -> int:
    """Cached until the directory changes, since the panels call it on each redraw."""
    return next(image.frame_index for image in list_images(path).images if image.path == path)


def get_start_frame(clip: bpy.types.MovieClip) -> int:
    """Returns the scene frame of frame_index 0."""
    return clip.frame_start - clip.frame_offset - count_skipped_files(clip)


def add_clip_background(camera: bpy.types.Object, clip: bpy.types.MovieClip) -> bpy.types.CameraBackgroundImage:
    background = _add_background(camera)
    background.source = "MOVIE_CLIP"
    background.clip = clip
    background.clip_user.use_render_undistorted = True
    return background


def add_photo_background(camera: bpy.types.Object, frame: FrameRecord, scene_aspect: float) -> None:
    """Raises RuntimeError if Blender cannot read the file."""
    image = bpy.data.images.load(to_blend_relative_path(frame.file_path), check_existing=True)
    background = _add_background(camera)
    background.image = image
    # The sensor fit is horizontal, so the photo must span the frame's width at any aspect ratio.
    background.frame_method = "CROP" if frame.w / frame.h < scene_aspect else "FIT"
    # Blender ignores the EXIF orientation.
    background.use_flip_x, quarter_turns = _TRANSFORM_BY_EXIF_ORIENTATION.get(frame.orientation, (False, 0))
    background.rotation = quarter_turns * math.pi / 2
    if quarter_turns % 2:
        background.frame_method = "FIT"
        background.scale = max(frame.h / frame.w, scene_aspect)


def _add_background(camera: bpy.types.Object) -> bpy.types.CameraBackgroundImage:
    camera.data.show_background_images = True
    background = camera.data.background_images.new()
    background.alpha = 1.0
    return background
