"""The fields of an outbox document, as the data that Debezium's `MongoEventRouter` makes of them."""

import re
import struct
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from mongezium.codec import rawbson
from mongezium.codec.indenting import indented
from mongezium.codec.rawbson import Kind
from mongezium.codec.spelling import signed
from mongezium.codec.transcode import Column, Style, extract
from mongezium.codec.unwrap import unwrapper
from mongezium.records.data import OPTIONAL_STRING, DataError, Schema
from mongezium.records.formats.debezium.release import Release
from mongezium.records.formats.debezium.unwrap.documents import Unwrapper
from mongezium.records.formats.debezium.unwrap.json_converter import schemaless
from mongezium.records.formats.debezium.unwrap.values import Converter, Misfit, text
from mongezium.records.serialisers.json_converter import Lazy
from mongezium.records.transforms.debezium.envelope import described
from mongezium.registry import Mapping
from mongezium.registry.formats.debezium import Unwrap
from mongezium.registry.problems import quoted
from mongezium.registry.transforms.outbox import MongoEventRouter

# The name of the schema of `after`, from which those of a message's parts are made.
PACKAGE, JSON = "io.debezium.data", "Json"
_TIMESTAMP = Schema("int64", name="io.debezium.time.Timestamp", version=1)
_EXPONENT = re.compile(rb'(\{\\?"\$numberDouble\\?": \\?"-?[0-9.]+E)\+')
_INTEGERS: dict[int, Schema] = {Kind.INT32: Schema("int32", optional=True), Kind.INT64: Schema("int64", optional=True)}
# An insert, up to its document.
_INSERT = rawbson.raw({"operationType": "insert", "documentKey": {"_id": 0}})[5:-1] + b"\x03fullDocument\0"
_LENGTH = struct.Struct("<i").pack


class Field(NamedTuple):
    """One field of many messages."""

    # Null in a row that has a problem.
    column: Lazy
    # By row. These count only once the router asks for the field.
    problems: dict[int, DataError]
    # The rows whose problem is that they lack it.
    missing: set[int]


