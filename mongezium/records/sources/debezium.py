"""What Debezium's connector hands to the first transform."""

import json
from functools import lru_cache

from mongezium.records.base import Binding
from mongezium.records.data import Datum, Schema
from mongezium.records.formats.debezium.format import Debezium
from mongezium.records.serialisers.json_converter import lazily, schema_of
from mongezium.records.sources import Source


class DebeziumSource(Source):
    def __init__(self, binding: Binding) -> None:
        # An unwrapped document has a schema of its own, which only its wrapper tells.
        self._wrapped = wrapped = binding.mapping.debezium.unwrap is not None
        bare = {"key_string": False, "key_schema": wrapped, "value_schema": wrapped}
        super().__init__(binding, debezium=binding.mapping.debezium.model_copy(update=bare))
        envelope = Debezium(self.binding)
        self._key_schema, self._value_schema = schema_of(envelope.key_schema()), schema_of(envelope.value_schema())

    def key(self, written: bytes) -> Datum:
        return _unwrapped(written) if self._wrapped else lazily(self._key_schema, written)

    def value(self, written: bytes) -> Datum:
        return _unwrapped(written) if self._wrapped else lazily(self._value_schema, written)


def _unwrapped(written: bytes) -> Datum:
    # A schema has no member of that name, and inside a string the quotes would be escaped.
    schema, _, payload = written.removeprefix(b'{"schema":').partition(b',"payload":')
    return lazily(_schema(schema), payload[:-1])


@lru_cache(maxsize=256)
def _schema(text: bytes) -> Schema:
    return schema_of(json.loads(text))
