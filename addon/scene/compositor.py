"""Access to a scene's compositor tree: an embedded tree in Blender 4.5, a node group from Blender 5."""

import bpy

from .nodes import NodeTreeBuilder

USES_NODE_GROUP = bpy.app.version >= (5, 0)


def find_compositor_tree(scene: bpy.types.Scene) -> bpy.types.NodeTree | None:
    return scene.compositing_node_group if USES_NODE_GROUP else scene.node_tree


def ensure_compositor_tree(scene: bpy.types.Scene) -> bpy.types.NodeTree:
    """Returns the scene's tree, after creating an empty one if it has none."""
    if not USES_NODE_GROUP:
        is_new = scene.node_tree is None
        scene.use_nodes = True
        if is_new:
            scene.node_tree.nodes.clear()
        return scene.node_tree
    tree = scene.compositing_node_group or bpy.data.node_groups.new(scene.name, "CompositorNodeTree")
    if not any(item.item_type == "SOCKET" and item.in_out == "OUTPUT" for item in tree.interface.items_tree):
        tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    scene.compositing_node_group = tree
    return tree


def add_output_node(builder: NodeTreeBuilder, image: bpy.types.NodeSocket) -> None:
    """Links `image` to a new active output node. Existing output nodes stay, but become inactive."""
    tree = image.id_data
    output_node = builder.create_node("NodeGroupOutput" if USES_NODE_GROUP else "CompositorNodeComposite", {0: image})
    tree.nodes.active = output_node
    if USES_NODE_GROUP:
        output_node.is_active_output = True


def remove_scene_and_compositor(scene: bpy.types.Scene) -> None:
    bpy.data.batch_remove([scene, scene.compositing_node_group] if USES_NODE_GROUP else [scene])
