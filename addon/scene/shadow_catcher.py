"""Which of a solve's meshes render in a composite: one shadow catcher, and nothing else."""

import bpy

from .parts import CLOUD_ROLE, find_part, find_referenced_object, is_editable, list_other_roots
from .scene_settings import get_meters_per_unit

_GROUND_HALF_SIZE_M = 100.0


def update_render_visibility(scene: bpy.types.Scene, root: bpy.types.Object) -> None:
    """The catcher is the proxy if there is one, and otherwise a ground plane."""
    other_roots = [other for other in list_other_roots(root) if scene in other.users_scene and is_editable(other)]
    catcher = find_referenced_object(root, "proxy") or find_referenced_object(root, "catcher")
    for solve_root in (root, *other_roots):
        meshes = [find_referenced_object(solve_root, name) for name in ("proxy", "catcher")]
        for obj in filter(None, [*meshes, find_part(solve_root, CLOUD_ROLE)]):
            obj.hide_render = True
    _set_catcher(root, catcher or _create_ground_plane(scene, root))


def replace_proxy(root: bpy.types.Object, proxy: bpy.types.Object) -> None:
    """The previous proxy stays, but no longer renders. In a composite, `proxy` becomes the shadow catcher."""
    catcher = find_referenced_object(root, "catcher")
    is_hidden = bool(catcher and catcher.hide_render)
    for obj in filter(None, [catcher, find_referenced_object(root, "proxy")]):
        obj.hide_render = True
    root.setsolve.proxy = proxy
    if root.setsolve.distortion:
        _set_catcher(root, proxy)
        proxy.hide_render = is_hidden


def _set_catcher(root: bpy.types.Object, catcher: bpy.types.Object) -> None:
    root.setsolve.catcher = catcher
    catcher.is_shadow_catcher = True
    catcher.hide_render = False


def _create_ground_plane(scene: bpy.types.Scene, root: bpy.types.Object) -> bpy.types.Object:
    """The plane is at world Z = 0, where Set Floor puts the floor."""
    half_size = _GROUND_HALF_SIZE_M / get_meters_per_unit(scene)
    corners = [(x * half_size, y * half_size, 0) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    mesh = bpy.data.meshes.new("Shadow Catcher")
    mesh.from_pydata(corners, [], [range(4)])
    ground_plane = bpy.data.objects.new(mesh.name, mesh)
    ground_plane.display_type = "WIRE"
    root.users_collection[0].objects.link(ground_plane)
    return ground_plane
