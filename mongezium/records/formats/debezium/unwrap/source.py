"""`ExtractNewDocumentState` as a mapping's first transform, done natively for a whole batch."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from json import loads

from mongezium.codec.unwrap import unwrapper
from mongezium.records.base import Binding, Encoded
from mongezium.records.data import NULL, STRING, Datum, Record, Schema
from mongezium.records.formats.debezium.adjustment import adjusted_schema_name
from mongezium.records.formats.debezium.naming import schema_name
from mongezium.records.formats.debezium.release import Release
from mongezium.records.formats.debezium.unwrap.columns import EnvelopeFields, Field
from mongezium.records.formats.debezium.unwrap.documents import Unwrapper, options_of
from mongezium.records.serialisers.json_converter import lazily, schema_of
from mongezium.records.sources.debezium import DebeziumSource
from mongezium.registry.formats.versions import is_before
from mongezium.registry.transforms.debezium import ExtractNewDocumentState

_EXPONENT = re.compile(rb"\.\d+E\d")


class UnwrappingSource(DebeziumSource):
    """Its records are unwrapped already, so the transform passes them on. Their values are parsed only on demand.

    An event that the native encoder declines keeps its envelope, and the transform takes it out or says why it cannot.
    """

    def __init__(self, binding: Binding) -> None:
        super().__init__(binding)
        options, first = binding.mapping.debezium, binding.mapping.chain[0]
        assert isinstance(first, ExtractNewDocumentState)
        version, settings = options.version, first.as_read_by(options.version)
        self._deletes = first.deletes(version)
        self._bare_exponents = Release.of(version).bare_exponents
        bare = options.model_copy(update={"key_string": False, "key_schema": False, "value_schema": False})
        envelopes = replace(self.binding, mapping=binding.mapping.model_copy(update={"debezium": bare}))
        self._added_fields = added = EnvelopeFields(envelopes, settings.fields)
        self._added_headers = EnvelopeFields(envelopes, settings.headers)
        of_tombstone = ((name, Datum(STRING, "d")) for name, each in settings.headers if each.field == "op")
        self._tombstone_headers = (*self._headers, *of_tombstone)
        adjustment = "none" if is_before(version, 3, 6) else settings.adjustment
        plan = Unwrapper(options_of(settings, version), version, settings.adjustment).plan(options)
        plan = plan._replace(
            key_schemas=True,
            schema_name=".".join(adjusted_schema_name(each, adjustment) for each in schema_name(envelopes).split(".")),
            added_names=[each.name for each in added.fields],
            added_schemas=added.schemas,
        )
        usual = not (settings.route_by_field or options.transaction_topic) and len(added.fields) == len(settings.fields)
        self._unwrap = unwrapper(plan) if usual and first.applies_to(self.topic) else None

    def records(self, events: list[bytes], encoded: Encoded) -> Iterator[tuple[int, Record]]:
        return self._unwrapped(events, encoded) if self._unwrap else super().records(events, encoded)

    def _unwrapped(self, events: list[bytes], encoded: Encoded) -> Iterator[tuple[int, Record]]:
        assert self._unwrap
        keys, key_schemas, values, value_schemas, _ = self._unwrap(events, self._added_fields.members(events))
        added_headers = list(self._added_headers.rows(events, _header)) or [()] * len(events)
        topic, context, deletes = self.topic, self._headers, self._deletes
        for index, envelope in encoded.records():
            key, event = keys[index], events[index]
            if key is None or (self._bare_exponents and _is_respelled(encoded.keys[index], envelope)):
                value = NULL if envelope is None else self.value(envelope)
                yield index, Record(topic, self.key(encoded.keys[index]), value, context, event=event)
                continue
            if envelope is None:
                if not deletes.tombstone:
                    continue
                value, headers = NULL, self._tombstone_headers
            elif (payload := values[index]) is not None:
                value, headers = lazily(_described(value_schemas[index]), payload), context + added_headers[index]
            elif deletes.record == "drop":
                continue
            else:
                value, headers = NULL, context + added_headers[index]
            yield index, Record(topic, lazily(_described(key_schemas[index]), key), value, headers, None, event)


def _is_respelled(key: bytes, envelope: bytes | None) -> bool:
    """Where an older release spells a double otherwise, the transform reads the envelope's text and not the event."""
    return bool(_EXPONENT.search(key) or (envelope and _EXPONENT.search(envelope)))


def _header(field: Field, value: object) -> tuple[str, Datum]:
    return field.name, Datum(field.schema, value)


@lru_cache(maxsize=256)
def _described(text: bytes) -> Schema:
    return schema_of(loads(text))
