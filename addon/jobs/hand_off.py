"""The proxy and export jobs. Both pass the solve to the worker in its current state in the scene."""

from pathlib import Path

import bpy

from ...inference.common.atomic_write import check_path_is_new, remove_staging_directories
from ...inference.common.errors import SetSolveError
from ...inference.formats.result_directory import write_result
from ..properties.preferences import Preferences
from ..runtime.worker import build_setsolve_command
from ..scene.data_blocks import find_by_session_uid, is_linked
from ..scene.parts import check_is_editable
from ..scene.proxy import create_proxy_object
from ..scene.readback import read_scene_result
from ..scene.shadow_catcher import replace_proxy
from .plan import JobOutcome, JobPlan, make_scratch_path
from .setup import prepare_worker_python

_FORMATS_WITH_CLOUD = ("colmap", "nerfstudio", "ply")


def plan_proxy(
    preferences: Preferences, scene: bpy.types.Scene, root: bpy.types.Object, face_count: int, texture_size: int
) -> JobPlan:
    check_is_editable(root)
    python_path = prepare_worker_python(preferences)
    data_directory = preferences.get_data_directory()
    scratch_directory = make_scratch_path()
    write_result(scratch_directory, read_scene_result(scene, root, "root", with_cloud=True))
    proxy_path = scratch_directory / "proxy.npz"
    root_uid = root.session_uid

    def import_proxy(summary: str) -> JobOutcome:
        current_root = find_by_session_uid(bpy.data.objects, root_uid)
        if current_root is None or not is_linked(current_root):
            raise SetSolveError("The solve was deleted while its proxy was being computed.")
        proxy = create_proxy_object(f"{current_root.name.replace(' Root', '')} Proxy", proxy_path)
        proxy.parent = current_root
        current_root.users_collection[0].objects.link(proxy)
        replace_proxy(current_root, proxy)
        return JobOutcome(f"Created {proxy.name} with {len(proxy.data.polygons):,} faces")

    arguments = [
        "proxy",
        str(scratch_directory),
        f"--output={proxy_path}",
        f"--faces={face_count}",
        f"--texture-size={texture_size}",
    ]
    command = build_setsolve_command("The proxy", python_path, data_directory, arguments)
    return JobPlan("hand-off", data_directory, [command], on_success=import_proxy, scratch_directory=scratch_directory)


def plan_export(
    preferences: Preferences, scene: bpy.types.Scene, root: bpy.types.Object, format_name: str, output_path: Path
) -> JobPlan:
    check_path_is_new(output_path)
    python_path = prepare_worker_python(preferences)
    data_directory = preferences.get_data_directory()
    scratch_directory = make_scratch_path()
    result = read_scene_result(scene, root, "world", with_cloud=format_name in _FORMATS_WITH_CLOUD)
    write_result(scratch_directory, result)
    arguments = ["export", str(scratch_directory), format_name, f"--output={output_path}"]
    return JobPlan(
        "hand-off",
        data_directory,
        [build_setsolve_command("The export", python_path, data_directory, arguments)],
        scratch_directory=scratch_directory,
        on_abort=lambda: remove_staging_directories(output_path.parent, output_path.name),
    )
