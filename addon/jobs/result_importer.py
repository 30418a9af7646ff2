"""Imports a worker's result into a scene that the user may have edited, undone or deleted during the solve."""

from pathlib import Path

import bpy

from ...inference.common.errors import SetSolveError
from ...inference.formats.records import Result
from ...inference.formats.result_directory import read_result
from ..scene.activation import list_scene_conflicts
from ..scene.builder import build_solve, complete_solve, replace_solve
from ..scene.data_blocks import find_by_session_uid, get_session_uid
from ..scene.plate import ClipSettings
from ..scene.stored_solve import find_plate
from .plan import JobOutcome
from .solve_request import SolveRequest


class ResultImporter:
    def __init__(self, scene: bpy.types.Scene, request: SolveRequest, result_directory: Path) -> None:
        self.has_early_cameras = False
        self._request = request
        self._result_directory = result_directory
        self._shot_name = request.footage_path.stem
        self._scene_uid = get_session_uid(scene)
        self._root_uid = get_session_uid(request.replaced_root)
        self._mask_uid = get_session_uid(request.mask)
        self._clip_uid = get_session_uid(request.source_clip)

    def import_cameras(self, early_result_directory: Path) -> JobOutcome:
        # Set first, so that the early result is kept on disk even if its scene has been deleted.
        self.has_early_cameras = True
        self._root_uid = self._build_or_replace_solve(read_result(early_result_directory)).session_uid
        return JobOutcome("The camera is solved. You can work with it while the point cloud is computed.")

    def import_result(self) -> JobOutcome:
        if not self.has_early_cameras:
            root = self._build_or_replace_solve(read_result(self._result_directory))
        elif root := find_by_session_uid(self._get_scene().objects, self._root_uid):
            complete_solve(root, read_result(self._result_directory), self._shot_name)
        else:
            return JobOutcome(
                f"The solve was removed before its point cloud was ready. The result is in {self._result_directory}"
            )
        solve_info = root.setsolve
        message = f"Solved {solve_info.summary}. {solve_info.verdict}"
        return JobOutcome(
            message, warnings=[*solve_info.warnings.splitlines(), *list_scene_conflicts(self._get_scene(), root)]
        )

    def _get_scene(self) -> bpy.types.Scene:
        if (scene := find_by_session_uid(bpy.data.scenes, self._scene_uid)) is None:
            raise SetSolveError(f"The scene was deleted during the solve. The result is in {self._result_directory}")
        return scene

    def _build_or_replace_solve(self, result: Result) -> bpy.types.Object:
        scene = self._get_scene()
        clip_settings = self._request.clip_settings
        if root := find_by_session_uid(scene.objects, self._root_uid):
            # The user may have moved the plate in time during the solve.
            if plate := find_plate(root):
                clip_settings = ClipSettings.from_clip(plate)
            replace_solve(scene, root, result, self._shot_name, self._result_directory, clip_settings)
        else:
            root = build_solve(scene, result, self._shot_name, self._result_directory, clip_settings)
        solve_info = root.setsolve
        self._request.write_properties(solve_info)
        solve_info.mask = find_by_session_uid(bpy.data.masks, self._mask_uid)
        solve_info.clip = find_by_session_uid(bpy.data.movieclips, self._clip_uid)
        return root
