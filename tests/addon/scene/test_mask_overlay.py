"""The automatic masks over the plate."""

import shutil
from dataclasses import replace

import bpy
import pytest

MASK_FRAME_INDICES = (2, 9)


@pytest.fixture
def masked_root(load_module, read_result, solve_rendered_shot, tmp_path):
    image = bpy.data.images.new("mask", 16, 9, alpha=True)
    image.save(filepath=str(tmp_path / "mask.png"))
    bpy.data.images.remove(image)
    mask_pngs = dict.fromkeys(MASK_FRAME_INDICES, (tmp_path / "mask.png").read_bytes())
    result = replace(read_result(solve_rendered_shot("small")), mask_pngs=mask_pngs)
    load_module("inference.formats.result_directory").write_result(tmp_path / "result", result)
    bpy.ops.setsolve.import_result(directory=str(tmp_path / "result"))
    return bpy.context.scene.camera.parent


def test_next_mask_cycles_and_each_mask_is_visible_only_on_its_frame(masked_root):
    scene = bpy.context.scene
    for expected_frame in (3, 10, 3):
        bpy.ops.setsolve.next_mask()
        plate, overlay = scene.camera.data.background_images
        assert scene.frame_current == expected_frame and overlay.image.filepath.endswith(f"{expected_frame:05d}.png")
        assert overlay.alpha == pytest.approx(0.5) and tuple(overlay.image.size) == (16, 9)
    scene.frame_set(4)
    assert overlay.alpha == 0 and plate.alpha == 1
    (fcurve,) = scene.camera.data.animation_data.drivers
    assert fcurve.driver.is_simple_expression
    assert sum(image.name.startswith("mask") for image in bpy.data.images) == 1


def test_mask_is_shown_over_the_plate_of_the_overscan_camera(masked_root):
    bpy.ops.setsolve.next_mask()
    bpy.ops.setsolve.set_up_composite()
    bpy.ops.setsolve.next_mask()
    camera = bpy.context.scene.camera
    plate, overlay = camera.data.background_images
    assert overlay.scale == plate.scale < 1 and len(camera.parent.data.background_images) == 1


def test_resolve_removes_the_overlay_and_stores_the_option(masked_root):
    bpy.ops.setsolve.next_mask()
    with pytest.raises(RuntimeError, match="--auto-mask on needs the masks' weights"):
        bpy.ops.setsolve.resolve(auto_mask="ON")
    bpy.ops.setsolve.resolve(auto_mask="OFF", end=6, dense_cloud=False)
    camera_data = bpy.context.scene.camera.data
    assert len(camera_data.background_images) == 1 and not camera_data.animation_data.drivers
    assert masked_root.setsolve.auto_mask == "OFF" and not bpy.ops.setsolve.next_mask.poll()


def test_deleted_result_directory_is_reported(masked_root):
    shutil.rmtree(masked_root.setsolve.folder)
    with pytest.raises(RuntimeError, match="are missing"):
        bpy.ops.setsolve.next_mask()


def test_data_set_export_includes_the_masks_of_the_result_directory(masked_root, load_module, tmp_path):
    bpy.ops.setsolve.export(format="COLMAP", filepath=str(tmp_path / "model"))
    assert len(list((tmp_path / "model" / "masks").iterdir())) == 16
    shutil.rmtree(tmp_path / "result")
    read_scene_result = load_module("addon.scene.readback").read_scene_result
    assert not read_scene_result(bpy.context.scene, masked_root, "world", with_cloud=True).mask_pngs
