"""Rendering a Blender Mask to images."""

import bpy

from support.blender import create_stripe_mask, read_pixels, snapshot_scene


def test_mask_parented_to_a_track_is_rendered_at_each_frame(load_module, render_movie, tmp_path):
    clip = bpy.data.movieclips.load(str(render_movie("small")))
    clip.frame_start = 101
    track = clip.tracking.tracks.new(name="Head", frame=1)
    for frame in range(1, 17):
        track.markers.insert_frame(frame, co=((frame - 1) / 48, 0.5))
    mask = create_stripe_mask(0.1, 0.2)
    for point in mask.layers[0].splines[0].points:
        point.parent.id_type = "MOVIECLIP"
        point.parent.id, point.parent.parent, point.parent.sub_parent = clip, "Camera", "Head"
    snapshot = snapshot_scene(bpy.context.scene)
    frame_range = load_module("inference.media.shot").FrameRange(3, 5)
    output_directory = tmp_path / "a{b}#"
    mask_render = load_module("addon.jobs.mask_render")
    for _ in mask_render.prepare_mask_render(mask, render_movie("small"), frame_range, 101, output_directory):
        assert snapshot_scene(bpy.context.scene) == snapshot
    images = [read_pixels(path)[:, :, 0] for path in sorted(output_directory.iterdir())]
    left_edges_px = [int(image.max(axis=0).round().argmax()) for image in images]
    assert left_edges_px == [68, 78, 88]
