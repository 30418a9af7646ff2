"""Writes a synthetic shot as a movie, with its ground truth in the same directory. Format: docs/formats.md."""

import json
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import Colorspace

from ...common.arrays import BoolArray, ByteArray, FloatArray, sample_evenly
from ...common.parallel import map_in_threads
from ...common.progress import ProgressCallback, ignore_progress, iterate_with_progress
from ...geometry.sampling import sample_image
from .shots import FPS, SyntheticShot

# The x264 parameters make the file identical on every run and machine.
_ENCODER_OPTIONS = {"preset": "veryfast", "x264-params": "cpu-independent=1:threads=1"}
_MAX_STORED_DEPTH_M = 65.0
_SKY_DEPTH_M = 1e5
_DEPTH_FRAME_COUNT = 4
_MARKERS_PER_DEPTH_FRAME = 40
# Under a rolling shutter, a marker's row and its exposure time depend on each other: a fixed-point iteration.
_ROLLING_SHUTTER_ITERATION_COUNT = 3
_OCCLUSION_DEPTH_RATIO = 0.01


def write_synthetic_shot(
    shot: SyntheticShot, output_directory: Path, report_progress: ProgressCallback = ignore_progress
) -> Path:
    """Returns the movie's path."""
    depth_directory = output_directory / "depth"
    depth_directory.mkdir(parents=True)
    markers = []
    for frame_index in sample_evenly(np.arange(shot.spec.frame_count), _DEPTH_FRAME_COUNT):
        hits = shot.cast_rays(frame_index)
        is_static = (hits.face_index < len(shot.static_faces)) & (hits.depth < _SKY_DEPTH_M)
        static_depth = np.where(is_static, hits.depth, 0)
        depth_mm = np.round(static_depth * 1000) * (static_depth < _MAX_STORED_DEPTH_M)
        _, png = cv2.imencode(".png", depth_mm.astype(np.uint16))
        (depth_directory / f"{frame_index}.png").write_bytes(png)
        markers.append(_sample_markers(shot, frame_index, static_depth))
    movie_path = output_directory / "clip.mp4"
    marker_tracks = _write_movie(shot, np.concatenate(markers), movie_path, report_progress)
    _write_ground_truth(shot, marker_tracks, output_directory / "truth.json")
    return movie_path


def _sample_markers(shot: SyntheticShot, frame_index: int, depth: FloatArray) -> FloatArray:
    """World points (N, 3) at random pixels that have a depth."""
    camera = shot.cameras[frame_index]
    if not depth.any():
        return np.zeros((0, 3))
    rows, columns = np.random.default_rng(frame_index).choice(np.argwhere(depth > 0), _MARKERS_PER_DEPTH_FRAME).T
    rays = camera.compute_world_rays(np.column_stack([columns, rows]) + 0.5)
    return camera.center + rays * depth[rows, columns, None]


def _write_movie(
    shot: SyntheticShot, markers: FloatArray, path: Path, report_progress: ProgressCallback
) -> list[dict[int, list[float]]]:
    """Returns each marker's pixel by frame index, for the frames in which it is visible."""
    frame_count = shot.spec.frame_count
    marker_tracks: list[dict[int, list[float]]] = [{} for _ in markers]
    with av.open(str(path), "w") as movie:
        stream = movie.add_stream("libx264", rate=FPS, options={**_ENCODER_OPTIONS, "crf": str(shot.spec.crf)})
        stream.width, stream.height = shot.spec.size
        # PyAV converts with BT.601, and a player takes untagged HD for BT.709.
        stream.codec_context.colorspace = Colorspace.ITU601
        renders = map_in_threads(lambda frame_index: _render_frame(shot, frame_index, markers), range(frame_count))
        for frame_index, render in enumerate(iterate_with_progress(renders, frame_count, report_progress)):
            image, pixels, is_visible = render
            movie.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
            for marker_index in np.flatnonzero(is_visible):
                marker_tracks[marker_index][frame_index] = pixels[marker_index].tolist()
        movie.mux(stream.encode())
    return marker_tracks


def _render_frame(
    shot: SyntheticShot, frame_index: int, markers: FloatArray
) -> tuple[ByteArray, FloatArray, BoolArray]:
    """The image, the pixels of `markers` in it, and their visibility."""
    camera = shot.cameras[frame_index]
    hits = shot.cast_rays(frame_index)
    camera_points = camera.transform_to_camera(markers)
    pixels = camera.intrinsics.project(camera_points)
    if shot.spec.readout_ms:
        for _ in range(_ROLLING_SHUTTER_ITERATION_COUNT):
            pixels = shot.compute_row_cameras(frame_index, pixels[:, 1]).project(markers)
    depths = camera_points[:, 2]
    is_unoccluded = np.abs(sample_image(hits.depth, pixels) - depths) < _OCCLUSION_DEPTH_RATIO * depths
    is_visible = camera.intrinsics.is_visible(camera_points, pixels) & is_unoccluded
    return shot.render_image(frame_index, hits), pixels, is_visible


def _write_ground_truth(shot: SyntheticShot, marker_tracks: list[dict[int, list[float]]], path: Path) -> None:
    spec = shot.spec
    intrinsics = shot.cameras.intrinsics
    fx, fy = intrinsics.focal_px[0]
    cx, cy = intrinsics.principal_point_px[0]
    ground_truth = {
        "width": spec.size[0],
        "height": spec.size[1],
        "units": "m",
        "intrinsics": {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "distortion": [spec.k1, spec.k2, spec.p1, 0, 0]},
        "focals": intrinsics.focal_px[:, 0].tolist(),
        "poses": dict(enumerate(shot.cameras.to_matrices().tolist())),
        "readout_ms": spec.readout_ms,
        "marks": marker_tracks,
    }
    path.write_text(json.dumps(ground_truth))
