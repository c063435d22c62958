"""Kafka Connect's JsonConverter."""

import json
import math
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from json.encoder import encode_basestring as quote
from typing import Any

from mongezium.records.base import Binding
from mongezium.records.batch import Column, picked
from mongezium.records.data import DECIMAL, DataError, Datum, Schema, Type
from mongezium.records.formats.debezium.schemas import as_jackson
from mongezium.records.java import numbers
from mongezium.records.java.values import Float32, in_words
from mongezium.records.serialisers import Converter
from mongezium.registry.formats.converters import ConverterSettings, Role

_TYPE_NAMES: dict[Type, str] = {"float32": "float", "float64": "double"}
_TYPES = {name: kind for kind, name in _TYPE_NAMES.items()}
# The values of all other types are as Python's JSON parser gives them.
_CONVERTED = frozenset({"bytes", "float32", "float64", "map"})
_EXACT = json.JSONDecoder(parse_float=Decimal)


class JsonConverter(Converter):
    def __init__(self, settings: ConverterSettings, role: Role, binding: Binding) -> None:
        super().__init__(settings, role, binding)
        self._numeric = settings.decimal_format == "numeric"
        self._schema_bytes = lru_cache(maxsize=256)(lambda schema: _encoded(self._schema(schema)))

    def write(self, topic: str, datum: Datum) -> bytes | None:
        schema = datum.schema
        if schema is None and datum.is_null:
            return None
        payload = datum.json if self.settings.replace_null_with_default else datum.json_with_nulls
        # What is known of its JSON has decimals in base64.
        if payload is None or (self._numeric and schema and "bytes" in schema.types):
            payload = _encoded(self._text(schema, datum.value))
        return (
            b'{"schema":%b,"payload":%b}' % (self._schema_bytes(schema), payload) if self.settings.schemas else payload
        )

    def write_column(self, column: Column) -> list[bytes | None]:
        schemas = column.distinct_schemas()
        if self._numeric and any(each and "bytes" in each.types for each in schemas.values()):
            return super().write_column(column)
        payloads = column.jsons if self.settings.replace_null_with_default else column.jsons_with_nulls()
        if None in payloads:
            pairs = zip(payloads, column.given, strict=True)
            payloads = [_encoded(quote(value)) if type(value) is str else known for known, value in pairs]
        if not self.settings.schemas:
            return payloads
        try:
            heads = {number: b'{"schema":%b,"payload":' % self._schema_bytes(each) for number, each in schemas.items()}
        except DataError:
            return super().write_column(column)
        rows = zip(map(id, column.schemas), payloads, strict=True)
        return [payload and b"".join((heads[number], payload, b"}")) for number, payload in rows]

    def read(self, written: bytes) -> Datum:
        try:
            if not self.settings.schemas:
                return Datum(None, json.loads(written))
            match _EXACT.decode(written.decode()):
                case {"schema": None}:
                    return Datum(None, json.loads(written)["payload"])
                case {"schema": dict() as described, "payload": payload}:
                    return Datum(schema := schema_of(described), _value(schema, payload))
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError):
            raise ValueError("the record is not as JsonConverter writes one") from None
        raise ValueError("the record has no `schema` and `payload`")

    def _text(self, schema: Schema | None, value: Any, field: str | None = None) -> str:
        if type(value) is str:
            return quote(value)
        match value:
            case dict() if schema and schema.type == "struct":
                members = [f"{quote(name)}:{self._text(each, value.get(name), name)}" for name, each in schema.fields]
                return "{" + ",".join(members) + "}"
            case None:
                return self._null(schema, field) if schema else "null"
            case bool():
                return "true" if value else "false"
            case int() if not (schema and schema.type in _TYPE_NAMES):
                return int.__repr__(value)
            case float() | int():
                narrow = schema.type == "float32" if schema else isinstance(value, Float32)
                digits = numbers.float_text(value) if narrow else numbers.double_text(float(value))
                return digits if math.isfinite(value) else f'"{digits}"'
            case dict():
                return self._map(schema, value, field)
            case list():
                return "[" + ",".join([self._text(schema and schema.items, each, field) for each in value]) + "]"
            case bytes():
                return f'"{b64encode(value).decode()}"'
            case Decimal() if schema and self._numeric:
                return str(value)
            case Decimal() if schema and numbers.scale_of(value) == _scale(schema):
                return self._text(None, numbers.unscaled_bytes(value))
            case Decimal() if schema:
                raise DataError(f"{self._place(field)} is a decimal whose scale is not that of its schema")
        raise DataError(f"{self._place(field)} is {in_words(None, value)}, which JSON takes only with a schema")

    def _null(self, schema: Schema, field: str | None) -> str:
        if schema.default is not None and self.settings.replace_null_with_default:
            return self._text(schema, schema.default, field)
        if not schema.optional:
            raise DataError(f"{self._place(field)} is null, which its schema does not allow")
        return "null"

    def _map(self, schema: Schema | None, value: dict[Any, Any], field: str | None) -> str:
        keys, items = (schema.keys, schema.items) if schema else (None, None)
        if schema and not keys:
            raise DataError(f"{self._place(field)} is a map whose keys have no one type")
        pairs = [(self._text(keys, key, field), self._text(items, each, str(key))) for key, each in value.items()]
        if keys.type == "string" if keys else all(isinstance(key, str) for key in value):
            return "{" + ",".join([f"{key}:{each}" for key, each in pairs]) + "}"
        return "[" + ",".join([f"[{key},{each}]" for key, each in pairs]) + "]"

    def _place(self, field: str | None) -> str:
        return f"the {self.role}" if field is None else f"the {self.role}'s field {quote(field)}"

    def _schema(self, schema: Schema | None, field: str | None = None) -> str:
        if schema is None:
            return "null"
        members = {"type": quote(_TYPE_NAMES.get(schema.type, schema.type))}
        if schema.type == "struct":
            members["fields"] = "[" + ",".join(self._schema(each, name) for name, each in schema.fields) + "]"
        elif schema.type == "map":
            members |= {"keys": self._schema(schema.keys), "values": self._schema(schema.items)}
        elif schema.type == "array":
            members["items"] = self._schema(schema.items)
        plain = {"optional": schema.optional, "name": schema.name, "version": schema.version, "doc": schema.doc}
        members |= {name: self._text(None, each) for name, each in plain.items() if each is not None}
        if schema.parameters:
            members["parameters"] = self._text(None, dict(schema.parameters))
        if schema.default is not None:
            members["default"] = self._text(schema, schema.default, field)
        if field is not None:
            members["field"] = quote(field)
        return "{" + ",".join(f'"{name}":{each}' for name, each in members.items()) + "}"


