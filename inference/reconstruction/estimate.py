"""The output of an engine: initial cameras and, from a network, depth maps."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..geometry.cameras import Cameras
from ..geometry.sampling import get_image_size, sample_image
from .observations import Observations
from .types import EngineType, MotionType


@dataclass(frozen=True)
class DepthMap:
    """Covers the whole plate, at any resolution."""

    depth: FloatArray  # (height, width) along the camera's z; 0 if unknown
    confidence: FloatArray  # (height, width) from 0 to 1

    def sample_depth(self, pixels: FloatArray, plate_size: IntArray) -> FloatArray:
        """Nearest-neighbour depths at plate `pixels`."""
        map_pixels = pixels * get_image_size(self.depth) / plate_size
        return sample_image(self.depth.astype(np.float32), map_pixels, nearest=True)


@dataclass(frozen=True)
class EngineEstimate:
    engine: EngineType
    image_ids: IntArray
    """Ascending."""
    cameras: Cameras
    """One for each of `image_ids`, in plate pixels."""
    motion: MotionType = "free"
    readout_axis: int = 1
    readout_frames: float = 0.0
    """The rolling shutter under which `cameras` were fitted."""
    depth_maps: Sequence[DepthMap] = ()
    """One for each of `image_ids`, if the engine predicts depth."""
    dynamic_track_ids: IntArray = field(default_factory=lambda: np.zeros(0, int))
    """Tracks that move coherently against the static set."""
    has_drift: bool = False
    """Whether each pose was estimated from the previous one, so that errors accumulate along the path."""
    note: str = ""
    """Appended to `engine_reason` in report.json."""
    loop_pairs: Sequence[tuple[int, int]] = ()
    """The image IDs of each loop closure that the engine detected, the earlier first."""
    last_image_before_stop: int | None = None
    """The ID of the last processed image, if the user stopped the engine early."""
    has_competing_motion: bool = False
    """Whether a large image region moves against these cameras, and could be the true static set."""
    is_static_set_ambiguous: bool = False
    """Whether the competing motion could as well be the static set."""
    has_camera_per_image: bool = False
    """Whether each photo needs its own intrinsics."""


def sample_network_depths(estimate: EngineEstimate, observations: Observations) -> FloatArray:
    """The predicted depth at each observation; 0 in images without a depth map."""
    depths = np.zeros(len(observations))
    plate_sizes = estimate.cameras.intrinsics.size
    for image_id, plate_size, depth_map in zip(estimate.image_ids, plate_sizes, estimate.depth_maps, strict=True):
        rows = observations.get_image_rows(image_id)
        depths[rows] = depth_map.sample_depth(observations.pixel[rows], plate_size)
    return depths


def compute_median_depth(estimate: EngineEstimate) -> float:
    return float(np.median([np.median(depth_map.depth[::8, ::8]) for depth_map in estimate.depth_maps]))
