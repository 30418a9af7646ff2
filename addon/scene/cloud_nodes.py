"""The Geometry Nodes group and the material that display a point cloud.

Solid shading colours only real faces, so each point becomes a small tetrahedron. The viewport draws a random
fraction of the points, enlarged to cover the same area; a render draws all of them.
"""

from typing import Any

import bpy

from .nodes import NodeTreeBuilder, create_material

# Mesh attributes and modifier inputs. These names are stored in .blend files.
COLOR_ATTRIBUTE = "Col"
CONFIDENCE_ATTRIBUTE = "confidence"
NORMAL_ATTRIBUTE = "surface_normal"
SPACING_ATTRIBUTE = "spacing"
POINT_SIZE_INPUT = "Point Size"
MIN_CONFIDENCE_INPUT = "Min Confidence"
VIEWPORT_POINTS_INPUT = "Viewport Points"
MODIFIER_INPUTS = (POINT_SIZE_INPUT, MIN_CONFIDENCE_INPUT, VIEWPORT_POINTS_INPUT)


def create_cloud_material(name: str) -> bpy.types.Material:
    material, builder = create_material(name)
    color = builder.add_node("ShaderNodeAttribute", attribute_name=COLOR_ATTRIBUTE)["Color"]
    emission = builder.add_node("ShaderNodeEmission", {"Color": color})[0]
    builder.add_node("ShaderNodeOutputMaterial", {"Surface": emission})
    if hasattr(material, "cycles"):
        # Otherwise Cycles samples millions of points as light sources.
        material.cycles.emission_sampling = "NONE"
    return material


def create_cloud_node_group(name: str, material: bpy.types.Material) -> bpy.types.GeometryNodeTree:
    tree = bpy.data.node_groups.new(name, "GeometryNodeTree")
    tree.is_modifier = True
    _add_interface_sockets(tree)
    builder = NodeTreeBuilder(tree)
    inputs = builder.add_node("NodeGroupInput")
    points = inputs["Geometry"]

    point_count = builder.add_node("GeometryNodeAttributeDomainSize", {0: points})["Point Count"]
    budget_ratio = builder.add_math("DIVIDE", inputs[VIEWPORT_POINTS_INPUT], point_count)
    viewport_fraction = builder.add_math("MINIMUM", budget_ratio, 1.0)
    is_render = builder.add_math("SUBTRACT", 1.0, builder.add_node("GeometryNodeIsViewport")[0])
    drawn_fraction = builder.add_math("MAXIMUM", viewport_fraction, is_render)
    is_sampled = builder.add_node("FunctionNodeRandomValue", {"Probability": drawn_fraction}, data_type="BOOLEAN")
    confidence = _add_float_attribute_node(builder, CONFIDENCE_ATTRIBUTE)
    is_unreliable = builder.add_math("LESS_THAN", confidence, inputs[MIN_CONFIDENCE_INPUT])

    spacing = _add_float_attribute_node(builder, SPACING_ATTRIBUTE)
    radius = builder.add_math("MULTIPLY", spacing, inputs[POINT_SIZE_INPUT])
    cone = builder.add_node("GeometryNodeMeshCone", {"Vertices": 3, "Radius Bottom": 1.0, "Depth": 1.4})["Mesh"]
    tetrahedron = builder.add_node("GeometryNodeTransform", {"Geometry": cone, "Translation": (0, 0, -0.35)})[0]
    instances = builder.add_node(
        "GeometryNodeInstanceOnPoints",
        {
            "Points": points,
            "Selection": builder.add_math("SUBTRACT", is_sampled["Value"], is_unreliable),
            "Instance": tetrahedron,
            "Scale": builder.add_math("DIVIDE", radius, builder.add_math("SQRT", drawn_fraction)),
        },
    )[0]
    faces = builder.add_node("GeometryNodeRealizeInstances", {"Geometry": instances})[0]

    # Only the input mesh stores which colour attribute is displayed. Joining one of its vertices propagates that.
    index = builder.add_node("GeometryNodeInputIndex")[0]
    first_vertex = builder.add_node("GeometryNodeDeleteGeometry", {"Geometry": points, "Selection": index})[0]
    joined = builder.add_node("GeometryNodeJoinGeometry", {0: faces})[0]
    tree.links.new(first_vertex, joined.node.inputs[0])
    shaded = builder.add_node("GeometryNodeSetMaterial", {0: joined, "Material": material})[0]
    builder.add_node("NodeGroupOutput", {0: shaded})
    return tree


def get_modifier_input(modifier: bpy.types.NodesModifier, name: str) -> tuple[Any, str]:
    """Returns the owner and the data path of an input, as UILayout.prop takes them."""
    identifier = modifier.node_group.interface.items_tree[name].identifier
    if bpy.app.version >= (5, 2):
        return getattr(modifier.properties.inputs, identifier), "value"
    return modifier, f'["{identifier}"]'


def _add_interface_sockets(tree: bpy.types.NodeTree) -> None:
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    for name, socket_type, default_value, max_value, description in (
        (POINT_SIZE_INPUT, "NodeSocketFloat", 1.0, 20.0, "Relative to the size at which adjacent points touch"),
        (MIN_CONFIDENCE_INPUT, "NodeSocketFloat", 0.0, 1.0, "Hide points with a lower confidence"),
        (VIEWPORT_POINTS_INPUT, "NodeSocketInt", 300_000, 10_000_000, "Renders always draw every point"),
    ):
        socket = tree.interface.new_socket(name, description=description, in_out="INPUT", socket_type=socket_type)
        socket.default_value = default_value
        socket.min_value = 0
        socket.max_value = max_value
        if name == MIN_CONFIDENCE_INPUT:
            socket.subtype = "FACTOR"


def _add_float_attribute_node(builder: NodeTreeBuilder, name: str) -> bpy.types.NodeSocket:
    return builder.add_node("GeometryNodeInputNamedAttribute", {"Name": name}, data_type="FLOAT")["Attribute"]
