"""The solver's tracks in the clip and in the scene."""

from dataclasses import replace

import bpy
import numpy as np
from bpy_extras.object_utils import world_to_camera_view

from support.blender import get_plate_clip, get_track_empties

IMAGE_SIZE = (480, 270)


def test_track_empties_project_onto_their_markers(import_solve):
    root = import_solve("small")
    scene = bpy.context.scene
    scene.frame_set(8)
    tracking = get_plate_clip(scene).tracking
    lens = tracking.camera
    visible_count = 0
    for empty in get_track_empties(root):
        marker = tracking.tracks[empty.name].markers.find_frame(8, exact=False)
        if not marker.mute:
            projected_uv = np.array(world_to_camera_view(scene, scene.camera, empty.matrix_world.translation)[:2])
            offset_px = (projected_uv - 0.5) * IMAGE_SIZE
            distorted_px = offset_px * (1 + lens.k1 * (offset_px @ offset_px) / lens.focal_length_pixels**2)
            np.testing.assert_allclose(distorted_px, (np.array(marker.co) - 0.5) * IMAGE_SIZE, atol=0.7)
            visible_count += 1
    assert visible_count >= 12


def test_track_with_gaps_is_enabled_only_on_observed_frames(load_module, read_result, import_solve):
    record = read_result(import_solve("small").setsolve.folder).cameras
    clip = get_plate_clip(bpy.context.scene)
    frame_indices = [2, 3, 5, 10, 11]
    pixels = [[12.0 * index, 135.0] for index in frame_indices]
    track = replace(record.tracks[0], frame_indices=frame_indices, pixels=pixels)
    (name,) = load_module("addon.scene.trackers").update_clip_tracks(clip, replace(record, tracks=[track]))
    markers = [clip.tracking.tracks[name].markers.find_frame(index + 1, exact=False) for index in range(16)]
    assert [index for index, marker in enumerate(markers) if not marker.mute] == frame_indices
    expected = [(index / 40, 0.5) for index in frame_indices]
    np.testing.assert_allclose([markers[index].co for index in frame_indices], expected, atol=1e-6)
