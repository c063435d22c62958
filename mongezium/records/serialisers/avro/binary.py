"""The pieces of Avro's binary encoding, and of its schemas, that byte templates are filled with."""

import re
from functools import lru_cache
from typing import Any

Schema = dict[str, Any]

# The branches of ["null", T].
NULL, PRESENT = b"\0", b"\2"
FALSE, TRUE = b"\0", b"\1"


@lru_cache(8192)
def long(number: int) -> bytes:
    rest = (number << 1) ^ (number >> 63)
    digits = bytearray()
    while rest > 0x7F:
        digits.append(rest & 0x7F | 0x80)
        rest >>= 7
    digits.append(rest)
    return bytes(digits)


def string(content: bytes) -> bytes:
    return long(len(content)) + content


def optional_string(content: bytes | None) -> bytes:
    return NULL if content is None else b"\2%b%b" % (long(len(content)), content)


def blocks(items: list[bytes]) -> bytes:
    """An array of these items, or a map of these entries."""
    return b"%b%b\0" % (long(len(items)), b"".join(items)) if items else b"\0"


def record(name: str, /, **fields: object) -> Schema:
    return {"type": "record", "name": name, "fields": [field(*each) for each in fields.items()]}


def field(name: str, type_: object) -> Schema:
    optional = isinstance(type_, list) and type_[0] == "null"
    return {"name": name, "type": type_} | ({"default": None} if optional else {})


def legal_name(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", text)
    return name if re.match(r"[A-Za-z_]", name) else f"_{name}"


def legal_full_name(text: str) -> str:
    return ".".join(map(legal_name, text.split(".")))
