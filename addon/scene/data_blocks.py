"""References to data-blocks that may be deleted, or replaced by an undo."""

from collections.abc import Iterable

import bpy


def get_session_uid(data_block: bpy.types.ID | None) -> int | None:
    """An undo invalidates Python references to data-blocks, but preserves their session_uid."""
    return data_block.session_uid if data_block else None


def find_by_session_uid(data_blocks: Iterable[bpy.types.ID], session_uid: int | None) -> bpy.types.ID | None:
    return next((data_block for data_block in data_blocks if data_block.session_uid == session_uid), None)


def is_linked(obj: bpy.types.Object | None) -> bool:
    """An object that the user deletes stays in bpy.data while a property points to it, but is in no collection."""
    return bool(obj and obj.users_collection)
