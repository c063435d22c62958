"""The Java classes that Python's own types do not tell apart. Where there is a schema, it tells them instead."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from mongezium.records.data import DATE, TIME, TIMESTAMP, Schema, Type

DAY = 86_400_000


class Int8(int):
    pass


class Int16(int):
    pass


class Int32(int):
    pass


class Float32(float):
    pass


@dataclass(frozen=True)
class Instant:
    """A java.util.Date."""

    millis: int


BOXES: dict[Type, type] = {"int8": Int8, "int16": Int16, "int32": Int32, "float32": Float32}
_TYPES: dict[type, Type] = {
    **{bool: "boolean", int: "int64", float: "float64", str: "string", bytes: "bytes", list: "array", dict: "map"},
    **{box: kind for kind, box in BOXES.items()},
}
_IN_WORDS: dict[Type | None, str] = {
    **{"boolean": "true or false", "string": "text", "bytes": "binary data"},
    **{"array": "an array", "map": "a map", "struct": "a struct"},
}


def boxed(schema: Schema | None, value: Any) -> Any:
    """A scalar in a form that needs no schema."""
    if schema is None or not isinstance(value, int | float):
        return value
    if schema.name in (DATE, TIME, TIMESTAMP):
        return Instant(int(value) * (DAY if schema.name == DATE else 1))
    return box(value) if (box := BOXES.get(schema.type)) else value


def type_of(schema: Schema | None, value: Any) -> Type | None:
    """None for what has no type without a schema: null, a date or a decimal."""
    return schema.type if schema else _TYPES.get(type(value))


def in_words(schema: Schema | None, value: Any) -> str:
    """What kind of value it is, for an error. The value itself may be secret."""
    if value is None:
        return "null"
    if isinstance(value := boxed(schema, value), Instant | Decimal):
        return "a date" if isinstance(value, Instant) else "a decimal"
    return _IN_WORDS.get(kind := type_of(schema, value), f"a number of type {kind}")
