"""BSON values as values of a schema, converted as the connector converts them."""

import math
import struct
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from bson import Decimal128

from mongezium.codec.rawbson import Kind, string_content, walk
from mongezium.records.data import DECIMAL, Schema

Members = dict[str, tuple[int, bytes]]
# The JSON of a value, from its type and its bytes.
Spelling = Callable[[int, bytes], bytes]

_OLD_BINARY = 2


class Mismatch(Exception):
    """A value does not fit its schema. It names the field, and never the value."""

    def __init__(self, why: str, *path: str) -> None:
        super().__init__(why)
        self.why, self.path = why, list(path)


def members_of(document: bytes) -> Members:
    return {name.decode(errors="replace"): (kind, data) for name, kind, data in walk(document)}


def looked_up(members: Members, path: str) -> tuple[int, bytes] | None:
    """A name with dots is a path, unless a member has that very name."""
    if path in members:
        return members[path]
    first, _, rest = path.partition(".")
    kind, data = members.get(first, (Kind.NULL, b""))
    return looked_up(members_of(data), rest) if rest and kind == Kind.DOCUMENT and rest[-1] != "." else None


def text_of(data: bytes) -> str:
    return string_content(data).decode(errors="replace")


def decimal_of(data: bytes, *path: str) -> Decimal:
    number = Decimal128.from_bid(data).to_decimal()
    if not number.is_finite() or (number.is_zero() and number.is_signed()):
        raise Mismatch("is NaN, infinite or minus zero, which a decimal schema cannot hold", *path)
    return number


def converted(schema: Schema, kind: int, data: bytes, spelling: Spelling) -> Any:
    """Raises `Mismatch`."""
    if kind == Kind.NULL and schema.optional:
        return None
    match schema.type, kind:
        case "string", Kind.STRING:
            return text_of(data)
        case "string", _:
            text = spelling(kind, data).decode()
            return text[1:-1] if text.startswith('"') else text
        case "struct", Kind.DOCUMENT:
            members = members_of(data)
            return {name: _member(each, name, looked_up(members, name), spelling) for name, each in schema.fields}
        case "array", Kind.ARRAY if schema.items:
            return [_member(schema.items, each[0].decode(), each[1:], spelling) for each in walk(data)]
        case "map", Kind.DOCUMENT if schema.items:
            return {name: _member(schema.items, name, each, spelling) for name, each in members_of(data).items()}
        case "boolean", Kind.BOOL:
            return data != b"\0"
        case "bytes", Kind.DECIMAL if schema.name == DECIMAL:
            return decimal_of(data)
        case "bytes", Kind.STRING | Kind.BINARY | Kind.DOCUMENT if schema.name != DECIMAL:
            return _bytes(kind, data)
        case "int32" | "int64" | "float32" | "float64", _ if (number := _number(kind, data)) is not None:
            return _cast(number, schema.type)
    raise Mismatch(f"is of BSON type {Kind(kind).name.lower()}, which the schema's {schema.type} does not take")


def _member(schema: Schema, name: str, found: tuple[int, bytes] | None, spelling: Spelling) -> Any:
    if found is None:
        if schema.default is None and not schema.optional:
            raise Mismatch("is missing, and is neither optional nor has a default", name)
        return schema.default
    try:
        return converted(schema, *found, spelling)
    except Mismatch as mismatch:
        mismatch.path.insert(0, name)
        raise


def _bytes(kind: int, data: bytes) -> bytes:
    if kind == Kind.BINARY:
        return data[9:] if data[4] == _OLD_BINARY else data[5:]
    return text_of(data).encode() if kind == Kind.STRING else data


def _number(kind: int, data: bytes) -> float | None:
    if kind == Kind.DOUBLE:
        return float(struct.unpack("<d", data)[0])
    if kind == Kind.TIMESTAMP:
        return int.from_bytes(data[4:], "little", signed=True) * 1000
    return int.from_bytes(data, "little", signed=True) if kind in (Kind.INT32, Kind.INT64, Kind.DATE) else None


def _cast(number: float, type_: str) -> float:
    """As Java casts: a double stops at the limits of a long, and a long wraps around in an int."""
    if type_ == "float64":
        return float(number)
    if type_ == "float32":
        try:
            return float(struct.unpack("<f", struct.pack("<f", number))[0])
        except OverflowError:
            return math.copysign(math.inf, number)
    whole = 0 if math.isnan(number) else int(max(-(2**63), min(2**63 - 1, number)))
    return whole if type_ == "int64" else (whole + 2**31) % 2**32 - 2**31
