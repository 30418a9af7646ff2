"""Times the online3r engine with the full-size network: frame rate, memory, and the time fraction outside the network.

    python benchmarks/online3r.py [--device D] [--frames 400]

Synthetic weights are as fast as real ones, but their output cannot be tracked. Every call therefore runs the real
network, then returns FakeMast3r's prediction for a rendered loop to the SLAM system. The fake's time is excluded.
"""

import argparse
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch

import checkout  # noqa: F401
from markdown_table import print_header, print_row
from setsolve.inference.common.parallel import map_in_threads
from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
from setsolve.inference.networks.devices import select_backend
from setsolve.inference.networks.mast3r.model import load_mast3r
from setsolve.inference.networks.mast3r.prompts import LossWeights
from setsolve.inference.networks.mast3r.runner import LoadedMast3r
from setsolve.inference.slam.residual_models import RayResidualModel
from setsolve.inference.slam.system import SlamSystem
from support.checkpoints import write_full_size_checkpoint
from support.fake_mast3r import FakeMast3r

DEFAULT_FRAME_COUNT = 400
_WIDTH_PX = 512
_HEIGHT_PX = 384
_FRAMES_PER_LAP = 250  # Gives about one keyframe per 15 frames.


class TimedPairNetwork:
    """Runs both networks and accumulates the time of each. Returns the predictions of `fake_network`."""

    def __init__(self, real_network, fake_network):
        self.device = real_network.device
        self.durations_s = Counter()
        self._real_network = real_network
        self._fake_network = fake_network
        self._last_encoding = None

    def synchronize_device(self):
        if self.device.type != "cpu":
            torch.accelerator.synchronize()

    def encode_image(self, image):
        with self._measure_duration("real"):
            self._last_encoding = self._real_network.encode_image(image)
        with self._measure_duration("fake"):
            return self._fake_network.encode_image(image)

    def predict_pair(self, first, second):
        with self._measure_duration("real"):
            dtype = self._real_network.predict_pair(self._last_encoding, self._last_encoding).descriptors.dtype
        with self._measure_duration("fake"):
            prediction = self._fake_network.predict_pair(first, second)
            return prediction._replace(descriptors=prediction.descriptors.to(dtype))

    def update_prompts(self, sample):
        with self._measure_duration("real"):
            return self._real_network.update_prompts(sample)

    @contextmanager
    def _measure_duration(self, network_name):
        self.synchronize_device()
        start_time = time.perf_counter()
        yield
        self.synchronize_device()
        self.durations_s[network_name] += time.perf_counter() - start_time


class Snapshot(NamedTuple):
    clock_s: float
    """Excludes the time in the fake network."""
    network_s: float
    peak_memory_gb: float


@cache
def render_loop(frame_count):
    spec = ShotSpec("walk", frame_count, (_WIDTH_PX, _HEIGHT_PX), path_scale=7 * frame_count / _FRAMES_PER_LAP, seed=40)
    shot = SyntheticShot(spec)
    shot.cast_rays = cache(shot.cast_rays)
    return shot, list(map_in_threads(shot.render_image, range(frame_count)))


def measure_slam(model, backend, frame_count, loss_weights):
    """Prints one table row. If `loss_weights` is None, prompt tuning is off."""
    shot, images = render_loop(frame_count)
    fake_runner = FakeMast3r(
        images, shot.cameras, lambda image_id: shot.cast_rays(image_id).depth, _WIDTH_PX, device=backend.device
    )
    backend.release_cached_memory()
    is_cuda = backend.device.type == "cuda"
    if is_cuda:
        torch.cuda.reset_peak_memory_stats()
    network = TimedPairNetwork(LoadedMast3r(model, loss_weights), fake_runner.run(lambda fake_network: fake_network))
    slam = SlamSystem(network, RayResidualModel(backend.device), (_HEIGHT_PX, _WIDTH_PX))

    def take_snapshot():
        network.synchronize_device()
        peak_memory_gb = torch.cuda.max_memory_reserved() / 1e9 if is_cuda else float("nan")
        return Snapshot(time.perf_counter() - network.durations_s["fake"], network.durations_s["real"], peak_memory_gb)

    # The first keyframes include CUDA graph capture and kernel selection.
    warmup_frame_count = frame_count // 5
    snapshot_image_ids = (0, warmup_frame_count, frame_count // 2)
    snapshots = {}
    for image_id, image in enumerate(images):
        if image_id in snapshot_image_ids:
            snapshots[image_id] = take_snapshot()
        slam.add_frame(image_id, image)
    slam.finalize()
    end = take_snapshot()
    assert len(slam.tracked_frames) == frame_count
    start, after_warmup, midpoint = (snapshots[image_id] for image_id in snapshot_image_ids)
    steady_state_s = end.clock_s - after_warmup.clock_s
    print_row(
        "on" if loss_weights else "off",
        len(slam.keyframes),
        f"{(frame_count - warmup_frame_count) / steady_state_s:.3g}",
        f"{frame_count / (end.clock_s - start.clock_s):.3g}",
        f"{1 - (end.network_s - after_warmup.network_s) / steady_state_s:.0%}",
        f"{midpoint.peak_memory_gb:.2f}",
        f"{end.peak_memory_gb:.2f}",
    )


def run_benchmark(weights_path, backend, frame_count):
    model = load_mast3r(weights_path, backend)
    print(f"\n{backend.describe_device()}, {frame_count} frames of {_WIDTH_PX}x{_HEIGHT_PX}\n")
    print_header(
        "Learning", "Keyframes", "Frames/s", "With start-up", "Outside the network", "Peak at half, GB", "Peak, GB"
    )
    for loss_weights in (LossWeights(), None):
        measure_slam(model, backend, frame_count, loss_weights)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--frames", type=int, default=DEFAULT_FRAME_COUNT)
    arguments = parser.parse_args()
    backend = select_backend(arguments.device)
    backend.configure_device()
    with tempfile.TemporaryDirectory() as weights_directory:
        weights_path = write_full_size_checkpoint(Path(weights_directory) / "mast3r.safetensors", network="mast3r")
        run_benchmark(weights_path, backend, arguments.frames)


if __name__ == "__main__":
    main()
