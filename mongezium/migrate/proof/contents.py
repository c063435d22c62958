"""Reads a key or a value without knowing which converter wrote it."""

import io
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from mongezium.records.base import SchemaStore

Framing = Literal["null", "Avro", "JSON with a schema", "JSON", "text", "bytes"]

_AVRO_PREFIX_BYTES = 5
# Made-up ids count down from here, far from any that a Schema Registry has given out.
_LAST_ID = 2**31 - 1


@dataclass(frozen=True)
class Embedded:
    """JSON inside a string, as both connectors write a document."""

    value: Any


@dataclass(frozen=True)
class Content:
    framing: Framing
    payload: Any = None
    schema: Any = None


class ReadOnlySchemas:
    """A Schema Registry in which nothing is stored. A schema that it lacks gets an id that only this object knows."""

    def __init__(self, store: SchemaStore) -> None:
        self._store = store
        self._ids: dict[tuple[str, str], int] = {}
        self._schemas: dict[int, str] = {}

    def register(self, subject: str, schema: str) -> int:
        if (subject, schema) not in self._ids:
            known = self._store.look_up(subject, schema)
            self._ids[subject, schema] = schema_id = _LAST_ID - len(self._ids) if known is None else known
            self._schemas[schema_id] = schema
        return self._ids[subject, schema]

    def look_up(self, subject: str, schema: str) -> int | None:
        return self.register(subject, schema)

    def fetch(self, schema_id: int) -> str:
        if schema_id not in self._schemas:
            self._schemas[schema_id] = self._store.fetch(schema_id)
        return self._schemas[schema_id]


def is_avro(written: bytes) -> bool:
    return len(written) >= _AVRO_PREFIX_BYTES and written[0] == 0


def content_of(written: bytes | None, schemas: SchemaStore | None = None) -> Content:
    if written is None:
        return Content("null")
    if is_avro(written):
        return _avro(written, schemas) if schemas else Content("Avro")
    try:
        text = written.decode()
    except UnicodeDecodeError:
        return Content("bytes", written)
    try:
        match json.loads(text):
            case {"schema": None | {"type": _} as schema, "payload": payload, **others} if not others:
                return Content("JSON with a schema", _expanded(payload), schema)
            case payload:
                return Content("JSON", _expanded(payload))
    except (ValueError, RecursionError):
        return Content("text", text)


def plain(node: Any) -> Any:
    return node.value if isinstance(node, Embedded) else node


def _avro(written: bytes, schemas: SchemaStore) -> Content:
    from fastavro import schemaless_reader

    schema = json.loads(schemas.fetch(int.from_bytes(written[1:_AVRO_PREFIX_BYTES])))
    with suppress(EOFError, ValueError, LookupError):
        return Content("Avro", _expanded(schemaless_reader(io.BytesIO(written[_AVRO_PREFIX_BYTES:]), schema)), schema)
    return Content("bytes", written)


def _expanded(node: Any) -> Any:
    if isinstance(node, dict):
        return {name: _expanded(member) for name, member in node.items()}
    if isinstance(node, list):
        return [_expanded(each) for each in node]
    if isinstance(node, str) and node.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return Embedded(json.loads(node))
    return node
