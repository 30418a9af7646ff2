"""bpy.ops.setsolve.activate, .make_proxy, .set_up_composite, .export and .import_result"""

# Blender declares properties with calls in type annotations.
# mypy: disable-error-code="valid-type"

from itertools import count
from pathlib import Path

import bpy
from bpy.props import EnumProperty, IntProperty, StringProperty

from ..addon.export.native_formats import export_cameras, export_proxy
from ..addon.jobs.hand_off import plan_export, plan_proxy
from ..addon.jobs.imported_result import import_result_directory
from ..addon.jobs.job import last_outcomes
from ..addon.jobs.plan import JobOutcome, JobPlan
from ..addon.properties.paths import to_absolute_path
from ..addon.properties.preferences import get_preferences
from ..addon.scene.activation import activate_solve, list_keyframe_conflicts, list_scene_conflicts, set_up_composite
from ..addon.scene.parts import find_current_root
from ..inference.common.errors import SetSolveError
from .job_operator import JobOperator
from .solve_operator import SolveOperator, poll_current_solve, report_warnings

# Identifier, label, description and file suffixes (the default first; none for a directory).
_EXPORT_FORMATS = (
    ("USD", "USD Camera", "", (".usda", ".usd", ".usdc")),
    ("ALEMBIC", "Alembic Camera", "", (".abc",)),
    ("FBX", "FBX Camera", "", (".fbx",)),
    ("NUKE", "Nuke Camera", "A Nuke script to import or paste", (".nk",)),
    ("STMAPS", "ST-Maps", "A folder of EXR ST-maps that undistort and redistort the plate", ()),
    ("GLTF", "glTF Proxy", "The proxy mesh with its texture", (".glb",)),
    ("PLY", "PLY Cloud", "The point cloud with colours and normals", (".ply",)),
    ("COLMAP", "COLMAP Model", "A folder of images, cameras and points, for Gaussian splatting", ()),
    ("NERFSTUDIO", "Nerfstudio Data Set", "A folder of images and points, with transforms.json", ()),
)
_SUFFIXES_BY_FORMAT = {identifier: suffixes for identifier, _, _, suffixes in _EXPORT_FORMATS}
_NATIVE_FORMATS = ("USD", "ALEMBIC", "FBX", "GLTF")


class _HandOffOperator(JobOperator):
    job_category = "hand-off"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return super().poll(context) and poll_current_solve(cls, context)


class SETSOLVE_OT_activate(SolveOperator):
    """Give the scene this solve's camera, resolution, frame range and frame rate, and show it in the composite"""

    bl_idname = "setsolve.activate"
    bl_label = "Use in Scene"
    modifies_solve = False

    def apply_to_solve(self, context: bpy.types.Context, root: bpy.types.Object) -> None:
        warnings = activate_solve(context.scene, root, replace_user_settings=True)
        report_warnings(self, warnings + list_scene_conflicts(context.scene, root))


class SETSOLVE_OT_make_proxy(_HandOffOperator):
    """Create a low-polygon textured mesh from the point cloud, for shadows and collisions"""

    bl_idname = "setsolve.make_proxy"
    bl_label = "Make Proxy"
    bl_options = {"UNDO"}

    faces: IntProperty(name="Faces", min=100, max=500_000, default=20_000, options={"SKIP_SAVE"})
    texture_size: IntProperty(name="Texture Size", min=256, max=8192, default=2048, options={"SKIP_SAVE"})

    def plan_job(self, context: bpy.types.Context) -> JobPlan:
        return plan_proxy(get_preferences(), context.scene, find_current_root(context), self.faces, self.texture_size)


class SETSOLVE_OT_set_up_composite(SolveOperator):
    """Catch shadows on the proxy or the floor, and composite the distorted render over the plate. Uses Cycles"""

    bl_idname = "setsolve.set_up_composite"
    bl_label = "Set Up Composite"

    def apply_to_solve(self, context: bpy.types.Context, root: bpy.types.Object) -> None:
        report_warnings(self, set_up_composite(context.scene, root) + list_scene_conflicts(context.scene, root))


class SETSOLVE_OT_export(_HandOffOperator):
    """Export the solve for another program, as Blender renders it"""

    bl_idname = "setsolve.export"
    bl_label = "Export"

    format: EnumProperty(name="Format", items=[entry[:3] for entry in _EXPORT_FORMATS])
    filepath: StringProperty(
        name="Path", description="A file or folder that does not exist yet", subtype="FILE_PATH", options={"SKIP_SAVE"}
    )

    _is_interactive = False

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        root = find_current_root(context)
        assert root is not None
        directory = to_absolute_path("//") if bpy.data.filepath else Path.home()
        stem = f"{Path(root.setsolve.filepath or root.name).stem}_{self.format.lower()}"
        candidates = (self._ensure_suffix(directory / f"{stem}_v{version:02d}") for version in count(1))
        self.filepath = str(next(path for path in candidates if not path.exists()))
        self._is_interactive = True
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def execute(self, context: bpy.types.Context) -> set[str]:
        report_warnings(self, list_keyframe_conflicts(find_current_root(context)))
        if self.format in _NATIVE_FORMATS:
            return self.run_and_report_errors(lambda: self._export_native_format(context))
        return self.start_modal(context) if self._is_interactive else super().execute(context)

    def plan_job(self, context: bpy.types.Context) -> JobPlan:
        return plan_export(
            get_preferences(), context.scene, find_current_root(context), self.format.lower(), self._get_output_path()
        )

    def _export_native_format(self, context: bpy.types.Context) -> set[str]:
        output_path = self._get_output_path()
        root = find_current_root(context)
        if self.format == "GLTF":
            export_proxy(context.scene, root, output_path)
        else:
            export_cameras(context.scene, root, self.format, output_path)
        outcome = last_outcomes[self.job_category] = JobOutcome(f"Wrote {output_path}")
        self.report({"INFO"}, outcome.message)
        return {"FINISHED"}

    def _get_output_path(self) -> Path:
        if not self.filepath:
            raise SetSolveError("filepath is empty. Give the file or folder to export to.")
        return self._ensure_suffix(to_absolute_path(self.filepath))

    def _ensure_suffix(self, path: Path) -> Path:
        suffixes = _SUFFIXES_BY_FORMAT[self.format]
        return path.with_name(path.name + suffixes[0]) if suffixes and path.suffix not in suffixes else path


class SETSOLVE_OT_import_result(bpy.types.Operator):
    """Import a SetSolve result folder into this scene"""

    bl_idname = "setsolve.import_result"
    bl_label = "Import Result"
    bl_options = {"UNDO"}

    directory: StringProperty(name="Result Folder", subtype="DIR_PATH")

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            root = import_result_directory(context.scene, to_absolute_path(self.directory))
        except (SetSolveError, OSError) as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        report_warnings(self, [*root.setsolve.warnings.splitlines(), *list_scene_conflicts(context.scene, root)])
        return {"FINISHED"}


CLASSES = (
    SETSOLVE_OT_activate,
    SETSOLVE_OT_make_proxy,
    SETSOLVE_OT_set_up_composite,
    SETSOLVE_OT_export,
    SETSOLVE_OT_import_result,
)
