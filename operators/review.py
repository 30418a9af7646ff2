"""bpy.ops.setsolve.worst_frame and .next_mask"""

import bpy

from ..addon.scene.mask_overlay import can_show_masks, show_next_mask
from ..addon.scene.parts import find_current_root
from ..addon.scene.solve_review import get_error_keyframes
from .solve_operator import SolveOperator


class SETSOLVE_OT_worst_frame(bpy.types.Operator):
    """Jump to the frame with the largest solve error"""

    bl_idname = "setsolve.worst_frame"
    bl_label = "Worst Frame"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return len(get_error_keyframes(context)) > 0

    def execute(self, context: bpy.types.Context) -> set[str]:
        scene_frames, errors_px = get_error_keyframes(context).T
        context.scene.frame_current = round(scene_frames[errors_px.argmax()])
        return {"FINISHED"}


class SETSOLVE_OT_next_mask(SolveOperator):
    """Jump to the next frame that has a stored mask, and show that mask over the plate"""

    bl_idname = "setsolve.next_mask"
    bl_label = "Next Mask"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("Select a solve that has a plate and automatic masks")
        root = find_current_root(context)
        return root is not None and can_show_masks(root)

    def apply_to_solve(self, context: bpy.types.Context, root: bpy.types.Object) -> None:
        show_next_mask(context.scene, root)
