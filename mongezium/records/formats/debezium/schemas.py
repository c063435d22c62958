"""Debezium's Kafka Connect schemas, with their members in the order in which JsonConverter writes them."""

import json
import re
from typing import Any

Schema = dict[str, Any]

_SNAPSHOT_STATES = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"
_SPELLED_OTHERWISE = re.compile(rb"\\\\|\\u00..|[\xf0-\xf4]...")


def key_schema(name: str, *, with_document_key: bool) -> Schema:
    fields = {"id": _required("string")}
    if with_document_key:
        fields["documentKey"] = _optional("string")
    return _struct(fields, name=f"{name}.Key")


def value_schema(name: str) -> Schema:
    document = _optional("string", name="io.debezium.data.Json", version=1)
    stream = "io.debezium.connector.mongodb.changestream"
    truncated = {"field": _required("string"), "size": _required("int32")}
    update = {
        "removedFields": _array(_required("string")),
        "updatedFields": document,
        "truncatedArrays": _array(_struct(truncated, name=f"{stream}.truncatedarray", version=1)),
    }
    source = {
        "version": _required("string"),
        "connector": _required("string"),
        "name": _required("string"),
        "ts_ms": _required("int64"),
        "snapshot": _optional(
            "string", name="io.debezium.data.Enum", version=1, parameters={"allowed": _SNAPSHOT_STATES}, default="false"
        ),
        "db": _required("string"),
        "sequence": _optional("string"),
        "ts_us": _optional("int64"),
        "ts_ns": _optional("int64"),
        "collection": _required("string"),
        "ord": _required("int32"),
        "lsid": _optional("string"),
        "txnNumber": _optional("int64"),
        "wallTime": _optional("int64"),
    }
    block = {"id": _required("string"), "total_order": _required("int64"), "data_collection_order": _required("int64")}
    envelope = {
        "before": document,
        "after": document,
        "updateDescription": _struct(update, optional=True, name=f"{stream}.updatedescription", version=1),
        "source": _struct(source, name="io.debezium.connector.mongo.Source", version=1),
        "op": _optional("string"),
        "ts_ms": _optional("int64"),
        "transaction": _struct(block, optional=True, name="event.block", version=1),
    }
    return _struct(envelope, name=f"{name}.Envelope")


def constant(value: object) -> bytes:
    """A value as JsonConverter writes it, fit to be part of a `%` template."""
    return as_jackson(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()).replace(b"%", b"%%")


def wrapped(template: bytes, schema: Schema | None) -> bytes:
    return template if schema is None else b'{"schema":%b,"payload":%b}' % (constant(schema), template)


def as_jackson(text: bytes) -> bytes:
    """The same JSON with Jackson's escapes, which are in capitals and cover all that is beyond U+FFFF."""
    return _SPELLED_OTHERWISE.sub(_respelled, text)


def _respelled(found: re.Match[bytes]) -> bytes:
    if found[0].startswith(b"\\"):
        return found[0][:2] + found[0][2:].upper()
    units = found[0].decode().encode("utf-16-be").hex().upper().encode()
    return b"\\u%b\\u%b" % (units[:4], units[4:])


def _required(kind: str) -> Schema:
    return {"type": kind, "optional": False}


def _optional(kind: str, **more: object) -> Schema:
    return {"type": kind, "optional": True, **more}


def _array(items: Schema) -> Schema:
    return {"type": "array", "items": items, "optional": True}


def _struct(fields: dict[str, Schema], *, optional: bool = False, **more: object) -> Schema:
    members = [schema | {"field": name} for name, schema in fields.items()]
    return {"type": "struct", "fields": members, "optional": optional, **more}
