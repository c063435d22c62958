"""Kafka Connect's JsonConverter."""

import json
from base64 import b64decode, b64encode
from functools import lru_cache
from typing import Any

from mongezium.records.data import Datum, Schema, Type
from mongezium.records.formats.debezium.schemas import as_jackson
from mongezium.records.serialisers import Converter

_TYPE_NAMES: dict[Type, str] = {"float32": "float", "float64": "double"}
_TYPES = {name: kind for kind, name in _TYPE_NAMES.items()}


class JsonConverter(Converter):
    def write(self, topic: str, datum: Datum) -> bytes | None:
        if datum.schema is None and datum.is_null:
            return None
        payload = datum.json or _text(_node(datum.schema, datum.value))
        return (
            b'{"schema":%b,"payload":%b}' % (_schema_text(datum.schema), payload) if self.settings.schemas else payload
        )

    def read(self, written: bytes) -> Datum:
        if not self.settings.schemas:
            return Datum(None, json.loads(written))
        match json.loads(written):
            case {"schema": dict() | None as described, "payload": payload}:
                schema = schema_of(described) if described else None
                return Datum(schema, _value(schema, payload))
        raise ValueError("the record has no `schema` and `payload`")


def lazily(schema: Schema | None, payload: bytes) -> Datum:
    """The datum of which JsonConverter would write this payload."""
    return Datum.of_json(schema, payload, _parsed)


def schema_of(described: dict[str, Any]) -> Schema:
    """From the form in which JsonConverter writes a schema."""
    items, keys = described.get("items") or described.get("values"), described.get("keys")
    return Schema(
        _TYPES.get(described["type"]) or described["type"],
        described.get("optional", False),
        described.get("name"),
        described.get("version"),
        described.get("doc"),
        tuple(described.get("parameters", {}).items()),
        described.get("default"),
        tuple((each["field"], schema_of(each)) for each in described.get("fields", ())),
        items and schema_of(items),
        keys and schema_of(keys),
    )


def _parsed(schema: Schema | None, payload: bytes) -> Any:
    return _value(schema, json.loads(payload))


def _value(schema: Schema | None, node: Any) -> Any:
    if schema is None or node is None:
        return node
    if schema.type == "struct":
        return {name: _value(each, node.get(name)) for name, each in schema.fields}
    if schema.type == "array":
        return [_value(schema.items, each) for each in node]
    if schema.type in _TYPE_NAMES:
        return float(node)
    return b64decode(node) if schema.type == "bytes" else node


def _node(schema: Schema | None, value: Any) -> Any:
    if value is None:
        return schema and schema.default
    if schema and schema.type == "struct":
        return {name: _node(each, value.get(name)) for name, each in schema.fields}
    if isinstance(value, list):
        return [_node(schema and schema.items, each) for each in value]
    return b64encode(value).decode() if isinstance(value, bytes) else value


@lru_cache(maxsize=256)
def _schema_text(schema: Schema | None) -> bytes:
    return _text(schema and _described(schema))


def _described(schema: Schema) -> dict[str, Any]:
    described: dict[str, Any] = {"type": _TYPE_NAMES.get(schema.type, schema.type)}
    if schema.type == "struct":
        described["fields"] = [_described(each) | {"field": name} for name, each in schema.fields]
    elif schema.items:
        described["items"] = _described(schema.items)
    more = {"name": schema.name, "version": schema.version, "doc": schema.doc}
    more |= {"parameters": dict(schema.parameters) or None, "default": schema.default}  # type: ignore[dict-item]
    return described | {"optional": schema.optional} | {key: each for key, each in more.items() if each is not None}


def _text(node: Any) -> bytes:
    return as_jackson(json.dumps(node, ensure_ascii=False, separators=(",", ":")).encode())
