"""From an unwrapped key back to the ids that give it. The transform drops types, so there may be several."""

import json
import re
import struct
from base64 import b64decode
from contextlib import suppress
from decimal import DecimalException
from itertools import islice, product
from typing import Any

from bson import Decimal128, Int64, ObjectId

from mongezium.codec.rawbson import Kind, document, raw
from mongezium.records.formats.debezium.unwrap.values import NULL, STRUCTS, Fields, Misfit, Value

_MOST = 4096
_HEX = re.compile("[0-9a-f]{24}")
# Generic, both kinds of UUID, and MD5.
_BINARY_SUBTYPES = (0, 3, 4, 5)


def readings(key: bytes, wrapped: bool) -> list[bytes]:
    """RAW values to try. Exactly one means that no other `_id` gives this key."""
    try:
        parsed = json.loads(key)
        struct_, schema = (parsed["payload"], parsed["schema"]) if wrapped else (parsed, {})
        return _readings(struct_["id"], _field(schema, "id"))
    except (LookupError, TypeError, AttributeError, OverflowError, RecursionError, struct.error):
        raise ValueError("not an unwrapped key") from None


def struct_text(fields: Fields) -> str:
    """As StringConverter writes a struct."""
    members = (f"{name}={_java_text(value)}" for name, value in fields.items() if value is not NULL)
    return f"Struct{{{','.join(members)}}}"


def _java_text(value: Value) -> str:
    kind, body = value
    if kind in STRUCTS:
        return struct_text(body)
    if kind in ("bytes", "date", "array"):
        # Java prints an address for bytes, and a date in the worker's time zone.
        raise Misfit("holds binary data, a date or an array, which `keyString` cannot write")
    return str(json.loads(body) if body.startswith('"') else body)


def struct_readings(key: bytes) -> list[bytes]:
    """As `readings`, for a key that `struct_text` wrote."""
    if key == b"Struct{}":
        return [raw(None)]
    if not (match := re.fullmatch(r"Struct\{id=(?!Struct\{)(.*)\}", key.decode(), re.S)):
        raise ValueError("the key is not that of a scalar id")
    found = [each for each in _strings(match[1]) if each[0] != Kind.BINARY]
    with suppress(ValueError, OverflowError, RecursionError, struct.error):
        if isinstance(scalar := json.loads(match[1]), int | float):
            found.append(raw(Int64(scalar) if type(scalar) is int else scalar))
    return found


def _readings(node: Any, schema: dict[str, Any]) -> list[bytes]:
    match node:
        case None | bool() | float():
            return [raw(node)]
        case int():
            return _numbers(node, schema)
        case str():
            return _strings(node)
        case dict() if "_0" not in node and "regex" not in node and node:
            each = product(*(_readings(member, _field(schema, name)) for name, member in node.items()))
            return [bytes([Kind.DOCUMENT]) + document(dict(zip(node, ids, strict=True))) for ids in islice(each, _MOST)]
    raise ValueError("the key may stand for an array or a regular expression, which lose their form")


def _numbers(number: int, schema: dict[str, Any]) -> list[bytes]:
    if schema and "name" not in schema:
        return [raw(Int64(number))]
    return [raw(Int64(number)), struct.pack("<Bq", Kind.DATE, number)]


def _strings(content: str) -> list[bytes]:
    if "\ufffd" in content:
        raise ValueError("the key may stand for invalid UTF-8")
    found = [raw(content)]
    if _HEX.fullmatch(content):
        found.append(raw(ObjectId(content)))
    with suppress(ValueError, DecimalException):
        found.append(raw(Decimal128(content)))
    with suppress(ValueError):
        data = b64decode(content, validate=True)
        found += [struct.pack("<BIB", Kind.BINARY, len(data), subtype) + data for subtype in _BINARY_SUBTYPES]
    return found


def _field(schema: dict[str, Any], name: str) -> dict[str, Any]:
    return next((each for each in schema.get("fields", ()) if each["field"] == name), {})
