"""From a record key back to the document key that it was made from, and to text for messages and requests."""

import json
import struct
from base64 import b64decode
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import DecimalException
from typing import Any

from bson import Decimal128, MaxKey, MinKey, ObjectId, Timestamp
from bson.errors import BSONError

from mongezium.codec.rawbson import Kind, array, join, raw
from mongezium.codec.spelling import INVALID_UTF8
from mongezium.codec.transcode import Style, extract

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNREADABLE = (TypeError, AttributeError, OverflowError, RecursionError, BSONError, DecimalException, struct.error)


def document_key(key: bytes, style: Style) -> bytes:
    """A BSON document that MongoDB holds equal to the original, and that gives `key` again in `style`."""
    with suppress(ValueError):
        value = parsed(key)
        document = join([(b"_id", value)]) if value[0] == Kind.OBJECT_ID else value[1:]
        # Spelling it again is the whole check, so the readers below can be lenient.
        if extract([document], [((), style)]) == [(key,)]:
            return document
    raise ValueError(f"{key[:200]!r} is not a record key that Mongezium writes")


def parsed(text: str | bytes) -> bytes:
    """The RAW value behind relaxed Extended JSON. Lenient: the caller must spell it again and compare."""
    try:
        # Objects become tuples of pairs, because names may repeat and their order matters.
        return _value(json.loads(text, object_pairs_hook=tuple))
    except _UNREADABLE:
        raise ValueError("the text is not Extended JSON") from None


def _value(node: Any) -> bytes:
    if isinstance(node, list):
        return array(list(map(_value, node)))
    if not isinstance(node, tuple):
        return raw(node)
    if wrapped := _wrapped(node):
        return wrapped
    pairs = []
    for name, member in node:
        pairs.append((_name(name), _value(member)))
    return bytes([Kind.DOCUMENT]) + join(pairs)


def _wrapped(node: Any) -> bytes | None:
    match node:
        case [("$oid", digits)]:
            return raw(ObjectId(digits))
        case [("$numberDouble", digits)]:
            return raw(float(digits))
        case [("$numberDecimal", digits)]:
            return raw(Decimal128(digits))
        case [("$date", [("$numberLong", digits)])]:
            return struct.pack("<Bq", Kind.DATE, int(digits))
        case [("$date", iso)]:
            ms = (datetime.fromisoformat(iso) - _EPOCH) // timedelta(milliseconds=1)
            return struct.pack("<Bq", Kind.DATE, ms)
        case [("$binary", [("base64", text), ("subType", subtype)])]:
            return _binary(b64decode(text), int(subtype, 16))
        case [("$timestamp", [("t", seconds), ("i", increment)])]:
            return raw(Timestamp(seconds, increment))
        case [("$regularExpression", [("pattern", pattern), ("options", options)])]:
            return b"%c%b\0%b\0" % (Kind.REGEX, _text(pattern), _text(options))
        case [("$symbol", name)]:
            return bytes([Kind.SYMBOL]) + _string(name)
        case [("$code", code)]:
            return bytes([Kind.CODE]) + _string(code)
        case [("$code", code), ("$scope", scope)]:
            body = _string(code) + _value(scope)[1:]
            return struct.pack("<BI", Kind.CODE_WITH_SCOPE, len(body) + 4) + body
        case [("$dbPointer", [("$ref", collection), ("$id", target)])]:
            return bytes([Kind.DB_POINTER]) + _string(collection) + _value(target)[1:]
        case [("$undefined", _)]:
            return bytes([Kind.UNDEFINED])
        case [("$minKey", _)]:
            return raw(MinKey())
        case [("$maxKey", _)]:
            return raw(MaxKey())
        case [(name, _)] if name == INVALID_UTF8:
            return bytes([Kind.STRING]) + _string(node)
    return None


def _binary(data: bytes, subtype: int) -> bytes:
    if subtype == 2:
        data = struct.pack("<I", len(data)) + data
    return struct.pack("<BIB", Kind.BINARY, len(data), subtype) + data


def _name(name: str) -> bytes:
    if name.startswith(f"{INVALID_UTF8}:"):
        return bytes.fromhex(name.partition(":")[2])
    return (name[1:] if name.startswith("$$") else name).encode()


def _text(node: Any) -> bytes:
    return node.encode() if isinstance(node, str) else bytes.fromhex(dict(node).get(INVALID_UTF8, ""))


def _string(node: Any) -> bytes:
    content = _text(node)
    return struct.pack("<I", len(content) + 1) + content + b"\0"


_BINARY = "hex:"


def key_text(key: bytes) -> str:
    """Avro's keys are not text, and are given in hexadecimal."""
    with suppress(UnicodeDecodeError):
        if not (text := key.decode()).startswith((_BINARY, "\0")):
            return text
    return _BINARY + key.hex()


def key_bytes(text: str) -> bytes:
    with suppress(ValueError):
        if text.startswith(_BINARY):
            return bytes.fromhex(text.removeprefix(_BINARY))
    return text.encode()
