"""Debezium's Kafka Connect schemas, with their members in the order in which JsonConverter writes them."""

import json
import re
from typing import Any

from mongezium.records.formats.debezium.release import Release

Schema = dict[str, Any]

_SNAPSHOT_STATES = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"
_FIRST_SNAPSHOT_STATES = "true,last,false,incremental"
_SPELLED_OTHERWISE = re.compile(rb"\\\\|\\u00..|[\xf0-\xf4]...")


def key_schema(name: str, *, with_document_key: bool) -> Schema:
    fields = {"id": _required("string")}
    if with_document_key:
        fields["documentKey"] = _optional("string")
    return _struct(fields, name=f"{name}.Key")


def value_schema(name: str, release: Release) -> Schema:
    document = _optional("string", name="io.debezium.data.Json", version=1)
    stream = "io.debezium.connector.mongodb.changestream"
    truncated = {"field": _required("string"), "size": _required("int32")}
    update = {
        "removedFields": _array(_required("string")),
        "updatedFields": document,
        "truncatedArrays": _array(_struct(truncated, name=f"{stream}.truncatedarray", **_versioned(release))),
    }
    block = {"id": _required("string"), "total_order": _required("int64"), "data_collection_order": _required("int64")}
    envelope = {
        **dict.fromkeys(("before", "after", "patch", "filter"), document),
        "updateDescription": _struct(update, optional=True, name=f"{stream}.updatedescription", **_versioned(release)),
        "source": _source_schema(release),
        "op": _optional("string"),
        "ts_ms": _optional("int64"),
        "transaction": _struct(block, optional=True, **_versioned(release, name="event.block")),
    }
    return _struct(_fields_of(release, envelope), name=f"{name}.Envelope")


def _source_schema(release: Release) -> Schema:
    states = _FIRST_SNAPSHOT_STATES if release.is_before(3, 0, 5) else _SNAPSHOT_STATES
    fine_time = _required("int64") if release.is_before(2, 6, 2) else _optional("int64")
    source = {
        "version": _required("string"),
        "connector": _required("string"),
        "name": _required("string"),
        "ts_ms": _required("int64"),
        "snapshot": _optional(
            "string", name="io.debezium.data.Enum", version=1, parameters={"allowed": states}, default="false"
        ),
        "db": _required("string"),
        "sequence": _optional("string"),
        "ts_us": fine_time,
        "ts_ns": fine_time,
        "rs": _required("string"),
        "collection": _required("string"),
        "ord": _required("int32"),
        "h": _optional("int64"),
        "tord": _optional("int64"),
        "stxnid": _optional("string"),
        "lsid": _optional("string"),
        "txnNumber": _optional("int64"),
        "wallTime": _optional("int64"),
    }
    schema = _struct(_fields_of(release, source), name="io.debezium.connector.mongo.Source")
    return schema if release.is_before(3, 1) else schema | {"version": 1}


def transaction_key_schema(release: Release) -> Schema:
    name = "io.debezium.connector.common.TransactionMetadataKey"
    return _struct({"id": _required("string")}, name=name, **_versioned(release))


def transaction_value_schema(release: Release) -> Schema:
    is_first = release.is_before(2, 0)
    count = {"data_collection": _required("string"), "event_count": _required("int64")}
    fields = {
        "status": _required("string"),
        "id": _required("string"),
        "event_count": _optional("int64"),
        "data_collections": _array(
            _struct(count, optional=not is_first, **_versioned(release, name="event.collection"))
        ),
        **({} if is_first else {"ts_ms": _required("int64")}),
    }
    return _struct(fields, name="io.debezium.connector.common.TransactionMetadataValue", **_versioned(release))


def constant(value: object) -> bytes:
    """A value as JsonConverter writes it, fit to be part of a `%` template."""
    return as_jackson(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()).replace(b"%", b"%%")


def quoted(text: str) -> bytes:
    return as_jackson(json.dumps(text, ensure_ascii=False).encode())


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


def _fields_of(release: Release, fields: dict[str, Schema]) -> dict[str, Schema]:
    return {name: schema for name, schema in fields.items() if release.has(name)}


def _versioned(release: Release, **more: object) -> Schema:
    """Debezium 2.0 gave its schemas versions, and names to those that had none."""
    return {} if release.is_before(2, 0) else {**more, "version": 1}


def _required(kind: str) -> Schema:
    return {"type": kind, "optional": False}


def _optional(kind: str, **more: object) -> Schema:
    return {"type": kind, "optional": True, **more}


def _array(items: Schema) -> Schema:
    return {"type": "array", "items": items, "optional": True}


def _struct(fields: dict[str, Schema], *, optional: bool = False, **more: object) -> Schema:
    members = [schema | {"field": name} for name, schema in fields.items()]
    return {"type": "struct", "fields": members, "optional": optional, **more}
