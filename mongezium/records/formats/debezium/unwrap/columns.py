"""The envelope's fields for a whole batch at once, mostly without the envelopes. `added.py` is the reference."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from mongezium.codec import rawbson
from mongezium.codec.transcode import Column, Style, extract
from mongezium.records.base import Binding
from mongezium.records.data import Datum, Schema
from mongezium.records.formats.debezium.annotations import REPLICA_SET
from mongezium.records.formats.debezium.format import Debezium
from mongezium.records.formats.debezium.unwrap.added import compact, referenced
from mongezium.records.serialisers.json_converter import JsonConverter, lazily, schema_of
from mongezium.registry.formats.converters import ConverterSettings
from mongezium.registry.transforms.debezium import Reference

_Made = TypeVar("_Made")

_COLUMNS: list[Column] = [
    (("operationType",), Style.TEXT),
    (("clusterTime",), Style.INT),
    (("wallTime",), Style.INT),
    (("lsid",), Style.DEBEZIUM_STRICT),
    (("txnNumber",), Style.INT),
    ((REPLICA_SET,), Style.TEXT),
]
# These depend on the operation alone.
_CONSTANT = {"op", "version", "connector", "name", "snapshot", "db", "sequence", "collection", "h", "tord", "stxnid"}
_PER_MILLISECOND = {"ts_ms": 1, "ts_us": 1000, "ts_ns": 1_000_000}


class Field(NamedTuple):
    name: str
    reference: Reference
    schema: Schema
    in_source: bool


class EnvelopeFields:
    """Those of the wanted fields that the envelope has."""

    def __init__(self, binding: Binding, wanted: Sequence[tuple[str, Reference]]) -> None:
        """`binding` is of a mapping whose values are bare envelopes."""
        self._binding, self._version = binding, binding.mapping.debezium.version
        self._envelopes = Debezium(binding)
        self._schema = schema = schema_of(self._envelopes.value_schema())
        source = schema.by_name["source"].by_name
        self.fields = [
            Field(name, each, found.schema, each.parent == "source" and each.field in source)
            for name, each in wanted
            if (found := referenced(Datum(schema, {}), each, self._version)) and found.schema
        ]
        self._samples: dict[str, Datum] = {}

    @cached_property
    def schemas(self) -> list[str]:
        """As JsonConverter writes them inside a struct's."""
        struct = Schema("struct", fields=tuple((each.name, each.schema) for each in self.fields))
        converter = JsonConverter(ConverterSettings(schemas=True), "value", self._binding)
        described = json.loads(converter.write("", lazily(struct, b"{}")) or b"")
        return [compact(each) for each in described["schema"]["fields"]]

    def members(self, events: list[bytes]) -> list[bytes]:
        """The fields of each event as the members of a JSON object. Without fields, the list is empty."""
        names = (compact(each.name).encode().replace(b"%", b"%%") for each in self.fields)
        template = b",".join(name + b":%b" for name in names)
        return [template % row for row in self.rows(events, lambda _, value: _json(value))]

    def rows(self, events: list[bytes], make: Callable[[Field, Any], _Made]) -> Iterable[tuple[_Made, ...]]:
        """For each event, what `make` gives for each field's value. Equal values share what it gave."""
        if not self.fields:
            return ()
        rows, columns = extract(events, _COLUMNS), []
        envelopes: list[Datum] = []
        for field in self.fields:
            if (values := self._from_events(field, rows)) is not None:
                made = {value: make(field, value) for value in set(values)}
                columns.append([made[value] for value in values])
            else:
                envelopes = envelopes or self._parsed(events)
                columns.append([make(field, self._value(field, each)) for each in envelopes])
        return zip(*columns, strict=True)

    def _from_events(self, field: Field, rows: list[tuple[Any, ...]]) -> list[Any] | None:
        """Follows `Debezium.encode`. None for a field that takes the envelope, such as `before`."""
        name = field.reference.field
        if name in _CONSTANT:
            values = {each: self._value(field, self._sample(each)) for each in {row[0] for row in rows}}
            return [values[row[0]] for row in rows]
        if not field.in_source:
            return [time.time_ns() // 1_000_000] * len(rows) if name == "ts_ms" else None
        if scale := _PER_MILLISECOND.get(name):
            seconds = self._envelopes.release.whole_seconds
            return [
                ((cluster >> 32) * 1000 if seconds or wall is None or operation == "read" else wall) * scale
                for operation, cluster, wall, _, _, _ in rows
            ]
        match name:
            case "ord":
                return [-1 if operation == "read" else cluster & 0xFFFFFFFF for operation, cluster, _, _, _, _ in rows]
            case "wallTime":
                return [None if operation == "read" else wall for operation, _, wall, _, _, _ in rows]
            case "lsid":
                return [None if txn is None else lsid and lsid.decode() for _, _, _, lsid, txn, _ in rows]
            case "txnNumber":
                return [None if lsid is None else txn for _, _, _, lsid, txn, _ in rows]
            case "rs":
                return [row[-1] or "" for row in rows]
        return None

    def _sample(self, operation: str) -> Datum:
        if operation not in self._samples:
            head = {"_id": 0, "operationType": operation, "clusterTime": 0, "documentKey": {"_id": 0}}
            [self._samples[operation]] = self._parsed([rawbson.raw(head)[1:]])
        return self._samples[operation]

    def _parsed(self, events: list[bytes]) -> list[Datum]:
        return [Datum(self._schema, json.loads(each or b"")) for each in self._envelopes.encode(events).values]

    def _value(self, field: Field, envelope: Datum) -> Any:
        found = referenced(envelope, field.reference, self._version)
        assert found
        return found.value


def _json(value: object) -> bytes:
    return b"%d" % value if type(value) is int else compact(value).encode()
