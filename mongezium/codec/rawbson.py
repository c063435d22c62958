"""Takes raw BSON apart and puts it together without decoding its values.

A RAW value is a type byte followed by the value's bytes. Malformed BSON raises ValueError.
"""

from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum

import bson
from bson.binary import UuidRepresentation
from bson.codec_options import CodecOptions


class Kind(IntEnum):
    """BSON's type bytes."""

    DOUBLE = 0x01
    STRING = 0x02
    DOCUMENT = 0x03
    ARRAY = 0x04
    BINARY = 0x05
    UNDEFINED = 0x06
    OBJECT_ID = 0x07
    BOOL = 0x08
    DATE = 0x09
    NULL = 0x0A
    REGEX = 0x0B
    DB_POINTER = 0x0C
    CODE = 0x0D
    SYMBOL = 0x0E
    CODE_WITH_SCOPE = 0x0F
    INT32 = 0x10
    TIMESTAMP = 0x11
    INT64 = 0x12
    DECIMAL = 0x13
    MAX_KEY = 0x7F
    MIN_KEY = 0xFF


_FIXED_SIZES: dict[int, int] = {
    **dict.fromkeys((Kind.UNDEFINED, Kind.NULL, Kind.MIN_KEY, Kind.MAX_KEY), 0),
    **dict.fromkeys((Kind.DOUBLE, Kind.DATE, Kind.TIMESTAMP, Kind.INT64), 8),
    Kind.BOOL: 1,
    Kind.INT32: 4,
    Kind.OBJECT_ID: 12,
    Kind.DECIMAL: 16,
}
# The bytes of a value that its length prefix does not count.
_UNCOUNTED: dict[int, int] = {
    **dict.fromkeys((Kind.DOCUMENT, Kind.ARRAY, Kind.CODE_WITH_SCOPE), 0),
    **dict.fromkeys((Kind.STRING, Kind.CODE, Kind.SYMBOL), 4),
    Kind.BINARY: 5,
    Kind.DB_POINTER: 16,
}
_CODEC: CodecOptions[dict[str, object]] = CodecOptions(uuid_representation=UuidRepresentation.STANDARD)


def malformed(cause: str) -> ValueError:
    return ValueError(f"malformed BSON: {cause}")


def length_at(data: bytes, start: int = 0) -> int:
    if start + 4 > len(data):
        raise malformed("a length is cut short")
    return int.from_bytes(data[start : start + 4], "little")


def walk(document: bytes) -> Iterator[tuple[bytes, int, bytes]]:
    """The name, type byte and bytes of each top-level element."""
    if len(document) < 5 or length_at(document) != len(document) or document[-1] != 0:
        raise malformed("a document does not end where its length says")
    at, last = 4, len(document) - 1
    while at < last:
        kind = document[at]
        start = _past_nul(document, at + 1)
        end = _value_end(document, kind, start)
        if end > last:
            raise malformed("a value runs past its document")
        yield document[at + 1 : start - 1], kind, document[start:end]
        at = end


def _past_nul(data: bytes, start: int) -> int:
    end = data.find(0, start)
    if end < 0:
        raise malformed("a name or pattern has no end")
    return end + 1


def _value_end(data: bytes, kind: int, start: int) -> int:
    if kind in _FIXED_SIZES:
        return start + _FIXED_SIZES[kind]
    if kind in _UNCOUNTED:
        return start + _UNCOUNTED[kind] + length_at(data, start)
    if kind == Kind.REGEX:
        return _past_nul(data, _past_nul(data, start))
    raise malformed("an element has an unknown type")


def string_content(value: bytes) -> bytes:
    if len(value) < 5 or length_at(value) != len(value) - 4 or value[-1] != 0:
        raise malformed("a string does not end where its length says")
    return value[4:-1]


def boolean(value: bytes) -> bool:
    if value[0] > 1:
        raise malformed("a boolean is neither 0 nor 1")
    return value[0] == 1


def elements(document: bytes) -> dict[str, bytes]:
    """Name to RAW value, in order. Names that are not UTF-8 come back unchanged through `document`."""
    found: dict[str, bytes] = {}
    for name, kind, value in walk(document):
        found.setdefault(name.decode(errors="surrogateescape"), bytes([kind]) + value)
    return found


def items(array: bytes | None) -> list[bytes]:
    """The RAW values in a RAW array. One that is missing has none."""
    return [bytes([kind]) + data for _, kind, data in walk(array[1:])] if array else []


def document(elements: Mapping[str, bytes]) -> bytes:
    """A document (with no type byte) of RAW values."""
    return join((name.encode(errors="surrogateescape"), value) for name, value in elements.items())


def array(values: Iterable[bytes]) -> bytes:
    """A RAW array of RAW values."""
    return bytes([Kind.ARRAY]) + join((b"%d" % index, value) for index, value in enumerate(values))


def join(pairs: Iterable[tuple[bytes, bytes]]) -> bytes:
    """A document of (name, RAW value) pairs, whose names may repeat."""
    parts: list[bytes] = []
    for name, value in pairs:
        if 0 in name:
            raise ValueError(f"the field name {name!r} has a NUL, which BSON cannot hold")
        parts += (value[:1], name, b"\0", value[1:])
    body = b"".join(parts)
    return (len(body) + 5).to_bytes(4, "little") + body + b"\0"


def raw(value: object) -> bytes:
    """The RAW form of a Python or `bson` value."""
    encoded = bson.encode({"": value}, codec_options=_CODEC)
    return encoded[4:5] + encoded[6:-1]
