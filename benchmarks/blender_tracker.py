"""Baseline: Blender's feature detection, tracking and camera solver, unattended. Run it in a Python with bpy.

blender_tracker.py MOVIE RESULT writes RESULT/cameras.json.
"""

import json
import sys
import time
from pathlib import Path

import bpy
import numpy as np

DETECTION_INTERVAL_FRAMES = 8
MIN_SPACING_RATIO = 0.04  # Of the image width.
MIN_MARKER_COUNT = 6
MAX_TRACK_ERROR_PX = 2.0


def detect_and_track_features(clip, clip_editor):
    """Detects features away from existing tracks, and tracks each forwards until it is lost."""
    tracks = clip.tracking.tracks
    image_size = np.array(clip.size)
    min_spacing_px = MIN_SPACING_RATIO * image_size[0]
    clip.tracking.settings.default_pattern_match = "PREV_FRAME"
    clip.tracking.settings.use_default_normalization = True
    for frame in range(1, clip.frame_duration, DETECTION_INTERVAL_FRAMES):
        bpy.context.scene.frame_current = clip_editor.clip_user.frame_current = frame
        existing_count = len(tracks)
        markers = (track.markers.find_frame(frame) for track in tracks)
        existing_uv = np.array([marker.co for marker in markers if marker and not marker.mute]).reshape(-1, 2)
        bpy.ops.clip.detect_features(margin=16, threshold=0.01, min_distance=int(min_spacing_px))
        kept_names = []
        for track in tracks[existing_count:]:
            distances_px = np.hypot(*((existing_uv - track.markers[0].co) * image_size).T)
            track.select = bool((distances_px < min_spacing_px).any())  # Selected tracks are deleted below.
            if not track.select:
                kept_names.append(track.name)
        bpy.ops.clip.delete_track()
        for name in kept_names:
            tracks[name].select = True
        if kept_names:
            bpy.ops.clip.track_markers(sequence=True)
    bpy.ops.clip.clean_tracks(frames=MIN_MARKER_COUNT, action="DELETE_TRACK")


def solve_camera(clip):
    settings = clip.tracking.settings
    clip.tracking.camera.focal_length_pixels = 0.85 * max(clip.size)
    clip.tracking.objects[0].keyframe_b = DETECTION_INTERVAL_FRAMES
    settings.use_keyframe_selection = True
    settings.refine_intrinsics_focal_length = settings.refine_intrinsics_radial_distortion = True
    bpy.ops.clip.solve_camera()
    bpy.ops.clip.clean_tracks(frames=0, error=MAX_TRACK_ERROR_PX, action="DELETE_TRACK")
    bpy.ops.clip.solve_camera()


def main(movie_path, result_directory):
    clip = bpy.data.movieclips.load(str(movie_path))
    bpy.context.scene.frame_end = clip.frame_duration
    window = bpy.context.window
    area = window.screen.areas[0]
    area.type = "CLIP_EDITOR"
    area.spaces.active.clip = clip
    start_cpu_s = time.process_time()
    with bpy.context.temp_override(window=window, area=area, region=area.regions[-1]):
        detect_and_track_features(clip, area.spaces.active)
        try:
            solve_camera(clip)
        except RuntimeError as error:  # Also raised if only some frames fail.
            print(error, file=sys.stderr)
    lens = clip.tracking.camera
    width, height = clip.size
    common_fields = {
        "file_path": str(movie_path),
        "fl_x": lens.focal_length_pixels,
        "fl_y": lens.focal_length_pixels,
        "cx": width / 2,
        "cy": height / 2,
        "k1": lens.k1,
        "k2": lens.k2,
        "k3": lens.k3,
    }
    frames = [
        {"frame_index": camera.frame - 1, "transform_matrix": np.array(camera.matrix).tolist(), **common_fields}
        for camera in clip.tracking.reconstruction.cameras
    ]
    result_directory.mkdir(parents=True)
    document = {"frames": frames, "cpu_seconds": time.process_time() - start_cpu_s}
    (result_directory / "cameras.json").write_text(json.dumps(document))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]))
