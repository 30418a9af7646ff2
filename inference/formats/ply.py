"""points.ply: a binary little-endian PLY file with only vertices."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..common.errors import SetSolveError
from ..geometry.point_cloud import PointCloud
from .migrations import list_legacy_vertex_dtypes, migrate_vertices

_VERTEX_DTYPE = np.dtype(
    [("positions", "<f4", (3,)), ("colors", "u1", (3,)), ("confidences", "<f4"), ("normals", "<f4", (3,))]
)
_PLY_PROPERTIES = {
    "positions": ("float x", "float y", "float z"),
    "colors": ("uchar red", "uchar green", "uchar blue"),
    "confidences": ("float confidence",),
    "normals": ("float nx", "float ny", "float nz"),
}


def write_ply(path: Path, cloud: PointCloud) -> None:
    vertices = np.empty(len(cloud), _VERTEX_DTYPE)
    vertices["positions"] = cloud.positions
    vertices["colors"] = cloud.colors
    vertices["confidences"] = cloud.confidences
    vertices["normals"] = cloud.normals
    with path.open("wb") as file:
        file.write(_format_header(_VERTEX_DTYPE, len(cloud)))
        file.write(vertices.data)


def read_ply(path: Path, point_count: int) -> PointCloud:
    """Accepts only a file that write_ply wrote for a cloud of `point_count` points."""
    vertices = migrate_vertices(_read_vertices(path, point_count), _VERTEX_DTYPE)
    return PointCloud(
        positions=np.ascontiguousarray(vertices["positions"]),
        colors=np.ascontiguousarray(vertices["colors"]),
        confidences=np.ascontiguousarray(vertices["confidences"]),
        normals=np.ascontiguousarray(vertices["normals"]),
    )


def _read_vertices(path: Path, point_count: int) -> NDArray[np.void]:
    content = path.read_bytes()
    for vertex_dtype in (_VERTEX_DTYPE, *list_legacy_vertex_dtypes(_VERTEX_DTYPE)):
        header = _format_header(vertex_dtype, point_count)
        if content.startswith(header) and len(content) == len(header) + point_count * vertex_dtype.itemsize:
            return np.frombuffer(content, vertex_dtype, offset=len(header))
    raise SetSolveError(
        f"{path} is damaged, or was modified by another program: its header or size does not match "
        f"{point_count} points. Solve the shot again."
    )


def _format_header(vertex_dtype: np.dtype[np.void], point_count: int) -> bytes:
    properties = [f"property {entry}" for name in vertex_dtype.names or () for entry in _PLY_PROPERTIES[name]]
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {point_count}", *properties, "end_header"]
    return "".join(f"{line}\n" for line in lines).encode()
