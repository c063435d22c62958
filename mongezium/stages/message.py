"""A record while it passes through stages: its value is BSON, so MongoDB takes it as it is."""

from typing import Any, NamedTuple

import bson
from bson import CodecOptions, DatetimeConversion

from mongezium.codec import rawbson
from mongezium.codec.messages import from_json
from mongezium.codec.transcode import Style, extract
from mongezium.delivery.record import Headers, Record

Document = dict[str, Any]

CODEC: CodecOptions[Document] = CodecOptions(tz_aware=True, datetime_conversion=DatetimeConversion.DATETIME_AUTO)


class Message(NamedTuple):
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
        return self._replace(key=key)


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
