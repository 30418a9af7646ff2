"""Builds the proxy of a result, a light textured mesh for shadows and collisions, and writes it."""

import io
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image as Pillow

from ..common.arrays import sample_evenly
from ..common.atomic_write import create_atomically
from ..common.errors import SetSolveError
from ..common.progress import ProgressTracker, Stage
from ..formats.frame_cameras import build_cameras
from ..formats.records import Result
from ..geometry.axes import Y_UP_FROM_Z_UP
from ..media.mask_png import decode_mask_png
from ..media.solved_footage import open_solved_footage
from .mesh import Mesh
from .options import MeshingOptions
from .surface import reconstruct_surface
from .texture import Texture, bake_texture

_MESH_STAGE = Stage("mesh", "Meshing")
_TEXTURE_STAGE = Stage("texture", "Baking the texture")
_JPEG_QUALITY = 92


def write_proxy(
    result: Result,
    path: Path,
    max_face_count: int,
    texture_size_px: int,
    progress: ProgressTracker,
    options: MeshingOptions = MeshingOptions(),
) -> Mesh:
    """`path` ends in .glb, or in .npz for the add-on."""
    if result.report.motion != "free" and result.report.engine == "tracks":
        raise SetSolveError(
            f"The solve has no depth to mesh: its motion is '{result.report.motion}' (no translation) and its engine "
            "is 'tracks'. Solve with a network engine."
        )
    shot = open_solved_footage(result.cameras)
    cameras = build_cameras(result.cameras.frames)
    pngs = [result.mask_pngs.get(frame.frame_index, b"") for frame in result.cameras.frames]
    masked_ids = sample_evenly(np.flatnonzero(list(map(len, pngs))), options.max_texture_view_count)
    masks = {image_id: decode_mask_png(pngs[image_id]) for image_id in masked_ids.tolist()}
    write_mesh = _write_npz if path.suffix.lower() == ".npz" else _write_glb
    progress.plan_stages({_MESH_STAGE: 1, _TEXTURE_STAGE: 1})
    with create_atomically(path) as staging_path:
        with progress.run_stage(_MESH_STAGE) as report_progress:
            mesh = reconstruct_surface(result.cloud, cameras.center, max_face_count, report_progress, options)
        with progress.run_stage(_TEXTURE_STAGE) as report_progress:
            texture = bake_texture(mesh, shot, cameras, masks, texture_size_px, report_progress, options)
        write_mesh(mesh, texture, staging_path)
    return mesh


def _write_glb(mesh: Mesh, texture: Texture, path: Path) -> None:
    # glTF has one UV per vertex, so the vertices on a seam are split.
    corners = np.column_stack([mesh.faces.ravel(), texture.uv.reshape(-1, 2)])
    unique_corners, faces = np.unique(corners, axis=0, return_inverse=True)
    material = trimesh.visual.material.PBRMaterial(
        baseColorTexture=Pillow.fromarray(texture.image), metallicFactor=0.0, roughnessFactor=1.0
    )
    visual = trimesh.visual.TextureVisuals(uv=unique_corners[:, 1:], material=material)
    vertices = mesh.vertices[unique_corners[:, 0].astype(int)] @ Y_UP_FROM_Z_UP[:3, :3].T
    textured_mesh = trimesh.Trimesh(vertices, faces.reshape(-1, 3), visual=visual, process=False)
    path.write_bytes(textured_mesh.export(file_type="glb"))


def _write_npz(mesh: Mesh, texture: Texture, path: Path) -> None:
    """The add-on reads the arrays by these names."""
    buffer = io.BytesIO()
    Pillow.fromarray(texture.image).save(buffer, "JPEG", quality=_JPEG_QUALITY)
    jpeg = np.frombuffer(buffer.getvalue(), np.uint8)
    with path.open("wb") as file:
        np.savez(file, vertices=mesh.vertices, faces=mesh.faces, uv=texture.uv, jpeg=jpeg)
