"""The records of cameras.json and report.json. schema.py maps their fields to the files' keys."""

from dataclasses import dataclass, field
from typing import Literal

from ..common.diagnostics import Diagnostic
from ..geometry.intrinsics import FULL_FRAME_WIDTH_MM
from ..geometry.point_cloud import PointCloud
from ..reconstruction.types import EngineType, FootageKind, FrameStatus, Grade, MotionType

FORMAT_VERSION = 1


@dataclass(frozen=True)
class FrameRecord:
    """One solved frame. The camera fields have Nerfstudio's names, and lengths in plate pixels."""

    file_path: str
    frame_index: int  # from 0, in the clip
    frame_number: int  # the image file's number; from 1 in a movie
    transform_matrix: list[list[float]]  # (4, 4) world from camera, with Blender's camera axes
    w: int
    h: int
    fl_x: float
    fl_y: float
    cx: float
    cy: float
    k1: float
    k2: float
    k3: float
    p1: float
    p2: float
    status: FrameStatus
    error_px: float | None  # RMS reprojection error of the validation tracks; None without any tracks
    orientation: int = 1  # the EXIF orientation that was applied
    validation_track_count: int = 0  # 0 where error_px is that of the fitted tracks
    fisheye: list[float] | None = None  # k1 to k3 of the fisheye model, which the fields k1 to k3 then approximate


@dataclass(frozen=True)
class TrackRecord:
    name: str
    frame_indices: list[int]
    pixels: list[list[float]]  # (len(frame_indices), 2) on the distorted plate
    position: list[float] | None = None  # (3,) in the world
    error_px: float | None = None  # RMS reprojection error


@dataclass(frozen=True)
class CamerasRecord:
    format_version: int
    fps: float
    kind: FootageKind
    source: str  # the path of the movie or of the first image
    is_movie: bool
    is_clip: bool  # whether Blender can play the source as one movie clip
    pixel_aspect: float  # pixel width / pixel height
    frames: list[FrameRecord]  # only the solved frames
    sensor_width_mm: float = FULL_FRAME_WIDTH_MM
    readout_frames: float = 0.0  # rolling shutter readout time; negative against readout_axis
    readout_axis: Literal["x", "y"] = "y"
    relative_source: str = ""  # relative to the result directory; used if `source` does not exist
    unsolved_frame_indices: list[int] = field(default_factory=list)
    tracks: list[TrackRecord] = field(default_factory=list)


@dataclass(frozen=True)
class Report:
    generator: str
    engine: EngineType
    engine_reason: str
    motion: MotionType
    error_px: float | None
    solved_frame_count: int
    total_frame_count: int
    point_count: int
    warnings: list[str] = field(default_factory=list)
    stage_durations_s: dict[str, float] = field(default_factory=dict)
    grade: Grade = "unchecked"
    grade_description: str = ""
    scale_description: str = ""
    mask_paths: list[str] = field(default_factory=list)  # relative to the result directory; write_result sets them
    job_hash: str = ""  # of the input files and the options, for --skip-finished
    movie_size_bytes: int | None = None  # None for images; tells two movies at one path apart
    readout_ms: float = 0.0
    weak_link_frame_indices: list[int] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)  # the source of the warnings and descriptions
    up_sigma_deg: float | None = None  # None if the up axis was not estimated
    focal_interval_px: list[float] | None = None  # [low, high]: 95%, for the first frame's fl_x
    solve_options: list[str] | None = None  # the command-line options that differ from their defaults; None if unknown

    def format_summary(self) -> str:
        frames_text = f"{self.solved_frame_count} of {self.total_frame_count} frames"
        error_text = "" if self.error_px is None else f", {self.error_px:.2f} px"
        return f"{frames_text}{error_text}, {self.point_count:,} points ({self.engine})"


@dataclass(frozen=True)
class Result:
    cameras: CamerasRecord
    report: Report
    cloud: PointCloud
    mask_pngs: dict[int, bytes] = field(default_factory=dict)  # the automatic and the user's masks, by frame index
