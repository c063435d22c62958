"""A record while it passes through stages: its value is BSON, so MongoDB takes it as it is."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import DecimalException
from itertools import accumulate
from typing import Any

import bson
from bson import CodecOptions, DatetimeConversion, Decimal128, json_util
from bson.errors import BSONError

from mongezium.codec import rawbson
from mongezium.codec.transcode import Style, extract
from mongezium.delivery.record import Headers, Record

Document = dict[str, Any]

CODEC: CodecOptions[Document] = CodecOptions(tz_aware=True, datetime_conversion=DatetimeConversion.DATETIME_AUTO)
_JSON = json_util.JSONOptions(tz_aware=True, datetime_conversion=DatetimeConversion.DATETIME_AUTO)
_WRAPPERS = frozenset(
    {"$oid", "$date", "$binary", "$uuid", "$timestamp", "$regularExpression", "$minKey", "$maxKey"}
    | {f"$number{kind}" for kind in ("Int", "Long", "Double", "Decimal")}
)
_DEEPEST = 150
_ALL_BUT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[^"{}\[\]]++')
_UNFIT = (ValueError, TypeError, LookupError, AssertionError, ArithmeticError, RecursionError, BSONError)


@dataclass(frozen=True, slots=True)
class Message:
    key: bytes | None
    raw: bytes
    headers: Headers
    origin: int
    # The value as it arrived. While no stage has changed the document, this is what goes out.
    text: bytes | None = None
    partition: int | None = None

    @classmethod
    def of(cls, record: Record) -> "Message":
        return cls(record.key, from_json(record.value or b""), record.headers, record.origin, record.value)

    def document(self) -> Document:
        return bson.decode(self.raw, CODEC)

    def with_raw(self, raw: bytes) -> "Message":
        return self if raw == self.raw else Message(self.key, raw, self.headers, self.origin)

    def with_document(self, document: Document) -> "Message":
        return self.with_raw(rawbson.raw(document)[1:])

    def with_key(self, key: bytes | None) -> "Message":
        return replace(self, key=key)


def from_json(text: bytes) -> bytes:
    """A JSON object as BSON, with Extended JSON's values as their types. ValueError, which quotes nothing, if not."""
    hook = _typed if b'"$' in text else None
    try:
        try:
            value = rawbson.raw(json.loads(text, object_hook=hook, parse_constant=_refuse))
        except OverflowError:
            value = rawbson.raw(json.loads(text, object_hook=hook, parse_constant=_refuse, parse_int=_integer))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg}, at character {error.pos})") from None
    except (*_UNFIT, DecimalException) as error:
        raise ValueError(f"it is not JSON that BSON can hold ({type(error).__name__})") from None
    if value[0] != rawbson.Kind.DOCUMENT:
        raise ValueError("it is JSON, but not an object")
    if text.count(b"{") + text.count(b"[") > _DEEPEST and _is_too_deep(text):
        raise ValueError(f"it is nested more than {_DEEPEST} levels deep, which MongoDB cannot store")
    return value[1:]


def _is_too_deep(text: bytes) -> bool:
    brackets = _ALL_BUT_BRACKETS.sub(b"", text)
    return max(accumulate(1 if each in b"{[" else -1 for each in brackets)) > _DEEPEST


def to_json(value: object) -> bytes:
    """Any BSON value, in relaxed Extended JSON."""
    [(text,)] = extract([rawbson.document({"v": rawbson.raw(value)})], ((("v",), Style.RELAXED),))
    return text or b"null"


def key_for(value: object) -> bytes:
    """A string as it is, and any other value as JSON."""
    return value.encode() if isinstance(value, str) else to_json(value)


def with_field(document: Document, path: str, value: object) -> Document:
    """A copy with this dotted path set."""
    name, dot, rest = path.partition(".")
    inner = document.get(name)
    return document | {name: with_field(inner if isinstance(inner, dict) else {}, rest, value) if dot else value}


def field_of(document: Document, path: str, default: Any = None) -> Any:
    value: Any = document
    for name in path.split("."):
        if not isinstance(value, dict) or name not in value:
            return default
        value = value[name]
    return value


def _typed(members: Document) -> Any:
    if len(members) == 1 and not _WRAPPERS.isdisjoint(members):
        # What only looks like a typed value stays an object.
        with suppress(*_UNFIT):
            return json_util.object_hook(members, _JSON)
    return members


def _integer(digits: str) -> int | Decimal128:
    return number if -(2**63) <= (number := int(digits)) < 2**63 else Decimal128(digits)


def _refuse(constant: str) -> None:
    raise json.JSONDecodeError(f"a bare {constant}", "", 0)
