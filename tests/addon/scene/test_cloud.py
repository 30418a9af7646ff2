"""The display of the point cloud."""

import bpy
import numpy as np
import pytest

from support.blender import get_cloud_object, read_pixels, render_scene


def compute_chromaticity(rgba):
    """Returns r, g and b chromaticity relative to grey, flattened, for pixels of shape (N, 4)."""
    rgb = rgba[:, :3]
    return (rgb / rgb.sum(axis=1, keepdims=True).clip(0.01) - 1 / 3).ravel()


@pytest.mark.parametrize("render_engine", ["BLENDER_WORKBENCH", "CYCLES"])
def test_rendered_cloud_matches_the_plate(render_engine, import_solve, image_sequence_directory, tmp_path):
    bpy.data.objects.remove(bpy.data.objects["Cube"])
    scene = import_solve("small").users_scene[0]
    scene.frame_set(8)
    scene.render.engine = render_engine
    scene.render.film_transparent = True
    scene.cycles.samples = 4
    scene.cycles.use_denoising = False
    render = render_scene(scene, tmp_path / "cloud.png")
    plate = read_pixels(image_sequence_directory / "plate.1008.png")
    is_covered = render[..., 3] > 0.9
    assert is_covered.mean() > 0.6
    assert np.corrcoef(compute_chromaticity(render[is_covered]), compute_chromaticity(plate[is_covered]))[0, 1] > 0.9


def test_modifier_inputs_change_the_displayed_points(load_module, import_solve):
    cloud_object = get_cloud_object(import_solve("small").users_scene[0])

    def set_input(name, value):
        owner, data_path = load_module("addon.scene.cloud_nodes").get_modifier_input(cloud_object.modifiers[0], name)
        if data_path.startswith("["):
            owner[data_path[2:-2]] = value
        else:
            setattr(owner, data_path, value)

    def measure_count_and_face_area():
        cloud_object.update_tag()
        mesh = cloud_object.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
        return len(mesh.polygons) // 4, mesh.polygons[0].area

    confidences = np.array([point.value for point in cloud_object.data.attributes["confidence"].data])
    point_count, face_area = measure_count_and_face_area()
    assert point_count == len(confidences)
    set_input("Point Size", 2.0)
    assert measure_count_and_face_area() == (point_count, pytest.approx(4 * face_area, rel=0.01))
    set_input("Min Confidence", 0.75)
    assert measure_count_and_face_area()[0] == (confidences >= 0.75).sum() < point_count
    set_input("Min Confidence", 0.0)
    set_input("Viewport Points", 20_000)
    assert measure_count_and_face_area()[0] == pytest.approx(20_000, rel=0.05)
    spaces = [area.spaces[0] for area in bpy.data.screens["Layout"].areas if area.type == "VIEW_3D"]
    assert [space.shading.color_type for space in spaces] == ["VERTEX"]
