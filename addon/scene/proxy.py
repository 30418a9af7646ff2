"""Imports the worker's proxy as a mesh object, with its texture packed into the .blend file."""

from pathlib import Path

import bpy
import numpy as np

from .nodes import create_material


def create_proxy_object(name: str, npz_path: Path) -> bpy.types.Object:
    with np.load(npz_path, allow_pickle=False) as arrays:
        vertices, faces, uv, jpeg = (arrays[key] for key in ("vertices", "faces", "uv", "jpeg"))
    mesh = bpy.data.meshes.new(name)
    mesh.from_pydata(vertices.tolist(), [], faces.tolist())
    mesh.uv_layers.new(name="UVMap").uv.foreach_set("vector", uv.astype(np.float32).ravel())
    mesh.validate()
    texture = bpy.data.images.new(name, 1, 1)
    texture.pack(data=jpeg.tobytes(), data_len=len(jpeg))
    texture.source = "FILE"
    texture.filepath_raw = f"//textures/{bpy.path.clean_name(texture.name)}.jpg"
    material, builder = create_material(name)
    color = builder.add_node("ShaderNodeTexImage", image=texture)["Color"]
    surface = builder.add_node("ShaderNodeBsdfPrincipled", {"Base Color": color, "Roughness": 1.0})[0]
    builder.add_node("ShaderNodeOutputMaterial", {"Surface": surface})
    mesh.materials.append(material)
    return bpy.data.objects.new(name, mesh)