def lazily(schema: Schema | None, payload: bytes) -> Datum:
    """The datum of which JsonConverter would write this payload."""
    return Datum(schema, None, payload, _parsed)


@dataclass
class Lazy(Column):
    """Data that are given by their values, or as by `lazily`."""

    schemas: list[Schema | None]
    jsons: list[bytes | None]
    given: list[Any]

    def datum(self, row: int) -> Datum:
        payload = self.jsons[row]
        return Datum(self.schemas[row], self.given[row], payload, _parsed if payload else None)

    def only(self, rows: Sequence[int]) -> Column:
        return type(self)(picked(self.schemas, rows), picked(self.jsons, rows), picked(self.given, rows))

    def values(self) -> list[Any]:
        if not any(self.jsons):
            return self.given
        schemas = self.distinct_schemas().values()
        if None in self.jsons or not all(each and _CONVERTED.isdisjoint(each.types) for each in schemas):
            return super().values()
        parsed: list[Any] = json.loads(b"[%b]" % b",".join(filter(None, self.jsons)))
        return parsed

    def jsons_with_nulls(self) -> list[bytes | None]:
        return [None] * len(self.jsons)


def schema_of(described: dict[str, Any]) -> Schema:
    """From the form in which JsonConverter writes a schema."""
    items, keys = described.get("items") or described.get("values"), described.get("keys")
    schema = Schema(
        _TYPES.get(described["type"]) or described["type"],
        described.get("optional", False),
        described.get("name"),
        described.get("version"),
        described.get("doc"),
        tuple(described.get("parameters", {}).items()),
        fields=tuple((each["field"], schema_of(each)) for each in described.get("fields", ())),
        items=items and schema_of(items),
        keys=keys and schema_of(keys),
    )
    return replace(schema, default=_value(schema, described["default"])) if "default" in described else schema


def _parsed(schema: Schema | None, payload: bytes) -> Any:
    return _value(schema, _EXACT.raw_decode(payload.decode())[0]) if schema else json.loads(payload)


def _value(schema: Schema | None, node: Any) -> Any:
    if schema is None or node is None or _CONVERTED.isdisjoint(schema.types):
        return node
    match schema.type:
        case "struct":
            return {name: _value(each, node.get(name)) for name, each in schema.fields}
        case "array":
            return [_value(schema.items, each) for each in node]
        case "map":
            pairs = node.items() if isinstance(node, dict) else node
            return {_value(schema.keys, key): _value(schema.items, each) for key, each in pairs}
        case "float32":
            return numbers.to_float32(Decimal(node))
        case "float64":
            return float(node)
    if schema.name == DECIMAL:
        return numbers.decimal_of(b64decode(node), _scale(schema)) if isinstance(node, str) else Decimal(node)
    return b64decode(node)


def _scale(schema: Schema) -> int:
    return int(dict(schema.parameters).get("scale", 0))


def _encoded(text: str) -> bytes:
    if text.isascii() and "\\u" not in text:
        return text.encode()
    return as_jackson(text.encode(errors="backslashreplace"))
