"""Preserves the user's edits before a solve's objects are overwritten."""

from collections.abc import Collection

import bpy

from .keyframes import make_action_single_user
from .parts import TRACK_ROLE_PREFIX, get_parts, is_edited

_MAX_LISTED_NAME_COUNT = 3


def prepare_parts_for_reuse(
    root: bpy.types.Object, reused_roles: Collection[str]
) -> tuple[dict[str, bpy.types.Object], list[str]]:
    """Backs up edited parts, and deletes the tracker empties that the user has neither changed nor referenced.

    Returns the parts with `reused_roles`, which may now be overwritten, and warnings for the user.
    """
    parts = get_parts(root)
    users_by_object = bpy.data.user_map(subset=list(parts.values()))
    reused_parts = {role: obj for role, obj in parts.items() if role in reused_roles}
    warnings = backup_edited_objects(root, reused_parts, "Before Re-solve")
    for obj in reused_parts.values():
        if obj.type == "CAMERA":
            _make_single_user(obj)
    unused_empties = [
        obj
        for role, obj in parts.items()
        if role == TRACK_ROLE_PREFIX + obj.name
        and not is_edited(root, role)
        and not obj.constraints
        and not _has_external_users(users_by_object[obj], root)
    ]
    bpy.data.batch_remove(unused_empties)
    return reused_parts, warnings


def backup_edited_objects(
    root: bpy.types.Object, parts: dict[str, bpy.types.Object], collection_name: str
) -> list[str]:
    """Copies the edited `parts` into a new hidden collection, and returns warnings for the user."""
    edited_objects = [obj for role, obj in parts.items() if is_edited(root, role)]
    if not edited_objects:
        return []
    collection = bpy.data.collections.new(collection_name)
    collection.hide_viewport = collection.hide_render = True
    root.users_collection[0].children.link(collection)
    for obj in edited_objects:
        backup = obj.copy()
        collection.objects.link(backup)
        backup.name = f"{obj.name} (earlier)"
    names = ", ".join(obj.name for obj in edited_objects[:_MAX_LISTED_NAME_COUNT])
    if len(edited_objects) > _MAX_LISTED_NAME_COUNT:
        names += " and more"
    return [f'Your changes to {names} are kept in the hidden collection "{collection.name}".']


def _has_external_users(users: Collection[bpy.types.ID], root: bpy.types.Object) -> bool:
    """A user other than the root, a collection or a scene has the object as a parent, constraint or driver target."""
    return any(user != root and not isinstance(user, bpy.types.Collection | bpy.types.Scene) for user in users)


def _make_single_user(camera: bpy.types.Object) -> None:
    """A backup, or a duplicate that the user made, may share the camera's data and actions."""
    if camera.data.users > 1:
        camera.data = camera.data.copy()
    make_action_single_user(camera)
    make_action_single_user(camera.data)
