"""The compositor nodes that put the distorted render over the plate."""

import os

import bpy

from .compositor import USES_NODE_GROUP, add_output_node, ensure_compositor_tree, find_compositor_tree
from .nodes import NodeTreeBuilder
from .stored_solve import find_plate

# The property and its values are stored in .blend files.
_ROLE_PROPERTY = "setsolve_role"
_DISTORTION_ROLE = "distortion"
_PLATE_ROLE = "plate"
_PLATE_SIZE_ROLE = "plate_size"
_FILE_OUTPUT_ROLE = "file_output"

OUTPUT_DIRECTORY_PROPERTY = "directory" if USES_NODE_GROUP else "base_path"


def find_composite_plate(scene: bpy.types.Scene) -> bpy.types.MovieClip | None:
    """Returns None unless the scene renders through SetSolve's nodes."""
    is_enabled = scene.render.use_compositing and (USES_NODE_GROUP or scene.use_nodes)
    plate_node = _find_node(scene, _PLATE_ROLE) if is_enabled else None
    return plate_node.clip if plate_node and _find_node(scene, _DISTORTION_ROLE) else None


def find_file_output_node(scene: bpy.types.Scene) -> bpy.types.Node | None:
    return _find_node(scene, _FILE_OUTPUT_ROLE)


def adopt_composite_nodes(scene: bpy.types.Scene) -> None:
    """Up to 0.5, the nodes had no roles, and each solve had its own. The last ones had the active output."""
    tree = find_compositor_tree(scene)
    if not tree or tree.library or _find_node(scene, _DISTORTION_ROLE):
        return
    root_by_group = {obj.setsolve.distortion: obj for obj in scene.objects if obj.setsolve.distortion}
    for group_node in reversed([node for node in tree.nodes if node.type == "GROUP"]):
        if root := root_by_group.get(group_node.node_tree):
            plate = find_plate(root)
            if plate_nodes := [node for node in tree.nodes if node.type == "MOVIECLIP" and node.clip == plate]:
                group_node[_ROLE_PROPERTY] = _DISTORTION_ROLE
                plate_nodes[0][_ROLE_PROPERTY] = _PLATE_ROLE
                return


def update_composite_nodes(
    scene: bpy.types.Scene,
    distortion_group: bpy.types.NodeTree,
    plate: bpy.types.MovieClip,
    plate_size: tuple[int, int],
    has_overscan: bool,
) -> None:
    """Adds the missing nodes. Nodes that the user has inserted between the existing ones stay connected."""
    tree = ensure_compositor_tree(scene)
    group_node, plate_node = _find_node(scene, _DISTORTION_ROLE), _find_node(scene, _PLATE_ROLE)
    if not (group_node and plate_node):
        for node in tree.nodes:
            node.pop(_ROLE_PROPERTY, None)
        group_node, plate_node = _add_main_nodes(NodeTreeBuilder(tree), scene, distortion_group)
    group_node.node_tree = distortion_group
    plate_node.clip = plate
    if has_overscan and not find_file_output_node(scene):
        _add_plate_size_output(NodeTreeBuilder(tree), scene, group_node.outputs[0], plate_node.outputs[0])
    if scale_node := _find_node(scene, _PLATE_SIZE_ROLE):
        scale_node.inputs["X"].default_value, scale_node.inputs["Y"].default_value = plate_size


def _add_main_nodes(
    builder: NodeTreeBuilder, scene: bpy.types.Scene, distortion_group: bpy.types.NodeTree
) -> tuple[bpy.types.Node, bpy.types.Node]:
    """Returns the distortion's node and the plate's."""
    render = builder.add_node("CompositorNodeRLayers", scene=scene)[0]
    foreground = builder.add_node("CompositorNodeGroup", {0: render}, node_tree=distortion_group)[0]
    foreground.node[_ROLE_PROPERTY] = _DISTORTION_ROLE
    plate_image = builder.add_node("CompositorNodeMovieClip")[0]
    plate_image.node[_ROLE_PROPERTY] = _PLATE_ROLE
    add_output_node(builder, _add_alpha_over(builder, _add_scale(builder, plate_image, "Render Size"), foreground))
    return foreground.node, plate_image.node


def _add_plate_size_output(
    builder: NodeTreeBuilder,
    scene: bpy.types.Scene,
    distorted_render: bpy.types.NodeSocket,
    plate_image: bpy.types.NodeSocket,
) -> None:
    """Blender's main output always has the render's size. Only a File Output node can have the plate's."""
    foreground = _add_scale(builder, distorted_render, "Absolute")
    foreground.node[_ROLE_PROPERTY] = _PLATE_SIZE_ROLE
    composite = _add_alpha_over(builder, plate_image, foreground)
    node = builder.create_node("CompositorNodeOutputFile", label="Composite at Plate Size")
    node[_ROLE_PROPERTY] = _FILE_OUTPUT_ROLE
    # pathlib would not keep Blender's "//" prefix.
    setattr(node, OUTPUT_DIRECTORY_PROPERTY, os.path.dirname(scene.render.filepath))  # noqa: PTH120
    # Named after the .blend file and the scene, so that shots with the same output directory keep their frames.
    names = filter(None, [bpy.path.display_name_from_filepath(bpy.data.filepath), scene.name, "composite"])
    file_prefix = bpy.path.clean_name("_".join(names)) + ".####"
    if USES_NODE_GROUP:
        node.file_name = ""
        node.format.media_type = "IMAGE"
        node.file_output_items.new("RGBA", file_prefix)
    else:
        node.file_slots[0].path = file_prefix
    image_format = scene.render.image_settings.file_format
    node.format.file_format = "OPEN_EXR" if image_format.startswith("OPEN_EXR") else "PNG"
    node.id_data.links.new(composite, node.inputs[0])


def _add_scale(builder: NodeTreeBuilder, image: bpy.types.NodeSocket, mode: str) -> bpy.types.NodeSocket:
    if USES_NODE_GROUP:
        return builder.add_node("CompositorNodeScale", {0: image, "Type": mode})[0]
    return builder.add_node("CompositorNodeScale", {0: image}, space=mode.upper().replace(" ", "_"))[0]


def _add_alpha_over(
    builder: NodeTreeBuilder, background: bpy.types.NodeSocket, foreground: bpy.types.NodeSocket
) -> bpy.types.NodeSocket:
    first_input = 0 if USES_NODE_GROUP else 1
    return builder.add_node("CompositorNodeAlphaOver", {first_input: background, first_input + 1: foreground})[0]


def _find_node(scene: bpy.types.Scene, role: str) -> bpy.types.Node | None:
    tree = find_compositor_tree(scene)
    return next((node for node in tree.nodes if node.get(_ROLE_PROPERTY) == role), None) if tree else None
