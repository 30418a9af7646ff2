"""The parameters of one solve, read from the panel, an operator call or a previous solve's root."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import bpy

from ...inference.common.errors import SetSolveError
from ...inference.geometry.point_cloud import DEFAULT_MAX_POINT_COUNT
from ..properties.paths import to_absolute_path
from ..scene.camera import read_keyframed_poses
from ..scene.parts import CAMERA_ROLE, PHOTO_ROLE_PREFIX, check_is_editable, find_part, get_parts
from ..scene.plate import ClipSettings, count_skipped_files
from ..scene.stored_solve import find_plate, find_start_frame, find_stored_record

PropertyGetter = Callable[[str], Any]
"""Returns the value of the Blender property with the given identifier."""

# The released identifier of each ShotOptions property, and the SolveRequest field that holds its value.
FIELD_BY_PROPERTY = {
    "start": "start_frame",
    "end": "end_frame",
    "engine": "engine",
    "kind": "footage_kind",
    "dense_cloud": "with_dense_cloud",
    "points": "max_point_count",
    "attention": "attention",
    "adapter": "adapter_path",
    "learning": "use_online_learning",
    "focal_length": "focal_length_mm",
    "sensor_width": "sensor_width_mm",
    "lock_focal": "is_focal_locked",
    "pixel_aspect": "pixel_aspect",
    "motion": "motion",
    "lens": "lens",
    "shutter": "shutter",
    "mask_file": "mask_path",
    "alpha_mask": "use_alpha_mask",
    "invert_mask": "is_mask_inverted",
    "auto_mask": "auto_mask",
    "clip_tracks": "use_clip_tracks",
}
# A flag gives its field the opposite of the default.
_FIELD_BY_OPTION = {
    "--start": "start_frame",
    "--end": "end_frame",
    "--engine": "engine",
    "--kind": "footage_kind",
    "--cameras-only": "with_dense_cloud",
    "--points": "max_point_count",
    "--attention": "attention",
    "--adapter": "adapter_path",
    "--learning": "use_online_learning",
    "--focal-length": "focal_length_mm",
    "--sensor-width": "sensor_width_mm",
    "--lock-focal": "is_focal_locked",
    "--pixel-aspect": "pixel_aspect",
    "--motion": "motion",
    "--lens": "lens",
    "--shutter": "shutter",
    "--mask": "mask_path",
    "--alpha-mask": "use_alpha_mask",
    "--invert-mask": "is_mask_inverted",
    "--auto-mask": "auto_mask",
}
_ENUM_FIELDS = ("engine", "footage_kind", "attention", "motion", "lens", "shutter", "auto_mask")
_MIN_PIXEL_ASPECT = 0.25


@dataclass(frozen=True)
class SolveRequest:
    """ShotOptions describes the fields that FIELD_BY_PROPERTY lists."""

    footage_path: Path
    start_frame: int = 1
    end_frame: int = 0
    engine: str = "AUTO"
    footage_kind: str = "AUTO"
    with_dense_cloud: bool = True
    max_point_count: int = DEFAULT_MAX_POINT_COUNT
    attention: str = "AUTO"
    adapter_path: str = ""
    use_online_learning: bool = False
    focal_length_mm: float = 0.0
    sensor_width_mm: float = 36.0
    is_focal_locked: bool = False
    pixel_aspect: float = 0.0
    motion: str = "AUTO"
    lens: str = "AUTO"
    shutter: str = "AUTO"
    mask_path: str = ""
    use_alpha_mask: bool = False
    is_mask_inverted: bool = False
    auto_mask: str = "AUTO"
    use_clip_tracks: bool = False
    mask: bpy.types.Mask | None = None
    source_clip: bpy.types.MovieClip | None = None
    clip_settings: ClipSettings = field(default_factory=ClipSettings)
    replaced_root: bpy.types.Object | None = None
    """For a Re-solve, the root of the solve to replace."""

    @classmethod
    def from_properties(cls, footage_path: Path, get_property: PropertyGetter) -> "SolveRequest":
        values = {field_name: get_property(identifier) for identifier, field_name in FIELD_BY_PROPERTY.items()}
        request = cls(footage_path, mask=get_property("mask"), **values)
        if bool(request.mask) + bool(request.mask_path) + request.use_alpha_mask > 1:
            raise SetSolveError("More than one mask is set. Use only one of Mask, Mask Images and Alpha.")
        return request

    def write_properties(self, properties: bpy.types.PropertyGroup) -> None:
        """Sets every ShotOptions property. The data-block pointers are left out: an undo may have invalidated them."""
        properties.filepath = str(self.footage_path)
        for identifier, field_name in FIELD_BY_PROPERTY.items():
            # An imported result may have an enum item of a newer release.
            with suppress(TypeError):
                setattr(properties, identifier, getattr(self, field_name))

    def build_arguments(self) -> list[str]:
        """Returns the options of `setsolve solve` that depend only on this request and differ from its defaults."""
        request = replace(
            self,
            adapter_path=self.adapter_path and str(to_absolute_path(self.adapter_path)),
            mask_path=self.mask_path and str(to_absolute_path(self.mask_path)),
            pixel_aspect=self.pixel_aspect and max(self.pixel_aspect, _MIN_PIXEL_ASPECT),
        )
        arguments = []
        for option, field_name in _FIELD_BY_OPTION.items():
            value = getattr(request, field_name)
            if value != getattr(SolveRequest, field_name):
                text = value.lower() if field_name in _ENUM_FIELDS else value
                arguments.append(option if isinstance(value, bool) else f"{option}={text}")
        return arguments

    def apply_arguments(self, arguments: Iterable[str]) -> "SolveRequest":
        """The inverse of build_arguments. It ignores the options that have no field, such as --device."""
        values: dict[str, Any] = {}
        for option, _, text in (argument.partition("=") for argument in arguments):
            if field_name := _FIELD_BY_OPTION.get(option):
                default = getattr(SolveRequest, field_name)
                text = text.upper() if field_name in _ENUM_FIELDS else text
                try:
                    values[field_name] = not default if isinstance(default, bool) else type(default)(text)
                except ValueError as error:
                    raise SetSolveError(f"The option {option} has the invalid value {text!r}.") from error
        return replace(self, **values)


def get_selected_footage(context: bpy.types.Context) -> tuple[Path, bpy.types.MovieClip | None]:
    """Returns the path of the footage that is selected in the panel, and its clip if the source is Movie Clip."""
    settings = context.scene.setsolve
    if settings.source == "CLIP":
        clip = settings.clip or getattr(context.space_data, "clip", None)
        if clip is None:
            raise SetSolveError("No clip is selected. Choose one in the SetSolve panel.")
        return to_absolute_path(clip.filepath, clip.library), clip
    if not settings.filepath:
        raise SetSolveError("No footage is selected. Choose a movie, an image sequence or a folder of photos.")
    return to_absolute_path(settings.filepath), None


def adapt_request_to_clip(request: SolveRequest, clip: bpy.types.MovieClip) -> SolveRequest:
    """Counts the frame range from the first file of `clip`, and keeps its images on their current scene frames."""
    skipped_count = count_skipped_files(clip)
    return replace(
        request,
        start_frame=request.start_frame + skipped_count,
        end_frame=request.end_frame + skipped_count if request.end_frame else 0,
        source_clip=clip,
        clip_settings=ClipSettings.from_clip(clip),
    )


def build_resolve_request(root: bpy.types.Object, get_property: PropertyGetter) -> SolveRequest:
    check_is_editable(root)
    solve_info = root.setsolve
    camera = find_part(root, CAMERA_ROLE)
    plate = find_plate(root)
    request = replace(
        SolveRequest.from_properties(_find_footage_path(root, plate), get_property),
        source_clip=solve_info.clip,
        clip_settings=ClipSettings.from_clip(plate) if plate else ClipSettings(find_start_frame(root)),
        replaced_root=root,
    )
    # Before 0.3, a root stored neither the footage path nor the frame range.
    if not solve_info.record and camera and (poses := read_keyframed_poses(camera)):
        frame_start = request.clip_settings.frame_start
        return replace(request, start_frame=min(poses) - frame_start + 1, end_frame=max(poses) - frame_start + 1)
    return request


def _find_footage_path(root: bpy.types.Object, plate: bpy.types.MovieClip | None) -> Path:
    """Prefers the cameras' backgrounds to the stored path: they are .blend-relative, and so move with a project."""
    if plate:
        return to_absolute_path(plate.filepath, plate.library)
    record = find_stored_record(root)
    stored_path = root.setsolve.filepath or (record.source if record else "")
    cameras = (part for role, part in get_parts(root).items() if role.startswith(PHOTO_ROLE_PREFIX))
    images = (background.image for camera in cameras for background in camera.data.background_images)
    if photo := next(filter(None, images), None):
        photo_path = to_absolute_path(photo.filepath, photo.library)
        return photo_path.parent if Path(stored_path).name == photo_path.parent.name else photo_path
    if stored_path:
        return to_absolute_path(stored_path)
    raise SetSolveError(f'"{root.name}" has no reference to its footage. Choose the footage and press Solve.')
