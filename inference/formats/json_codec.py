"""Converts between dataclasses and JSON values, and validates the values against the fields' type annotations."""

import reprlib
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

RecordT = TypeVar("RecordT")
JsonObject = dict[str, Any]
_Decoder = Callable[[Any], Any]


class JsonValueError(ValueError):
    """Names the invalid value by its path from the root, such as frames[3].fl_x."""

    def __init__(self, problem: str, key_path: str = "") -> None:
        super().__init__(f"the key '{key_path.lstrip('.')}' {problem}" if key_path else f"its content {problem}")
        self.problem = problem
        self.key_path = key_path


@dataclass(frozen=True)
class RecordSchema:
    field_by_key: Mapping[str, str]
    """In the order in which the keys are written."""
    migrate: Callable[[JsonObject], JsonObject] = dict
    validate: Callable[[Any], None] = lambda record: None
    """Raises JsonValueError for what the types cannot express."""


class JsonCodec:
    """Decoding ignores unknown keys."""

    def __init__(self, schemas: Mapping[type, RecordSchema]) -> None:
        self._schemas = schemas
        self._get_decoder: Callable[[Any], _Decoder] = cache(self._build_decoder)

    def encode(self, record: object) -> JsonObject:
        field_by_key = self._schemas[type(record)].field_by_key
        return {key: self._encode_value(getattr(record, field_name)) for key, field_name in field_by_key.items()}

    def decode(self, record_type: type[RecordT], data: Any) -> RecordT:
        """Raises JsonValueError."""
        return self._get_decoder(record_type)(data)

    def _encode_value(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self.encode(item) for item in value] if value and type(value[0]) in self._schemas else list(value)
        if isinstance(value, Mapping):
            return dict(value)
        return value.value if isinstance(value, Enum) else value

    def _build_decoder(self, annotation: Any) -> _Decoder:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if annotation in self._schemas:
            return self._build_record_decoder(annotation)
        if origin in (Union, UnionType):
            (value_type,) = set(arguments) - {NoneType}
            decode_value = self._get_decoder(value_type)
            return lambda value: None if value is None else decode_value(value)
        if origin in (list, tuple):
            decode_item = self._get_decoder(arguments[0])
            return lambda value: origin(
                _decode_member(decode_item, item, index) for index, item in enumerate(_check_type(value, list))
            )
        if origin in (dict, Mapping):
            decode_entry = self._get_decoder(arguments[1])
            return lambda value: {
                key: _decode_member(decode_entry, item, key) for key, item in _check_type(value, dict).items()
            }
        if origin is Literal:
            return lambda value: _check_choice(value, arguments)
        if issubclass(annotation, Enum):
            return lambda value: annotation(_check_choice(value, tuple(member.value for member in annotation)))
        return {float: _decode_float, int: _decode_int}.get(annotation) or (
            lambda value: _check_type(value, annotation)
        )

    def _build_record_decoder(self, record_type: type) -> _Decoder:
        schema = self._schemas[record_type]
        annotations = get_type_hints(record_type)
        members = [(key, name, self._get_decoder(annotations[name])) for key, name in schema.field_by_key.items()]

        def decode_record(value: Any) -> Any:
            data = schema.migrate(_check_type(value, dict))
            if missing_key := next((key for key in schema.field_by_key if key not in data), None):
                raise JsonValueError("is missing", f".{missing_key}")
            record = record_type(**{name: _decode_member(decode, data[key], key) for key, name, decode in members})
            schema.validate(record)
            return record

        return decode_record


def _decode_member(decode: _Decoder, value: Any, key: str | int) -> Any:
    try:
        return decode(value)
    except JsonValueError as error:
        parent_path = f"[{key}]" if isinstance(key, int) else f".{key}"
        raise JsonValueError(error.problem, parent_path + error.key_path) from None


def _create_type_error(value: Any, expected_description: str) -> JsonValueError:
    return JsonValueError(
        f"is {'null' if value is None else reprlib.repr(value)}, and should be {expected_description}"
    )


def _check_type(value: Any, expected_type: type) -> Any:
    if not isinstance(value, expected_type):
        descriptions = {list: "a list", dict: "an object", str: "a string", bool: "true or false"}
        raise _create_type_error(value, descriptions[expected_type])
    return value


def _check_choice(value: Any, choices: tuple[str, ...]) -> Any:
    if value not in choices:
        raise _create_type_error(value, f"one of {', '.join(choices)}")
    return value


def _decode_float(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) <= sys.float_info.max:
        raise _create_type_error(value, "a finite number")
    return float(value)


def _decode_int(value: Any) -> int:
    """Some JSON writers have only one number type, and write 3.0."""
    if type(value) not in (int, float) or value % 1 != 0:
        raise _create_type_error(value, "an integer")
    return int(value)
