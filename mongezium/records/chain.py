"""The way of a record with transforms or converters: source, each transform in turn, then the converters."""

import json
from contextlib import suppress
from functools import cached_property

from mongezium.errors import Fault
from mongezium.records.base import Binding, Change, Encoded, Format, Written
from mongezium.records.data import DataError, Datum, Record
from mongezium.records.keys import key_text
from mongezium.records.serialisers import converter_for
from mongezium.records.serialisers.headers import header_writer
from mongezium.records.sources import Source, source_for
from mongezium.records.transforms import transform_for
from mongezium.registry.transforms.base import TransformSettings
from mongezium.registry.transforms.predicates import HasHeaderKey, RecordIsTombstone


class _Unfit(Exception):
    """A step could not take a record. The text names the step."""


class Chain(Format):
    def __init__(self, binding: Binding) -> None:
        mapping = binding.mapping
        self._binding = binding
        self._source = source_for(binding)
        self._transforms = [transform_for(each, binding) for each in mapping.chain]
        self._keys = converter_for(mapping.converter("key"), "key", binding)
        self._values = converter_for(mapping.converter("value"), "value", binding)
        self._header = header_writer(mapping.converters.header if mapping.converters else None, binding)
        self._own_values = "value" not in mapping.effects and not mapping.change_stream.converted
        self.blind_spot = self._source.format.blind_spot
        if mapping.effects - {"topic"}:
            self.blind_spot = "transforms change or leave out its records"
        elif not self._own_values or self._values.settings.type != "json" or self._keys.settings.type == "avro":
            self.blind_spot = "its converters write records that cannot be read back as changes"

    def prepare_to_compare(self) -> None:
        self._keys.comparing = self._values.comparing = True

    def encode(self, events: list[bytes]) -> Encoded:
        encoded = self._source.format.encode(events)
        if self._binding.mapping.is_outbox:
            # Only updates and deletes can lack an image, and they are no messages.
            encoded.incomplete = 0
        written = []
        for index, record in self._source.records(events, encoded):
            try:
                if index not in encoded.refused and (result := self._transformed(record)):
                    written.append(self._converted(index, result))
            except _Unfit as reason:
                encoded.refuse(index, self._fault(encoded.keys[index], reason))
        # An event's records are sent together or not at all.
        encoded.written = [each for each in written if each.origin not in encoded.refused]
        return encoded

    def document_key(self, key: bytes) -> bytes:
        """A dead letter has the key from before the transforms, so that spelling is always taken."""
        with suppress(ValueError):
            return self._source.format.document_key(key)
        return self._bare.document_key(self._bare_key(key))

    def document_keys(self, key: bytes) -> list[bytes]:
        with suppress(ValueError):
            return self._source.format.document_keys(key) or self._bare.document_keys(self._bare_key(key))
        return []

    def read(self, value: bytes) -> Change:
        datum = self._values.read(value)
        if self._own_values:
            with suppress(ValueError):
                return self._bare.read(_as_json(datum))
        return Change(None, None, datum.value)

    @cached_property
    def _bare(self) -> Format:
        """The mapping's format with no converter's wrapping, which reads what the converters have read."""
        mapping = self._binding.mapping
        if mapping.format != "debezium":
            return self._source.format
        options = {"key_string": self._keys.settings.type == "string", "key_schema": False, "value_schema": False}
        return Source(self._binding, debezium=mapping.debezium.model_copy(update=options)).format

    def _bare_key(self, key: bytes) -> bytes:
        if "key" in self._binding.mapping.effects:
            raise ValueError(f"{key[:200]!r} comes from a transform. Give the key as it was before the transforms")
        datum = self._keys.read(key)
        if datum.schema and isinstance(datum.value, dict):
            # A struct has every field of its schema, and the format's key leaves out an absent `documentKey`.
            datum = Datum(None, {name: each for name, each in datum.value.items() if each is not None or name == "id"})
        return _as_json(datum)

    def _transformed(self, record: Record) -> Record | None:
        for transform in self._transforms:
            if _applies(transform.settings, record):
                try:
                    result = transform.apply(record)
                except DataError as error:
                    raise _Unfit(f"the transform {transform.settings.type}: {error}") from None
                if result is None:
                    return None
                record = result
        return record

    def _converted(self, origin: int, record: Record) -> Written:
        topic = record.topic
        try:
            key, value = self._keys.write(topic, record.key), self._values.write(topic, record.value)
            headers = tuple((name, self._header(topic, datum)) for name, datum in record.headers)
        except DataError as error:
            raise _Unfit(f"its converter: {error}") from None
        return Written(origin, topic, key, value, headers, record.timestamp, record.partition)

    def _fault(self, key: bytes, reason: _Unfit) -> Fault:
        return Fault(
            "transform_failed",
            f"{self._binding.namespace}: the record for key {key_text(key)[:200]} does not fit {reason}.",
            "Correct that step, or give it a predicate; the mapping then goes on from this record. "
            "Or set `onError: dead_letter` to go on without it.",
        )


def _applies(settings: TransformSettings, record: Record) -> bool:
    match settings.predicate:
        case RecordIsTombstone():
            return record.value.is_null != settings.negate
        case HasHeaderKey(name=name):
            return (name in dict(record.headers)) != settings.negate
    return bool(settings.applies_to(record.topic))


def _as_json(datum: Datum) -> bytes:
    """As the source's format wrote it. A source that gives text gives JSON in that text."""
    if isinstance(datum.value, str):
        return datum.value.encode()
    return json.dumps(datum.value, separators=(",", ":"), ensure_ascii=False, default=str).encode()
