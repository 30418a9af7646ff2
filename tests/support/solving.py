"""Runs the pipeline in the test process, optionally with a fake network."""

from dataclasses import replace
from functools import cache

from setsolve.inference.common.progress import ProgressTracker
from setsolve.inference.engines.selection import EngineSelection
from setsolve.inference.engines.turbovggt.engine import TurboVggtEngine
from setsolve.inference.evaluation.synthetic.shots import SyntheticShot
from setsolve.inference.evaluation.synthetic.writer import write_synthetic_shot
from setsolve.inference.media.loader import open_shot
from setsolve.inference.pipeline.job import SolveJob
from setsolve.inference.pipeline.solve import solve_shot

from .fake_mast3r import FakeMast3r
from .fake_vggt import FakeVggt
from .scoring import GroundTruth
from .shots import SHOTS

_MAX_VGGT_TRUTH_SIDE_PX = 640


def build_job(footage_path, network=None, **job_options):
    """`network` is a NetworkEngine, a FakeVggt, or None for the tracks engine."""
    engine = TurboVggtEngine(network) if isinstance(network, FakeVggt) else network
    return SolveJob(open_shot(footage_path), EngineSelection(engine, "A test."), **job_options)


def solve_footage(footage_path, network=None, **job_options):
    return solve_shot(build_job(footage_path, network, **job_options), ProgressTracker())


def solve_accurately(spec, shot_directory):
    """Renders and solves a shot, and asserts that the solve is accurate, graded good and sure of its lens."""
    result = solve_footage(write_synthetic_shot(SyntheticShot(spec), shot_directory), cameras_only=True)
    truth, frames = GroundTruth(shot_directory), result.cameras.frames
    low_px, high_px = result.report.focal_interval_px
    assert len(frames) == spec.frame_count and truth.compute_slide_px(frames) < 0.15
    assert truth.compute_camera_errors(frames).focal_pct < 1
    assert low_px < truth.cameras.intrinsics.focal_px[0, 0] < high_px
    assert result.report.grade == "good"
    return result


def build_fake_vggt(shot_name, footage_path, noise=None):
    spec = SHOTS[shot_name]
    get_true_depth = _create_depth_getter(spec, min(max(spec.size), _MAX_VGGT_TRUTH_SIDE_PX))
    return FakeVggt(open_shot(footage_path), SyntheticShot(spec).cameras, get_true_depth, noise)


def build_fake_mast3r(shot_name, footage_path, noise=None, size=192):
    """`size` is the long side of the network's input, in pixels."""
    spec = SHOTS[shot_name]
    shot = open_shot(footage_path)
    images = shot.read_images(range(len(shot)))
    return FakeMast3r(images, SyntheticShot(spec).cameras, _create_depth_getter(spec, size), size, noise)


@cache
def _create_depth_getter(spec, long_side_px):
    """The fake networks of one shot share its depth maps."""
    size = tuple(side * long_side_px // max(spec.size) for side in spec.size)
    downscaled_shot = SyntheticShot(replace(spec, size=size))
    return cache(lambda frame_index: downscaled_shot.cast_rays(frame_index).depth)
