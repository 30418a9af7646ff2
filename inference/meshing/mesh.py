"""A triangle mesh, and queries of its geometry and connectivity."""

from dataclasses import dataclass

import numpy as np
import trimesh

from ..common.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Mesh:
    vertices: FloatArray  # (V, 3)
    faces: IntArray  # (F, 3) counter-clockwise from the side that the cameras observed

    @property
    def triangles(self) -> FloatArray:
        """(F, 3, 3): the vertices of each face."""
        return self.vertices[self.faces]

    def select_faces(self, face_mask: BoolArray) -> "Mesh":
        """The submesh, without unreferenced vertices."""
        vertex_indices, faces = np.unique(self.faces[face_mask], return_inverse=True)
        return Mesh(self.vertices[vertex_indices], faces.reshape(-1, 3))

    def compute_face_areas(self) -> FloatArray:
        return trimesh.triangles.area(self.triangles)

    def find_boundary_faces(self) -> BoolArray:
        """(F,): whether a face has an edge that belongs to no other face."""
        edges, edge_faces = trimesh.geometry.faces_to_edges(self.faces, return_index=True)
        boundary_edges = trimesh.grouping.group_rows(np.sort(edges), require_count=1)
        is_boundary = np.zeros(len(self.faces), bool)
        is_boundary[edge_faces[boundary_edges]] = True
        return is_boundary

    def label_components(self, face_mask: BoolArray) -> IntArray:
        """(F,): connected component labels of the faces in `face_mask`. Faces that share a vertex are connected."""
        edges = trimesh.geometry.faces_to_edges(self.faces[face_mask])
        return trimesh.graph.connected_component_labels(edges, node_count=len(self.vertices))[self.faces[:, 0]]