class OutboxFields:
    """The real router converts every field, and so fails on some that it never sends."""

    def __init__(self, settings: MongoEventRouter, mapping: Mapping) -> None:
        self._timestamp = settings.collection_field_event_timestamp
        self._payload = settings.collection_field_event_payload
        self._expands = settings.collection_expand_json_payload
        self._bare_exponents = Release.of(mapping.debezium.version).bare_exponents
        converter = mapping.converter("value")
        self._writes_json = converter.type == "json" and converter.replace_null_with_default
        self._takes_any_json = bool(mapping.outbox) and converter.type == "json" and not converter.schemas
        in_python = Unwrapper(Unwrap(), mapping.debezium.version)
        self._writer = in_python.writer
        self._unwrap = unwrapper(in_python.plan(mapping.debezium)._replace(schema_name=f"{PACKAGE}.{JSON}"))
        names = [settings.route_by_field, settings.collection_field_event_id, self._payload]
        names += (each.field for each in settings.placements)
        optional = settings.collection_field_event_key, settings.collection_field_event_schema_version, self._timestamp
        self._names = list(dict.fromkeys([*names, *filter(None, optional)]))

    def of(self, events: list[bytes]) -> dict[str, Field]:
        """By name, those that the router reads, from the documents of one or more events."""
        columns: list[Column] = [(("fullDocument", name), Style.RAW) for name in self._names]
        found = zip(self._names, zip(*extract(events, columns), strict=True), strict=True)
        return {name: self._field(name, raws) for name, raws in found}

    def _field(self, name: str, raws: tuple[bytes, ...]) -> Field:
        count = len(raws)
        field = Field(Lazy([OPTIONAL_STRING] * count, [None] * count, [None] * count), {}, set())
        by_kind: dict[int, dict[int, bytes]] = defaultdict(dict)
        for row, raw in enumerate(raws):
            by_kind[raw[0] if raw else Kind.UNDEFINED][row] = raw
        for kind, some in by_kind.items():
            if kind == Kind.UNDEFINED:
                field.missing.update(some)
                field.problems.update(dict.fromkeys(some, DataError(f"it has no field {quoted(name)}")))
            elif kind != Kind.NULL:
                self._convert(name, kind, some, field)
        return field

    def _convert(self, name: str, kind: int, raws: dict[int, bytes], field: Field) -> None:
        """Fills the rows of these values, which are of one kind."""
        column = field.column
        if name == self._timestamp and kind not in (Kind.DATE, *_INTEGERS):
            problem = DataError(f"its field {quoted(name)} is neither a date nor a whole number of milliseconds")
            field.problems.update(dict.fromkeys(raws, problem))
        elif name == self._timestamp or kind in _INTEGERS:
            schema = _TIMESTAMP if name == self._timestamp else _INTEGERS[kind]
            for row, raw in raws.items():
                column.schemas[row], column.given[row] = schema, signed(raw[1:])
        elif kind == Kind.STRING:
            for row, raw in raws.items():
                column.given[row] = raw[5:-1].decode("utf-8", "replace")
        elif kind == Kind.OBJECT_ID:
            for row, raw in raws.items():
                column.given[row] = raw[1:].hex()
        elif kind == Kind.DOCUMENT and name == self._payload and not self._expands:
            self._as_text(raws, column)
        else:
            for row, raw in self._natively(name, raws, column).items():
                try:
                    column.schemas[row], column.jsons[row] = self._in_python(name, raw)
                except Misfit as misfit:
                    field.problems[row] = DataError(misfit.clause)

    def _as_text(self, documents: dict[int, bytes], column: Lazy) -> None:
        style = Style.JAVA_EXTENDED_QUOTED if self._writes_json else Style.JAVA_EXTENDED
        texts = [each for (each,) in extract([each[1:] for each in documents.values()], [((), style)])]
        if self._bare_exponents:
            texts = [_EXPONENT.sub(rb"\1", each) if b"+" in each else each for each in texts]
        for row, each in zip(documents, indented(texts, self._writes_json), strict=True):
            if self._writes_json:
                column.jsons[row] = each
            else:
                column.given[row] = each.decode()

    def _natively(self, name: str, raws: dict[int, bytes], column: Lazy) -> dict[int, bytes]:
        """Each is unwrapped as the one field of an inserted document. Returns those that are declined."""
        if not self._unwrap:
            return raws
        label, declined = name.encode() + b"\0", {}
        made = self._unwrap([_insert_of(label, each) for each in raws.values()], [])
        start = len(f"{{{text(name)}:".encode())
        for row, schema, payload in zip(raws, made.value_schemas, made.values, strict=True):
            if schema and payload:
                column.schemas[row], column.jsons[row] = _field_schema(schema), payload[start:-1]
            else:
                declined[row] = raws[row]
        return declined

    def _in_python(self, name: str, raw: bytes) -> tuple[Schema | None, bytes]:
        fields = Converter("array").fields(rawbson.document({name: raw}))
        [value] = fields.values()
        try:
            payload = self._writer.payload(value, value)
        except Misfit as misfit:
            if self._takes_any_json and name == self._payload:
                return None, schemaless(value).encode()
            raise misfit.inside(name) from None
        return _field_schema(self._writer.record_schema(fields, f"{PACKAGE}.{JSON}", {}).encode()), payload.encode()


def _insert_of(label: bytes, value: bytes) -> bytes:
    size = len(label) + len(value) + 5
    return b"".join((_LENGTH(len(_INSERT) + size + 5), _INSERT, _LENGTH(size), value[:1], label, value[1:], b"\0\0"))


@lru_cache(maxsize=256)
def _field_schema(record_schema: bytes) -> Schema:
    [(_, schema)] = described(record_schema.decode()).fields
    return schema
