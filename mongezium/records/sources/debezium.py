"""What Debezium's connector hands to the first transform."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from mongezium.records.base import Binding, Encoded
from mongezium.records.data import STRING, Datum, Record, Schema
from mongezium.records.formats.debezium.format import Debezium
from mongezium.records.serialisers.json_converter import lazily, schema_of
from mongezium.records.sources import Source
from mongezium.records.sources.debezium_transactions import Boundaries


class DebeziumSource(Source):
    def __init__(self, binding: Binding) -> None:
        options = binding.mapping.debezium
        # An unwrapped document has a schema of its own, which only its wrapper tells.
        self._wrapped = wrapped = options.unwrap is not None
        bare = {"key_string": False, "key_schema": wrapped, "value_schema": wrapped}
        super().__init__(binding, debezium=options.model_copy(update=bare))
        envelope = Debezium(self.binding)
        self._key_schema, self._value_schema = schema_of(envelope.key_schema()), schema_of(envelope.value_schema())
        self._writes_defaults = binding.mapping.converter("value").replace_null_with_default
        self._headers = _context_headers(envelope.server_name) if options.context_headers else ()
        self._boundaries = Boundaries(topic, envelope.release) if (topic := options.transaction_topic) else None

    def records(self, events: list[bytes], encoded: Encoded) -> Iterator[tuple[int, Record]]:
        changes = super().records(events, encoded)
        if self._headers:
            changes = ((index, record._replace(headers=self._headers)) for index, record in changes)
        return self._boundaries.around(changes, events) if self._boundaries else changes

    def key(self, written: bytes) -> Datum:
        return _unwrapped(written) if self._wrapped else lazily(self._key_schema, written)

    def value(self, written: bytes) -> Datum:
        if self._wrapped:
            return _unwrapped(written)
        if self._writes_defaults:
            return Datum.of_json(self._value_schema, written, _envelope)
        return Datum(self._value_schema, _envelope(self._value_schema, written))


def _context_headers(server_name: str) -> tuple[tuple[str, Datum], ...]:
    """Debezium's fourth, `runId`, names one run of a task. A record that is sent again must not differ by that."""
    context = {"connectorLogicalName": server_name, "taskId": "0", "connectorName": "mongodb"}
    return tuple((f"__debezium.context.{name}", Datum(STRING, text)) for name, text in context.items())


def _envelope(_: Schema | None, payload: bytes) -> Any:
    envelope = json.loads(payload)
    # Debezium leaves this null, and what JsonConverter writes is the schema's default.
    if envelope["source"]["snapshot"] == "false":
        envelope["source"]["snapshot"] = None
    return envelope


def _unwrapped(written: bytes) -> Datum:
    # A schema has no member of that name, and inside a string the quotes would be escaped.
    schema, _, payload = written.removeprefix(b'{"schema":').partition(b',"payload":')
    return lazily(_schema(schema), payload[:-1])


@lru_cache(maxsize=256)
def _schema(text: bytes) -> Schema:
    return schema_of(json.loads(text))
