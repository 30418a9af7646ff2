"""The objects that a solve created (its parts), and detection of the user's edits to them."""

import zlib
from collections.abc import Callable

import bpy
import numpy as np

from ...inference.common.errors import SetSolveError
from .camera import LENS_DATA_PATHS, POSE_DATA_PATHS
from .cloud import CLOUD_MODIFIER_NAME
from .cloud_nodes import COLOR_ATTRIBUTE
from .data_blocks import is_linked
from .keyframes import get_fcurves, read_keyframes

# A role identifies a part within its solve. These strings are stored in .blend files.
CAMERA_ROLE = "camera"
CLOUD_ROLE = "cloud"
PHOTO_ROLE_PREFIX = "photo "  # Followed by the file name.
TRACK_ROLE_PREFIX = "track "  # Followed by the empty's name.
TRACKS_COLLECTION_PROPERTY = "setsolve_tracks"


def find_current_root(context: bpy.types.Context) -> bpy.types.Object | None:
    """Returns the root of the solve that contains the active object, or else the scene camera."""
    scene = context.scene
    for obj in filter(None, (context.view_layer.objects.active, scene.camera)):
        if root := _find_parent_root(obj) or _find_root_of_reparented_camera(obj):
            return root
    # A timeline marker may have replaced the solved camera.
    if any(marker.camera for marker in scene.timeline_markers):
        return next((obj for obj in scene.objects if obj.setsolve.summary), None)
    return None


def list_other_roots(root: bpy.types.Object) -> list[bpy.types.Object]:
    """Returns the roots of the other solves in all scenes."""
    return [obj for obj in bpy.data.objects if obj.setsolve.summary and obj != root and is_linked(obj)]


def list_cameras(root: bpy.types.Object) -> list[bpy.types.Object]:
    """Returns the solved cameras, and then the overscan camera."""
    camera = find_part(root, CAMERA_ROLE)
    cameras = [camera] if camera else [obj for obj in get_parts(root).values() if obj.type == "CAMERA"]
    return list(filter(None, [*cameras, camera and find_referenced_object(root, "render_camera")]))


def is_editable(root: bpy.types.Object) -> bool:
    return _find_library_data_block(root) is None


def check_is_editable(root: bpy.types.Object) -> None:
    if data_block := _find_library_data_block(root):
        library = data_block.library or data_block.override_library.reference.library
        raise SetSolveError(
            f'"{data_block.name}" is linked from {library.filepath}. '
            "Change the solve in that file, or apply Object > Relations > Make Local > All."
        )


def find_referenced_object(root: bpy.types.Object, property_name: str) -> bpy.types.Object | None:
    """Returns the object of a SolveInfo pointer, unless it was deleted or belongs to another solve."""
    return _find_own_object(root, lambda solve_info: getattr(solve_info, property_name))


def find_part(root: bpy.types.Object, role: str) -> bpy.types.Object | None:
    if not root.setsolve.parts:
        return get_parts(root).get(role)
    return _find_own_object(root, lambda solve_info: getattr(solve_info.parts.get(role), "object", None))


def get_parts(root: bpy.types.Object) -> dict[str, bpy.types.Object]:
    """Returns the parts that the user has not deleted, by role."""
    if root.setsolve.parts:
        return {part.name: obj for part in root.setsolve.parts if (obj := find_part(root, part.name))}
    # Before 0.3, a root did not list its parts.
    parts: dict[str, bpy.types.Object] = {}
    for child in root.children:
        if child.type == "MESH" and CLOUD_MODIFIER_NAME in child.modifiers:
            parts.setdefault(CLOUD_ROLE, child)
        elif child.type == "CAMERA" and child.animation_data:
            parts.setdefault(CAMERA_ROLE, child)
        elif child.type == "CAMERA" and (backgrounds := child.data.background_images) and backgrounds[0].image:
            parts.setdefault(PHOTO_ROLE_PREFIX + bpy.path.basename(backgrounds[0].image.filepath), child)
    return parts


def find_tracks_collection(root: bpy.types.Object) -> bpy.types.Collection | None:
    children = (child for collection in root.users_collection for child in collection.children)
    return next((child for child in children if child.get(TRACKS_COLLECTION_PROPERTY)), None)


def record_parts(root: bpy.types.Object, parts: dict[str, bpy.types.Object]) -> None:
    root.setsolve.parts.clear()
    for role, obj in parts.items():
        record_part(root, role, obj)


def record_part(root: bpy.types.Object, role: str, obj: bpy.types.Object) -> None:
    part = root.setsolve.parts.get(role) or root.setsolve.parts.add()
    part.name = role
    part.object = obj
    part.fingerprint = _compute_fingerprint(obj)


def is_edited(root: bpy.types.Object, role: str) -> bool:
    part = root.setsolve.parts.get(role)
    if not part or part.fingerprint != _compute_fingerprint(obj := part.object):
        return True
    return obj.type == "CAMERA" and (obj.rotation_mode, obj.data.sensor_fit) != ("XYZ", "HORIZONTAL")


def _find_parent_root(obj: bpy.types.Object | None) -> bpy.types.Object | None:
    while obj and not obj.setsolve.summary:
        obj = obj.parent
    return obj


def _find_root_of_reparented_camera(camera: bpy.types.Object) -> bpy.types.Object | None:
    """A camera that the user has parented to a rig is still in its root's collection."""
    collections = camera.users_collection if camera.type == "CAMERA" else ()
    roots = (obj for collection in collections for obj in collection.objects if obj.setsolve.summary)
    return next((root for root in roots if camera in list_cameras(root)), None)


def _find_own_object(
    root: bpy.types.Object, get_object: Callable[[bpy.types.PropertyGroup], bpy.types.Object | None]
) -> bpy.types.Object | None:
    """A duplicated root still points to those objects of the original that were not duplicated with it."""
    if not is_linked(obj := get_object(root.setsolve)):
        return None
    parent_root = _find_parent_root(obj)
    return None if parent_root and parent_root != root and get_object(parent_root.setsolve) == obj else obj


def _find_library_data_block(root: bpy.types.Object) -> bpy.types.ID | None:
    parts = get_parts(root).values()
    data_blocks = (root, *root.users_collection[:1], *parts, *(obj.data for obj in parts if obj.data))
    return next((data_block for data_block in data_blocks if data_block.library or data_block.override_library), None)


def _compute_fingerprint(obj: bpy.types.Object) -> str:
    """Returns CRC-32 checksums of everything that a Re-solve overwrites. They are stored, so the format is fixed."""
    arrays = [read_keyframes(fcurve) for fcurve in get_fcurves(obj, *POSE_DATA_PATHS)] or [np.array(obj.matrix_basis)]
    if obj.type == "CAMERA":
        for data_path in (*LENS_DATA_PATHS, "sensor_width"):
            keyframes = [read_keyframes(fcurve) for fcurve in get_fcurves(obj.data, data_path)]
            arrays += keyframes or [np.array([getattr(obj.data, data_path)])]
    elif obj.type == "MESH":
        mesh = obj.data
        attribute_count = sum(not attribute.is_internal for attribute in mesh.attributes)
        arrays.append(np.array([attribute_count, len(mesh.edges), len(obj.vertex_groups), len(mesh.materials)]))
        for name, value_key, component_count in (("position", "vector", 3), (COLOR_ATTRIBUTE, "color", 4)):
            if attribute := mesh.attributes.get(name):
                values = np.empty(len(attribute.data) * component_count, np.float32)
                attribute.data.foreach_get(value_key, values)
                arrays.append(values)
    return str([zlib.crc32(np.ascontiguousarray(array).data) for array in arrays])
