"""Which BSON values each of Avro's simple types takes. None is rounded, cut or guessed at."""

import struct
from collections.abc import Callable
from fractions import Fraction
from math import isnan
from uuid import UUID

from bson import Decimal128

from mongezium.codec.rawbson import Kind, join
from mongezium.codec.transcode import Style, extract
from mongezium.codec.typed import Node
from mongezium.records.serialisers.avro.binary import Schema, long, string

# By BSON type: from a value's bytes to Avro's.
Writers = dict[int, Callable[[bytes], bytes]]

JSON = "mongezium.json"
TICKS_PER_MS = {"timestamp-millis": 1, "timestamp-micros": 10**3, "timestamp-nanos": 10**6}
UUID_SUBTYPE = 4
_DOUBLE, _FLOAT = struct.Struct("<d"), struct.Struct("<f")


class Misfit(Exception):
    """`why` completes a sentence about the field, and never holds its value."""

    def __init__(self, why: str, *path: str) -> None:
        self.why = why
        self.path = list(path)


def scalar_of(schema: Schema, style: Style) -> Node:
    """The kind of value that this type holds, and what describes it further."""
    type_, logical = schema["type"], schema.get("logicalType")
    match type_:
        case "string" if schema.get(JSON):
            return "json", style
        case "string" if logical == "uuid":
            return "uuid", None
        case "bytes" | "fixed" if logical == "decimal":
            return "decimal", (schema["precision"], schema.get("scale", 0), schema.get("size") or None)
        case "long" if logical in TICKS_PER_MS:
            return "timestamp", TICKS_PER_MS[logical]
        case "fixed":
            return "fixed", schema["size"]
        case "enum":
            return "enum", [name.encode() for name in schema["symbols"]]
        case "string" | "int" | "long" | "double" | "float" | "boolean" | "bytes" | "null":
            return type_, None
    raise ValueError(f"Avro's type {type_!r} cannot hold a BSON value. Use another.")


def scalar_writers(schema: Schema, style: Style) -> Writers:
    name, detail = scalar_of(schema, style)
    match name:
        case "json":
            return {kind: _json(kind, style) for kind in Kind if kind != Kind.NULL}
        case "uuid":
            return {Kind.BINARY: _uuid, Kind.STRING: _uuid_text}
        case "string":
            return {
                Kind.STRING: _text,
                Kind.OBJECT_ID: lambda data: string(data.hex().encode()),
                Kind.DECIMAL: lambda data: string(str(Decimal128.from_bid(data)).encode()),
                Kind.BINARY: _uuid,
            }
        case "decimal":
            return _decimals(*detail)
        case "timestamp":
            return {Kind.DATE: lambda data: _within(64, _signed(data) * detail)}
        case "int" | "long":
            return _integers(32 if name == "int" else 64)
        case "double" | "float":
            return _floats(_DOUBLE if name == "double" else _FLOAT)
        case "boolean":
            return {Kind.BOOL: bytes}
        case "bytes":
            return {Kind.BINARY: lambda data: string(_binary(data))}
        case "fixed":
            return {Kind.BINARY: lambda data: _sized(_binary(data), detail)}
        case "enum":
            symbols = {symbol: long(index) for index, symbol in enumerate(detail)}
            return {Kind.STRING: lambda data: _symbol(symbols, data)}
    return {Kind.NULL: bytes}


def checked_utf8(content: bytes) -> bytes:
    if not content.isascii():
        try:
            content.decode()
        except UnicodeDecodeError:
            raise Misfit("holds text that is not UTF-8") from None
    return content


def _text(data: bytes) -> bytes:
    return long(len(data) - 5) + checked_utf8(data[4:-1])


def _json(kind: int, style: Style) -> Callable[[bytes], bytes]:
    columns = [(("value",), style)]
    return lambda data: string(extract([join([(b"value", bytes([kind]) + data)])], columns)[0][0])


def _signed(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


def _within(bits: int, number: int) -> bytes:
    if number >> (bits - 1) not in (0, -1):
        raise Misfit(f"needs more than the schema's {bits} bits")
    return long(number)


def _integers(bits: int) -> Writers:
    def whole(data: bytes) -> bytes:
        [number] = _DOUBLE.unpack(data)
        if not number.is_integer():
            raise Misfit("is not a whole number")
        return _within(bits, int(number))

    return {
        Kind.INT32: lambda data: long(_signed(data)),
        Kind.INT64: lambda data: _within(bits, _signed(data)),
        Kind.DOUBLE: whole,
    }


def _floats(layout: struct.Struct) -> Writers:
    def exact(number: float) -> bytes:
        try:
            if layout.unpack(packed := layout.pack(number))[0] == number or isnan(number):
                return packed
        except OverflowError:
            pass
        raise Misfit("would be rounded in the schema's floating-point type")

    writers: Writers = dict.fromkeys((Kind.INT32, Kind.INT64), lambda data: exact(_signed(data)))
    writers[Kind.DOUBLE] = bytes if layout is _DOUBLE else lambda data: exact(_DOUBLE.unpack(data)[0])
    return writers


def _decimals(precision: int, scale: int, size: int | None) -> Writers:
    def scaled(number: Fraction) -> bytes:
        digits = number * 10**scale
        if digits.denominator != 1 or abs(digits) >= 10**precision:
            raise Misfit(f"has more digits than the schema's precision of {precision} and scale of {scale} hold")
        content = digits.numerator.to_bytes(size or digits.numerator.bit_length() // 8 + 1, signed=True)
        return content if size else string(content)

    def decimal(data: bytes) -> bytes:
        if not (number := Decimal128.from_bid(data).to_decimal()).is_finite():
            raise Misfit("is not a finite number")
        return scaled(Fraction(number))

    writers: Writers = dict.fromkeys((Kind.INT32, Kind.INT64), lambda data: scaled(Fraction(_signed(data))))
    return writers | {Kind.DECIMAL: decimal}


def _binary(data: bytes) -> bytes:
    # The old binary subtype repeats its length.
    return data[9:] if data[4] == 2 else data[5:]


def _sized(content: bytes, size: int) -> bytes:
    if len(content) != size:
        raise Misfit(f"is not {size} bytes long")
    return content


def _uuid(data: bytes) -> bytes:
    if data[4] != UUID_SUBTYPE:
        raise Misfit("is binary data other than a UUID, where the schema has a string")
    return string(str(UUID(bytes=_sized(data[5:], 16))).encode())


def _uuid_text(data: bytes) -> bytes:
    try:
        UUID(data[4:-1].decode())
    except ValueError:
        raise Misfit("is not a UUID") from None
    return _text(data)


def _symbol(symbols: dict[bytes, bytes], data: bytes) -> bytes:
    if (index := symbols.get(data[4:-1])) is None:
        raise Misfit("is none of the enum's symbols")
    return index
