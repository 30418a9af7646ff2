"""Builds node trees in code."""

from typing import Any

import bpy


class NodeTreeBuilder:
    """Adds nodes from left to right, below any existing nodes."""

    def __init__(self, tree: bpy.types.NodeTree) -> None:
        self._tree = tree
        self._node_count = 0
        self._origin_y = min((node.location.y - 600 for node in tree.nodes), default=0)

    def add_node(
        self, node_type: str, inputs: dict[str | int, Any] | None = None, **properties: Any
    ) -> bpy.types.NodeOutputs:
        return self.create_node(node_type, inputs, **properties).outputs

    def create_node(
        self, node_type: str, inputs: dict[str | int, Any] | None = None, **properties: Any
    ) -> bpy.types.Node:
        """Each value of `inputs` is a socket to link, or a constant."""
        node = self._tree.nodes.new(node_type)
        self._node_count += 1
        node.location = (190 * self._node_count, self._origin_y + 130 * (self._node_count % 3))
        for name, value in properties.items():
            setattr(node, name, value)
        for key, value in (inputs or {}).items():
            if isinstance(value, bpy.types.NodeSocket):
                self._tree.links.new(value, node.inputs[key])
            else:
                node.inputs[key].default_value = value
        return node

    def add_math(self, operation: str, *operands: Any) -> bpy.types.NodeSocket:
        return self.add_node("ShaderNodeMath", dict(enumerate(operands)), operation=operation)[0]

    def add_vector_math(self, operation: str, *operands: Any) -> bpy.types.NodeSocket:
        outputs = self.add_node("ShaderNodeVectorMath", dict(enumerate(operands)), operation=operation)
        return outputs["Value" if operation == "DOT_PRODUCT" else "Vector"]


def create_material(name: str) -> tuple[bpy.types.Material, NodeTreeBuilder]:
    """Returns a material with an empty node tree, and a builder for that tree."""
    material = bpy.data.materials.new(name)
    if bpy.app.version < (5, 0):
        material.use_nodes = True
    material.node_tree.nodes.clear()
    return material, NodeTreeBuilder(material.node_tree)
