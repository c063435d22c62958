"""What Debezium's connector hands to the first transform."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache

from mongezium.records.base import Binding, Encoded
from mongezium.records.batch import Batch, Column, picked
from mongezium.records.data import STRING, Datum, Record, Schema
from mongezium.records.formats.debezium.format import Debezium
from mongezium.records.serialisers.json_converter import Lazy, lazily, schema_of
from mongezium.records.sources import Source
from mongezium.records.sources.debezium_envelope import Envelope, Envelopes
from mongezium.records.sources.debezium_transactions import Boundaries

_PAYLOAD = b',"payload":'


class DebeziumSource(Source):
    def __init__(self, binding: Binding) -> None:
        options = binding.mapping.debezium
        # An unwrapped document has a schema of its own, which only its wrapper tells.
        self._wrapped = wrapped = options.unwrap is not None
        bare = {"key_string": False, "key_schema": wrapped, "value_schema": wrapped}
        super().__init__(binding, debezium=options.model_copy(update=bare))
        envelope = Debezium(self.binding)
        self._key_schema, self._value_schema = schema_of(envelope.key_schema()), schema_of(envelope.value_schema())
        self._headers = _context_headers(envelope.server_name) if options.context_headers else ()
        self._boundaries = Boundaries(topic, envelope.release) if (topic := options.transaction_topic) else None

    def records(self, events: list[bytes], encoded: Encoded) -> Iterator[tuple[int, Record]]:
        changes = super().records(events, encoded)
        return self._boundaries.around(changes, events) if self._boundaries else changes

    def key(self, written: bytes) -> Datum:
        return _unwrapped(written) if self._wrapped else lazily(self._key_schema, written)

    def value(self, written: bytes) -> Datum:
        return _unwrapped(written) if self._wrapped else Envelope(self._value_schema, written)


class ColumnSource(DebeziumSource):
    """Where no record marks a transaction, the format's own lists become the columns."""

    def batch(self, events: list[bytes], encoded: Encoded) -> tuple[Sequence[int], Batch]:
        if self._boundaries:
            return super().batch(events, encoded)
        origins: Sequence[int] = range(len(events))
        written = encoded.values.copy()
        if not encoded.one_record_each:
            pairs = list(encoded.records())
            origins, written = [index for index, _ in pairs], [value for _, value in pairs]
        count, keys = len(origins), picked(encoded.keys, origins)
        nothing = [None] * count
        if self._wrapped:
            columns = _unwrapped_all(keys), _unwrapped_all(written)
        else:
            schemas = [self._value_schema if each else None for each in written]
            columns = Lazy([self._key_schema] * count, [*keys], nothing), Envelopes(schemas, written, nothing)
        topics, headers = [self.topic] * count, [self._headers] * count
        return origins, Batch(range(count), topics, *columns, headers, nothing, picked(events, origins), nothing)


def _context_headers(server_name: str) -> tuple[tuple[str, Datum], ...]:
    """Debezium's fourth, `runId`, names one run of a task. A record that is sent again must not differ by that."""
    context = {"connectorLogicalName": server_name, "taskId": "0", "connectorName": "mongodb"}
    return tuple((f"__debezium.context.{name}", Datum(STRING, text)) for name, text in context.items())


def _unwrapped(written: bytes) -> Datum:
    return _unwrapped_all([written]).datum(0)


def _unwrapped_all(wrapped: Sequence[bytes | None]) -> Column:
    column = Lazy([], [], [None] * len(wrapped))
    head, schema = b"", None
    for written in wrapped:
        # Most have the schema of the one before.
        if written and not (head and written.startswith(head)):
            # A schema has no member of that name, and inside a string the quotes would be escaped.
            text = written[: written.index(_PAYLOAD)]
            head, schema = text + _PAYLOAD, _schema(text.removeprefix(b'{"schema":'))
        column.schemas.append(schema if written else None)
        column.jsons.append(written and written[len(head) : -1])
    return column


@lru_cache(maxsize=256)
def _schema(text: bytes) -> Schema:
    return schema_of(json.loads(text))
