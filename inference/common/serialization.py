"""Serialises this package's dataclasses as a YAML document plus NumPy arrays, without pickle."""

import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

_PACKAGE_PREFIX = __name__.removesuffix("common.serialization")
_DOCUMENT_KEY = "document"


def serialize(record: object) -> dict[str, NDArray[Any]]:
    """The arrays for np.savez. An object that `record` refers to twice is stored once."""
    arrays: dict[str, NDArray[Any]] = {}

    class Dumper(yaml.SafeDumper):
        pass

    def represent_object(dumper: Dumper, value: Any) -> yaml.Node:
        type_name = f"{type(value).__module__.removeprefix(_PACKAGE_PREFIX)}:{type(value).__name__}"
        if isinstance(value, np.ndarray):
            arrays[key := str(len(arrays))] = value
            return dumper.represent_scalar("!array", key)
        if isinstance(value, np.generic):
            return dumper.represent_data(value.item())
        if isinstance(value, Enum):
            return dumper.represent_scalar(f"!record:{type_name}", value.name)
        return dumper.represent_mapping(f"!record:{type_name}", {f.name: getattr(value, f.name) for f in fields(value)})

    Dumper.add_multi_representer(object, represent_object)
    Dumper.add_representer(tuple, lambda dumper, value: dumper.represent_sequence("!tuple", value))
    arrays[_DOCUMENT_KEY] = np.array(yaml.dump(record, Dumper=Dumper, sort_keys=False))
    return arrays


def deserialize(arrays: Mapping[str, NDArray[Any]]) -> Any:
    """Raises KeyError, TypeError, ValueError or YAMLError for data that `serialize` did not write."""

    class Loader(yaml.SafeLoader):
        pass

    def construct_record(loader: Loader, type_name: str, node: Any) -> Any:
        module_name, class_name = type_name.split(":")
        record_type: Any = vars(sys.modules[_PACKAGE_PREFIX + module_name])[class_name]
        if issubclass(record_type, Enum):
            return record_type[node.value]
        arguments = {str(name): value for name, value in loader.construct_mapping(node, deep=True).items()}
        if is_dataclass(record_type) and isinstance(record_type, type):
            return record_type(**arguments)
        raise ValueError(f"{type_name} is not a dataclass")

    def construct_tuple(loader: Loader, node: Any) -> tuple[Any, ...]:
        return tuple(loader.construct_sequence(node, deep=True))

    Loader.add_multi_constructor("!record:", construct_record)
    Loader.add_constructor("!array", lambda loader, node: arrays[node.value])
    Loader.add_constructor("!tuple", construct_tuple)
    return yaml.load(str(arrays[_DOCUMENT_KEY]), Loader)
