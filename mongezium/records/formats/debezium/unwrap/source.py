"""What a chain starts from if its first step is the unwrapping, which is done natively for a whole batch."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import itemgetter

from mongezium.codec.unwrap import Unwrapped, unwrapper
from mongezium.records.base import Binding, Encoded
from mongezium.records.batch import Batch, picked
from mongezium.records.data import NULL, STRING, Datum, Record
from mongezium.records.formats.debezium.adjustment import adjusted_schema_name
from mongezium.records.formats.debezium.naming import schema_name
from mongezium.records.formats.debezium.release import Release
from mongezium.records.formats.debezium.unwrap.batch import Outline, WithParts, described
from mongezium.records.formats.debezium.unwrap.columns import EnvelopeFields
from mongezium.records.formats.debezium.unwrap.documents import Unwrapper, options_of
from mongezium.records.serialisers.json_converter import Lazy, lazily
from mongezium.records.sources.debezium import DebeziumSource
from mongezium.registry.formats.versions import is_before
from mongezium.registry.transforms.debezium import ExtractNewDocumentState

_Header = Callable[[Datum], object]
_EXPONENT = re.compile(rb"\.\d+E\d")


class UnwrappedSource(DebeziumSource, ABC):
    """Its keys and values are parsed only if a later transform looks into them."""

    def batch(self, events: list[bytes], encoded: Encoded) -> tuple[Sequence[int], Batch]:
        if self._boundaries or not (parts := self.parts(events, encoded)):
            return super().batch(events, encoded)
        if None in parts.keys:
            changes = list(self._changes(events, encoded, parts))
            return [index for index, _ in changes], Batch.of(enumerate(record for _, record in changes))
        outlines = list(self.outlines(events, encoded, parts, lambda datum: datum))
        origins, payloads, headers = (list(map(itemgetter(place), outlines)) for place in range(3))
        key_schemas = [described(parts.key_schemas[index]) for index in origins]
        value_schemas = [described(parts.value_schemas[index]) if each else None for index, each, _ in outlines]
        nothing, topics = [None] * len(origins), [self.topic] * len(origins)
        columns = Lazy([*key_schemas], picked(parts.keys, origins), nothing), Lazy(value_schemas, payloads, nothing)
        return origins, Batch(range(len(origins)), topics, *columns, headers, nothing, picked(events, origins), nothing)

    def records(self, events: list[bytes], encoded: Encoded) -> Iterator[tuple[int, Record]]:
        if not (parts := self.parts(events, encoded)):
            return super().records(events, encoded)
        changes = self._changes(events, encoded, parts)
        return self._boundaries.around(changes, events) if self._boundaries else changes

    def _changes(self, events: list[bytes], encoded: Encoded, parts: Unwrapped) -> Iterator[tuple[int, Record]]:
        for index, payload, headers in self.outlines(events, encoded, parts, lambda datum: datum):
            if (written := parts.keys[index]) is None:
                key, value = self.key(encoded.keys[index]), self.value(payload) if payload else NULL
            else:
                key = lazily(described(parts.key_schemas[index]), written)
                value = lazily(described(parts.value_schemas[index]), payload) if payload else NULL
            yield index, Record(self.topic, key, value, headers, None, events[index])

    @abstractmethod
    def parts(self, events: list[bytes], encoded: Encoded) -> Unwrapped | None:
        """None if the native encoder has not done this batch."""

    @abstractmethod
    def outlines(self, events: list[bytes], encoded: Encoded, parts: Unwrapped, header: _Header) -> Iterator[Outline]:
        """The records, whose headers have the values that `header` gives."""


class AfterUnwrap(UnwrappedSource):
    """For `debezium.unwrap`, which the format has done."""

    def parts(self, events: list[bytes], encoded: Encoded) -> Unwrapped | None:
        return encoded.parts if isinstance(encoded, WithParts) else None

    def outlines(self, events: list[bytes], encoded: Encoded, parts: Unwrapped, header: _Header) -> Iterator[Outline]:
        headers = tuple((name, header(datum)) for name, datum in self._headers)
        return ((index, value and parts.values[index], headers) for index, value in encoded.records())


class AfterTransform(UnwrappedSource):
    """For `ExtractNewDocumentState`, which passes on a record that is unwrapped already.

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
        self._of_tombstones = [name for name, each in settings.headers if each.field == "op"]
        adjustment = "none" if is_before(version, 3, 6) else settings.adjustment
        plan = Unwrapper(options_of(settings, version), version, settings.adjustment).plan(options)
        plan = plan._replace(
            key_schemas=True,
            schema_name=".".join(adjusted_schema_name(each, adjustment) for each in schema_name(envelopes).split(".")),
            added_names=[each.name for each in added.fields],
            added_schemas=added.schemas,
        )
        usual = not settings.route_by_field and len(added.fields) == len(settings.fields)
        self._unwrap = unwrapper(plan) if usual and first.applies_to(self.topic) else None

    def parts(self, events: list[bytes], encoded: Encoded) -> Unwrapped | None:
        if not self._unwrap:
            return None
        parts = self._unwrap(events, self._added_fields.members(events))
        if self._bare_exponents:
            # Where an older release spells a double otherwise, the transform reads the envelope and not the event.
            for index, (key, envelope) in enumerate(zip(encoded.keys, encoded.values, strict=True)):
                if _EXPONENT.search(key) or _EXPONENT.search(envelope or b""):
                    parts.keys[index] = None
        return parts

    def outlines(self, events: list[bytes], encoded: Encoded, parts: Unwrapped, header: _Header) -> Iterator[Outline]:
        context = tuple((name, header(datum)) for name, datum in self._headers)
        of_tombstones = (*context, *((name, header(Datum(STRING, "d"))) for name in self._of_tombstones))
        rows = self._added_headers.rows(events, lambda field, value: (field.name, header(Datum(field.schema, value))))
        added = list(rows) or [()] * len(events)
        keys, values, deletes = parts.keys, parts.values, self._deletes
        for index, envelope in encoded.records():
            if keys[index] is None:
                yield index, envelope, context
            elif envelope is None:
                if deletes.tombstone:
                    yield index, None, of_tombstones
            elif values[index] or deletes.record != "drop":
                yield index, values[index], context + added[index]
