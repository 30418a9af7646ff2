"""Solves with manual tracks: the behaviour that docs/repair.md specifies."""

import json
from dataclasses import replace

import numpy as np
import pytest

from setsolve.inference.common.diagnostics import DiagnosticCode
from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
from setsolve.inference.evaluation.synthetic.writer import write_synthetic_shot
from setsolve.inference.formats.records import TrackRecord
from setsolve.inference.sfm.refinement import stage as refinement_stage
from support.scoring import GroundTruth
from support.solving import solve_footage
from support.stills import read_all_images, write_image_sequence

MARKER_NOISE_SIGMA_PX = 0.2


def create_manual_tracks(movie_path, track_count, required_frame_indices=()):
    """The longest ground-truth tracks that are visible in all `required_frame_indices`, with Gaussian noise."""
    true_tracks = json.loads((movie_path.parent / "truth.json").read_text())["marks"]
    candidates = [track for track in true_tracks if all(str(index) in track for index in required_frame_indices)]
    rng = np.random.default_rng(0)
    return [
        TrackRecord(
            name=f"Track {index}",
            frame_indices=[int(frame_key) for frame_key in pixel_by_frame],
            pixels=rng.normal(list(pixel_by_frame.values()), MARKER_NOISE_SIGMA_PX).tolist(),
        )
        for index, pixel_by_frame in enumerate(sorted(candidates, key=len, reverse=True)[:track_count])
    ]


def displace_markers(track, distance_px, rng):
    """A copy of `track` with each marker displaced by `distance_px` in a random direction."""
    angles_rad = rng.uniform(0, 2 * np.pi, len(track.pixels))
    offsets_px = distance_px * np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])
    return replace(track, pixels=(track.pixels + offsets_px).tolist())


def get_rejected_track_names(result):
    return [
        track_name
        for diagnostic in result.report.diagnostics
        if diagnostic.code == DiagnosticCode.MANUAL_TRACKS_REJECTED
        for track_name in diagnostic.track_names
    ]


@pytest.fixture(scope="module")
def sequence_with_black_frames(render_movie, tmp_path_factory):
    """The shot "small", in which frames 6 to 8 are black and therefore have no automatic tracks."""
    images = read_all_images(render_movie("small"))
    images[6:9] = [np.zeros_like(images[0])] * 3
    return write_image_sequence(tmp_path_factory.mktemp("black_frames"), images)


def test_manual_tracks_select_static_motion(render_movie):
    movie_path = render_movie("takeover")
    manual_tracks = create_manual_tracks(movie_path, track_count=8)
    result = solve_footage(movie_path, cameras_only=True, manual_tracks=manual_tracks)
    assert GroundTruth(movie_path.parent).compute_slide_px(result.cameras.frames) < 1


def test_five_manual_tracks_register_featureless_frames(sequence_with_black_frames, render_movie):
    movie_path = render_movie("small")
    manual_tracks = create_manual_tracks(movie_path, track_count=5)
    result = solve_footage(sequence_with_black_frames, cameras_only=True, manual_tracks=manual_tracks)
    assert [frame.status for frame in result.cameras.frames] == ["tracked"] * 16
    assert GroundTruth(movie_path.parent).compute_camera_errors(result.cameras.frames).rotation_deg < 0.2
    assert get_rejected_track_names(result) == []


def test_outlier_track_is_reported_and_featureless_frames_are_registered(sequence_with_black_frames, render_movie):
    movie_path = render_movie("small")
    outlier_pixels = [[100 + 9 * (index % 3), 80 + 7 * (index % 4)] for index in range(16)]
    outlier_track = TrackRecord("Lamp", list(range(16)), outlier_pixels)
    manual_tracks = [*create_manual_tracks(movie_path, track_count=10), outlier_track]
    result = solve_footage(sequence_with_black_frames, cameras_only=True, manual_tracks=manual_tracks)
    assert len(result.cameras.frames) == 16
    assert GroundTruth(movie_path.parent).compute_camera_errors(result.cameras.frames).rotation_deg < 0.2
    assert get_rejected_track_names(result) == ["Lamp"]
    assert result.report.warnings[-1].endswith("rejected: Lamp.")


def test_inlier_threshold_tolerates_imprecise_markers(render_movie):
    tolerated_error_px = 2.5
    rejected_error_px = 4.0
    movie_path = render_movie("small")
    rng = np.random.default_rng(0)
    *inlier_tracks, outlier_track = create_manual_tracks(movie_path, track_count=7)
    manual_tracks = [displace_markers(track, tolerated_error_px, rng) for track in inlier_tracks]
    manual_tracks.append(displace_markers(outlier_track, rejected_error_px, rng))
    result = solve_footage(movie_path, cameras_only=True, manual_tracks=manual_tracks)
    assert get_rejected_track_names(result) == [outlier_track.name]
    assert GroundTruth(movie_path.parent).compute_slide_px(result.cameras.frames) < 0.1


def test_one_manual_track_closes_loop(tmp_path, monkeypatch):
    # The path is a full circle, so only its first and last frames observe the same points.
    spec = ShotSpec("walk", size=(320, 180), frame_count=72, focal_ratio=0.6, path_scale=7.4, seed=43)
    movie_path = write_synthetic_shot(SyntheticShot(spec), tmp_path / "shot")
    ground_truth = GroundTruth(movie_path.parent)
    # Disables automatic loop closure, which would correct the drift without the manual track.
    monkeypatch.setattr(refinement_stage, "close_loops", lambda reconstruction, *arguments: reconstruction)
    open_loop_result = solve_footage(movie_path, cameras_only=True)
    assert ground_truth.compute_slide_px(open_loop_result.cameras.frames) > 1

    manual_tracks = create_manual_tracks(movie_path, track_count=1, required_frame_indices=(0, spec.frame_count - 1))
    result = solve_footage(movie_path, cameras_only=True, manual_tracks=manual_tracks)
    assert len(result.cameras.frames) == spec.frame_count
    assert ground_truth.compute_slide_px(result.cameras.frames) < 0.5
    assert get_rejected_track_names(result) == []
