"""Runs the installed weights on a small rendered shot and compares the result with the ground truth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..common.progress import ProgressCallback
from ..engines.live_preview import LivePreview
from ..engines.network_engine import NetworkEngine
from ..evaluation.synthetic.shots import ShotSpec, SyntheticShot
from ..geometry.sampling import get_image_size, resize_image
from ..geometry.similarity import CameraErrors, compare_cameras
from ..media.shot import Frame, Shot
from ..networks.vggt.options import RoutingOptions

SELF_TEST_SHOT = ShotSpec("orbit", frame_count=8, size=(640, 360))
SELF_TEST_ROUTING_OPTIONS = RoutingOptions(anchor_frame_count=6)
"""Fewer anchors than frames, so that the test runs the compressed attention and the KV cache, as a real shot does."""
# Several times a working network's errors, and a fraction of the errors of cameras that ignore the images.
_MAX_ROTATION_ERROR_DEG = 5.0
_MAX_PATH_ERROR_PCT = 10.0
_MAX_FOCAL_ERROR_PCT = 25.0
_MAX_DEPTH_ERROR_PCT = 20.0


@dataclass(frozen=True)
class SelfTestResult:
    camera_errors: CameraErrors
    depth_error_pct: float
    """Median, under one scale for the shot."""
    lost_frame_count: int

    @property
    def has_passed(self) -> bool:
        return (
            not self.lost_frame_count
            and self.camera_errors.rotation_deg <= _MAX_ROTATION_ERROR_DEG
            and self.camera_errors.path_pct <= _MAX_PATH_ERROR_PCT
            and self.camera_errors.focal_pct <= _MAX_FOCAL_ERROR_PCT
            and self.depth_error_pct <= _MAX_DEPTH_ERROR_PCT
        )

    def format_errors(self) -> str:
        if self.lost_frame_count:
            return f"{self.lost_frame_count} of {SELF_TEST_SHOT.frame_count} frames without a camera"
        return (
            f"rotation {self.camera_errors.rotation_deg:.1f} degrees, path {self.camera_errors.path_pct:.1f}%, "
            f"focal length {self.camera_errors.focal_pct:.1f}%, depth {self.depth_error_pct:.1f}%"
        )


def run_self_test(engine: NetworkEngine, report_progress: ProgressCallback) -> SelfTestResult:
    synthetic_shot, frame_count = SyntheticShot(SELF_TEST_SHOT), SELF_TEST_SHOT.frame_count
    shot = Shot(
        source_path=Path(),
        frames=[Frame(index, index + 1, Path(), SELF_TEST_SHOT.size) for index in range(frame_count)],
        decode_images=lambda frames: (synthetic_shot.render_image(frame.frame_index) for frame in frames),
        is_movie=True,
        is_clip=False,
    )
    estimate = engine.estimate_cameras(shot, np.arange(frame_count), report_progress, LivePreview())
    depth_ratios = np.array(
        [
            depth_map.depth / resize_image(synthetic_shot.cast_rays(image_id).depth, get_image_size(depth_map.depth))
            for image_id, depth_map in zip(estimate.image_ids, estimate.depth_maps, strict=True)
        ]
    )
    return SelfTestResult(
        camera_errors=compare_cameras(estimate.cameras, synthetic_shot.cameras[estimate.image_ids]),
        depth_error_pct=100 * float(np.median(np.abs(depth_ratios / max(np.median(depth_ratios), 1e-9) - 1))),
        lost_frame_count=frame_count - len(estimate.image_ids),
    )
