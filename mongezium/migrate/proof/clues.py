"""What a record tells of the document and the event that it was made from, whatever transforms it has passed."""

import json
import re
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import DecimalException
from typing import Any
from uuid import UUID

from bson import Binary, DatetimeMS, ObjectId, Regex, json_util
from bson.errors import BSONError

from mongezium.codec import rawbson
from mongezium.codec.transcode import Style, extract
from mongezium.migrate.proof.contents import Content, Embedded, content_of, plain
from mongezium.migrate.proof.topics import OldRecord
from mongezium.position import Token, seconds_of
from mongezium.records.base import SchemaStore

_IDS_IN_VALUE = ("documentKey._id", "after._id", "before._id", "fullDocument._id", "_id", "id", "__id")
_IDS_IN_KEY = ("id", "_id._id", "_id")
_NAMESPACES = (("source.db", "source.collection"), ("ns.db", "ns.coll"), ("__db", "__collection"))
# As StringConverter writes a struct.
_STRUCT_ID = re.compile(r"[{,]_?id=(.*?)(?:,[\w.]+=|}$)", re.S)
_TOKEN = re.compile(r'_data\W{1,8}(82[0-9A-F]{20,})(?:\W+_typeBits\W+binary\W+(?:base64\W+?)?"([\w+/=]+))?')
_UNREADABLE = (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, BSONError, DecimalException)


@dataclass(frozen=True, eq=False)
class Clues:
    record: OldRecord
    key: Content
    value: Content
    # For each place that may hold the `_id`: the raw BSON values that would be written so, by their `identity`.
    ids: list[dict[bytes, bytes]]
    token: Token | None
    namespace: str | None
    # When its change was made, at the latest, in Unix seconds.
    time: float


def clues_of(record: OldRecord, schemas: SchemaStore | None) -> Clues:
    key, value = content_of(record.key, schemas), content_of(record.value, schemas)
    places = [_at(value.payload, path) for path in _IDS_IN_VALUE] + [_at(key.payload, path) for path in _IDS_IN_KEY]
    # An outbox's message has its document's id in a header.
    places += [content_of(header).payload for name, header in record.headers if name in ("id", "__id")]
    if key.framing == "text" and key.payload.startswith("Struct{"):
        places += _STRUCT_ID.findall(key.payload)
    elif not isinstance(whole := plain(key.payload), dict) or all(name.startswith("$") for name in whole):
        places.append(whole)
    ids = [found for each in places if (found := {identity(one): one for one in _spellings(plain(each))})]
    token = _token_in(key) or _token_in(value)
    names = ((_at(value.payload, db), _at(value.payload, collection)) for db, collection in _NAMESPACES)
    namespace = next((f"{db}.{collection}" for db, collection in names if db and collection), None)
    changed_ms = _at(value.payload, "source.ts_ms")
    time = seconds_of(token.time) if token else changed_ms / 1000 if type(changed_ms) is int else 0
    distinct = list({tuple(each): each for each in ids}.values())
    return Clues(record, key, value, distinct, token, namespace, time or record.time)


def identity(raw_id: bytes) -> bytes:
    """Equal for two ids that MongoDB holds equal."""
    found: bytes = extract([rawbson.document({"_id": raw_id})], (((), Style.KEY),))[0][0]
    return found


def operation_in(value: Content) -> object:
    return next(filter(None, (_at(value.payload, name) for name in ("op", "operationType", "__op"))), None)


def _at(node: Any, path: str) -> Any:
    for name in path.split("."):
        node = parent.get(name) if isinstance(parent := plain(node), dict) else None
    return node


def _token_in(content: Content) -> Token | None:
    text = content.payload if content.framing == "text" else json.dumps(content.payload, default=_as_json)
    with suppress(ValueError):
        if match := _TOKEN.search(text):
            return Token.of({"_data": match[1]} | ({"_typeBits": b64decode(match[2])} if match[2] else {}))
    return None


def _as_json(node: object) -> object:
    return node.value if isinstance(node, Embedded) else str(node)


def _spellings(node: Any) -> Iterator[bytes]:
    readers: list[Callable[[Any], Any]] = [_extended_json]
    if isinstance(node, str):
        readers = [ObjectId, json_util.loads, _extended_json, _uuid, _date]
    elif isinstance(node, int):
        readers.append(_date)
    for read in readers:
        with suppress(*_UNREADABLE):
            if _can_be_id(value := read(node)):
                yield rawbson.raw(value)


def _can_be_id(value: object) -> bool:
    if isinstance(value, dict):
        # A resume token, or a copied document's stand-in for one, is called `_id` too.
        return not any(name.startswith("$") or name in ("_data", "copyingData") for name in value)
    return value is not None and not isinstance(value, list | Regex)


def _extended_json(node: Any) -> Any:
    if isinstance(node, bytes):
        return Binary(node, 4 if len(node) == 16 else 0)
    return json_util.loads(json.dumps(node))


def _uuid(node: Any) -> Any:
    return Binary.from_uuid(UUID(bytes=b64decode(node, validate=True)) if node.endswith("==") else UUID(node))


def _date(node: Any) -> Any:
    return DatetimeMS(node) if isinstance(node, int) else datetime.fromisoformat(node)
