"""Blender shows the same frames that the solver read, for any location of the footage."""

import json
import shutil
from pathlib import Path

import bpy
import pytest

from support.blender import get_plate_clip, render_scene
from support.counter import COUNTER_IMAGE_SIZE, read_counter
from support.paths import RELEASE_DIRECTORIES


def test_blender_and_the_solver_decode_the_same_frames(load_module, run_tool, tmp_path):
    scene = bpy.context.scene
    scene.render.resolution_x, scene.render.resolution_y = COUNTER_IMAGE_SIZE
    scene.render.compositor_device = "CPU"
    compositor = load_module("addon.scene.compositor")
    builder = load_module("addon.scene.nodes").NodeTreeBuilder(compositor.ensure_compositor_tree(scene))
    clip_output = builder.add_node("CompositorNodeMovieClip")[0]
    compositor.add_output_node(builder, clip_output)
    for movie_path, expected_counters in json.loads(run_tool("movies", tmp_path)).items():
        clip = clip_output.node.clip = bpy.data.movieclips.load(movie_path)
        counters = []
        for frame in range(1, len(expected_counters) + 1):
            scene.frame_current = frame
            counters.append(read_counter(render_scene(scene, tmp_path / "frame.png")))
        assert (counters, clip.frame_duration) == (expected_counters, len(expected_counters)), movie_path


def test_project_moved_with_its_footage_finds_its_plate_and_resolves(render_movie, tmp_path):
    project_directory = tmp_path / "projet été"
    footage_directory = project_directory / "镜头 [1]"
    footage_directory.mkdir(parents=True)
    shutil.copy(render_movie("small"), footage_directory / "a b.mp4")
    footage_directory.chmod(0o555)
    bpy.ops.wm.save_as_mainfile(filepath=str(project_directory / "shot.blend"))
    bpy.ops.setsolve.solve(filepath="//镜头 [1]/a b.mp4", end=6, dense_cloud=False)
    bpy.ops.wm.save_mainfile()
    assert [path.name for path in footage_directory.iterdir()] == ["a b.mp4"]
    moved_directory = project_directory.rename(tmp_path / "moved")
    bpy.ops.wm.open_mainfile(filepath=str(moved_directory / "shot.blend"))
    assert Path(bpy.path.abspath(get_plate_clip(bpy.context.scene).filepath)).exists()
    bpy.ops.setsolve.resolve(end=7)
    assert bpy.context.scene.camera.parent.setsolve.summary.startswith("7 of 7 frames")


def test_relative_path_in_an_unsaved_file_is_rejected():
    with pytest.raises(RuntimeError, match="Save the file first"):
        bpy.ops.setsolve.solve(filepath="//plate.mp4")


@pytest.mark.parametrize(
    ("is_clip", "orientation", "expected_warning"),
    [(False, 1, "last number"), (True, 6, "EXIF"), (True, 1, "cannot read")],
)
def test_missing_plate_warning_gives_the_cause(is_clip, orientation, expected_warning, solve_rendered_shot, tmp_path):
    cameras_path = shutil.copytree(solve_rendered_shot("small"), tmp_path / "result") / "cameras.json"
    document = json.loads(cameras_path.read_bytes())
    document |= {"is_clip": is_clip, "source": str(tmp_path / "missing.1.png"), "source_from_here": ""}
    document["frames"][0]["orientation"] = orientation
    cameras_path.write_text(json.dumps(document))
    bpy.ops.setsolve.import_result(directory=str(cameras_path.parent))
    assert expected_warning in bpy.context.scene.camera.parent.setsolve.warnings


def test_a_sequence_that_blender_reads_at_another_size_is_not_the_plate(tmp_path):
    cameras_path = shutil.copytree(RELEASE_DIRECTORIES[-1] / "result", tmp_path / "result") / "cameras.json"
    thumbnail_path = tmp_path / "thumbnail.1.png"
    bpy.data.images.new("thumbnail", 16, 9).save(filepath=str(thumbnail_path))
    document = json.loads(cameras_path.read_bytes())
    cameras_path.write_text(json.dumps(document | {"is_movie": False, "source": str(thumbnail_path)}))
    bpy.ops.setsolve.import_result(directory=str(cameras_path.parent))
    assert "cannot read" in bpy.context.scene.camera.parent.setsolve.warnings
    assert not bpy.data.movieclips
