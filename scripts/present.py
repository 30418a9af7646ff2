"""present.py RESULT DIR writes DIR/solve.blend and DIR/preview.png. It needs a Python that has bpy.

The preview has three panels: the middle frame's plate, the cloud through the solved camera, and an overview.
"""

import sys
import tempfile
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

import bpy
import numpy as np
from mathutils import Vector
from numpy.typing import NDArray

_PANEL_LONG_SIDE_PX = 640
_CYCLES_SAMPLE_COUNT = 8
_BOUNDS_QUANTILES = (0.03, 0.97)  # Excludes the cloud's outliers.
_PATH_COLOR = (1, 0.1, 0.02, 1)
_OVERVIEW_DIRECTION = (0.35, -0.75, 0.6)  # From the scene's centre to the overview camera: above and behind.
_OVERVIEW_FOCAL_MM = 32


def import_checkout() -> ModuleType:
    """Imports this checkout as `setsolve`, whatever the name of its directory."""
    spec = spec_from_file_location("setsolve", Path(__file__).resolve().parents[1] / "__init__.py")
    assert spec is not None and spec.loader is not None
    package = sys.modules.setdefault("setsolve", module_from_spec(spec))
    spec.loader.exec_module(package)
    return package


def render_scene(scene: bpy.types.Scene) -> NDArray[np.float32]:
    """(height, width, 4) RGBA, with the bottom row first."""
    scene.view_settings.view_transform = "Standard"
    with tempfile.TemporaryDirectory() as temporary_directory:
        scene.render.filepath = str(Path(temporary_directory) / "render.png")
        bpy.ops.render.render(write_still=True, scene=scene.name)
        image = bpy.data.images.load(scene.render.filepath)
        return np.array(image.pixels[:], np.float32).reshape(image.size[1], image.size[0], 4)


def create_plate_scene(scene: bpy.types.Scene) -> bpy.types.Scene:
    """A scene that renders the background image of the camera of `scene`, undistorted as in the viewport."""
    plate_scene = bpy.data.scenes.new("Plate")
    for name in ("resolution_x", "resolution_y", "resolution_percentage", "fps", "fps_base"):
        setattr(plate_scene.render, name, getattr(scene.render, name))
    plate_scene.frame_current = scene.frame_current
    strips = plate_scene.sequence_editor_create().strips
    background = scene.camera.data.background_images[0]
    if background.clip:
        strip = strips.new_clip("Plate", background.clip, channel=1, frame_start=background.clip.frame_start)
        strip.undistort = True
    else:
        strips.new_image(
            "Plate", background.image.filepath, channel=1, frame_start=scene.frame_current, fit_method="FIT"
        )
    return plate_scene


def read_cloud_points(scene: bpy.types.Scene) -> NDArray[np.float32]:
    mesh = next(child for child in scene.camera.parent.children if child.type == "MESH").data
    points = np.empty((len(mesh.vertices), 3), np.float32)
    mesh.attributes["position"].data.foreach_get("vector", points.ravel())
    return points


def create_path_object(camera_centers: NDArray[np.float64], radius: float) -> bpy.types.Object:
    """An emissive polyline through `camera_centers` (N, 3)."""
    curve = bpy.data.curves.new("Path", "CURVE")
    curve.dimensions = "3D"
    curve.bevel_depth = radius
    spline = curve.splines.new("POLY")
    spline.points.add(len(camera_centers) - 1)
    spline.points.foreach_set("co", np.column_stack([camera_centers, np.ones(len(camera_centers))]).ravel())
    material = bpy.data.materials.new("Path")
    if bpy.app.version < (5, 0):
        material.use_nodes = True
    shader_inputs = material.node_tree.nodes["Principled BSDF"].inputs
    shader_inputs["Emission Color"].default_value = _PATH_COLOR
    shader_inputs["Emission Strength"].default_value = 1
    curve.materials.append(material)
    return bpy.data.objects.new("Path", curve)


def create_overview_camera(target: NDArray[np.float64], distance: float) -> bpy.types.Object:
    camera = bpy.data.objects.new("Overview", bpy.data.cameras.new("Overview"))
    camera.data.lens = _OVERVIEW_FOCAL_MM
    camera.data.clip_end = 100 * distance
    direction = Vector(_OVERVIEW_DIRECTION).normalized()
    camera.location = Vector(target) + distance * direction
    camera.rotation_euler = direction.to_track_quat("Z", "Y").to_euler()
    return camera


def set_up_overview(scene: bpy.types.Scene, camera_centers: NDArray[np.float64]) -> None:
    """Adds the camera path, and sets the scene's camera to one that frames the path and the cloud."""
    min_corner, max_corner = np.quantile(
        np.vstack([read_cloud_points(scene), camera_centers]), _BOUNDS_QUANTILES, axis=0
    )
    min_corner = np.minimum(min_corner, camera_centers.min(axis=0))
    max_corner = np.maximum(max_corner, camera_centers.max(axis=0))
    diagonal = float(np.linalg.norm(max_corner - min_corner))
    camera = create_overview_camera((min_corner + max_corner) / 2, distance=diagonal)
    scene.collection.objects.link(camera)
    scene.collection.objects.link(create_path_object(camera_centers, radius=diagonal / 400))
    scene.camera = camera


def write_preview(scene: bpy.types.Scene, camera_centers: NDArray[np.float64], output_path: Path) -> None:
    """Modifies the render settings and the camera of `scene`."""
    scene.frame_set((scene.frame_start + scene.frame_end) // 2)
    scene.render.engine = "CYCLES"
    scene.cycles.samples = _CYCLES_SAMPLE_COUNT
    scene.cycles.use_denoising = False
    long_side_px = max(scene.render.resolution_x, scene.render.resolution_y)
    scene.render.resolution_percentage = max(100 * _PANEL_LONG_SIDE_PX // long_side_px, 1)
    panels = [render_scene(create_plate_scene(scene))] if scene.camera.data.background_images else []
    panels.append(render_scene(scene))
    set_up_overview(scene, camera_centers)
    panels.append(render_scene(scene))
    pixels = np.hstack(panels)
    image = bpy.data.images.new("Preview", width=pixels.shape[1], height=pixels.shape[0])
    image.pixels.foreach_set(pixels.ravel())
    image.save(filepath=str(output_path))


def main(result_directory: Path, output_directory: Path) -> None:
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    bpy.data.batch_remove(list(bpy.data.objects))
    scene = bpy.context.scene
    result = import_module("setsolve.inference.formats.result_directory").read_result(result_directory)
    clip_settings = import_module("setsolve.addon.scene.plate").ClipSettings()
    shot_name = Path(result.cameras.source).stem
    import_module("setsolve.addon.scene.builder").build_solve(scene, result, shot_name, result_directory, clip_settings)
    bpy.ops.wm.save_as_mainfile(filepath=str(output_directory / "solve.blend"))
    camera_centers = np.array([frame.transform_matrix for frame in result.cameras.frames])[:, :3, 3]
    write_preview(scene, camera_centers, output_directory / "preview.png")


if __name__ == "__main__":
    addon = import_checkout()
    addon.register()
    try:
        main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute())
    finally:
        addon.unregister()  # bpy 4.5 hangs at exit while an operator is registered.
