"""Cameras as FBX: Blender's exporter, and then the animated film offset and the time span, which it omits."""

import array
from collections.abc import Iterator
from copy import deepcopy
from itertools import count
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...inference.common.arrays import FloatArray

_MM_PER_INCH = 25.4
# The method of encode_bin.FBXElem that writes each type code of the binary format.
_METHOD_BY_TYPE_CODE = {
    "B": "add_bool",
    "C": "add_char",
    "Z": "add_int8",
    "Y": "add_int16",
    "I": "add_int32",
    "L": "add_int64",
    "F": "add_float32",
    "D": "add_float64",
    "R": "add_bytes",
    "S": "add_string",
    "i": "add_int32_array",
    "l": "add_int64_array",
    "f": "add_float32_array",
    "d": "add_float64_array",
}


def write_fbx(path: Path, film_offsets_mm: FloatArray | None) -> None:
    """Exports the context's scene. `film_offsets_mm` has an (x, y) for each frame of its only camera, if animated."""
    # The defaults scale each object by 100, write one take per action, offset by one frame, and drop keyframes.
    bpy.ops.export_scene.fbx(
        filepath=str(path),
        apply_scale_options="FBX_SCALE_ALL",
        bake_anim_use_all_actions=False,
        bake_anim_use_nla_strips=False,
        bake_anim_simplify_factor=0,
    )
    if film_offsets_mm is None:
        return
    from io_scene_fbx import encode_bin, parse_fbx  # Blender's FBX add-on, which the user can disable.

    document, version = parse_fbx.parse(str(path))
    _set_time_span(document)
    for property_name, offsets_mm in zip((b"FilmOffsetX", b"FilmOffsetY"), film_offsets_mm.T, strict=True):
        if np.ptp(offsets_mm):
            _animate_camera_property(document, property_name, offsets_mm / _MM_PER_INCH)

    def encode_element(element: Any) -> Any:
        encoded = encode_bin.FBXElem(element.id)
        for type_code, value in zip(element.props_type.decode(), element.props, strict=True):
            getattr(encoded, _METHOD_BY_TYPE_CODE[type_code])(value)
        encoded.elems.extend(map(encode_element, element.elems))
        return encoded

    encode_bin.write(str(path), encode_element(document), version)


def _set_time_span(document: Any) -> None:
    """Blender always writes the first second."""
    key_times = _find_child(document, b"Objects", b"AnimationCurve", b"KeyTime").props[0]
    settings = _find_child(document, b"GlobalSettings")
    _find_property(settings, b"TimeSpanStart").props[-1] = key_times[0]
    _find_property(settings, b"TimeSpanStop").props[-1] = key_times[-1]


def _animate_camera_property(document: Any, property_name: bytes, values: FloatArray) -> None:
    """Copies the focal length's curve node, curve and connections, which have a key on every frame."""
    objects, connections = _find_child(document, b"Objects"), _find_child(document, b"Connections")
    object_by_id = {element.props[0]: element for element in objects.elems}
    # A connection is (kind, source ID, destination ID, destination property).
    node_id, curve_id = (
        next(connection.props[1] for connection in connections.elems if connection.props[3:] == [name])
        for name in (b"FocalLength", b"d|FocalLength")
    )
    unused_ids = (object_id for object_id in count(1) if object_id not in object_by_id)
    replacements = {node_id: next(unused_ids), curve_id: next(unused_ids)}
    node, curve = deepcopy(object_by_id[node_id]), deepcopy(object_by_id[curve_id])
    new_connections = [deepcopy(element) for element in connections.elems if element.props[1] in replacements]
    for element in _walk_elements([node, curve, *new_connections]):
        for index, value in enumerate(element.props):
            if isinstance(value, bytes):
                element.props[index] = value.replace(b"FocalLength", property_name)
            elif isinstance(value, int):
                element.props[index] = replacements.get(value, value)
    _find_property(node, b"d|" + property_name).props[-1] = _find_child(curve, b"Default").props[0] = float(values[0])
    _find_child(curve, b"KeyValueFloat").props[0] = array.array("f", values)
    objects.elems.extend([node, curve])
    connections.elems.extend(new_connections)

    # The camera lacks a property whose value is the default. The flags "A+" mean animatable and animated.
    camera_properties = _find_child(objects, b"NodeAttribute", b"Properties70").elems
    camera_properties[:] = [element for element in camera_properties if element.props[0] != property_name]
    camera_properties.append(deepcopy(_find_property(node, b"d|" + property_name)))
    camera_properties[-1].props[:4] = [property_name, b"Number", b"", b"A+"]

    definitions = _find_child(document, b"Definitions")
    for definition in definitions.elems:
        if definition.props[0] in (node.id, curve.id):
            _find_child(definition, b"Count").props[0] += 1
            _find_child(definitions, b"Count").props[0] += 1


def _walk_elements(elements: list[Any]) -> Iterator[Any]:
    for element in elements:
        yield element
        yield from _walk_elements(element.elems)


def _find_child(element: Any, *element_ids: bytes) -> Any:
    for element_id in element_ids:
        element = next(child for child in element.elems if child.id == element_id)
    return element


def _find_property(element: Any, name: bytes) -> Any:
    return next(child for child in _find_child(element, b"Properties70").elems if child.props[0] == name)
