"""The input of a solve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..common.arrays import FloatArray
from ..common.stage_cache import StageCache
from ..engines.live_preview import LivePreview
from ..engines.selection import EngineSelection
from ..formats.records import TrackRecord
from ..geometry.point_cloud import DEFAULT_MAX_POINT_COUNT
from ..media.shot import Shot
from ..reconstruction.constraints import CameraConstraints
from ..reconstruction.types import FootageKind
from ..segmentation.segmenter import Segmenter
from .options import SolveOptions


@dataclass(frozen=True)
class SolveJob:
    shot: Shot
    engine: EngineSelection
    kind: FootageKind | None = None
    """None detects it from the images."""
    cameras_only: bool = False
    live: LivePreview = field(default_factory=LivePreview)
    constraints: CameraConstraints = field(default_factory=CameraConstraints)
    manual_tracks: Sequence[TrackRecord] = ()
    previous_poses: Mapping[int, FloatArray] = field(default_factory=dict)
    """By frame index: Blender's world-from-camera matrices of a solve to align to."""
    cache: StageCache = field(default_factory=StageCache)
    max_point_count: int = DEFAULT_MAX_POINT_COUNT
    options: SolveOptions = SolveOptions()
    segmenter: Segmenter | None = None
    """None disables the automatic masks."""
