"""The way of a record with transforms or converters: source, each transform in turn, then the converters.

Each step takes a whole batch.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from mongezium.errors import Fault
from mongezium.records.base import Binding, Change, Encoded, Format, Written
from mongezium.records.batch import Batch
from mongezium.records.data import DataError, Datum
from mongezium.records.keys import key_text
from mongezium.records.serialisers import converter_for
from mongezium.records.serialisers.headers import header_writer
from mongezium.records.sources import Source, source_for
from mongezium.records.transforms import Failures, Transform, transform_for
from mongezium.registry.transforms.base import TransformSettings
from mongezium.registry.transforms.predicates import HasHeaderKey, RecordIsTombstone

# By a record's place: the step that could not take it, and why.
_Unfit = dict[int, str]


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
        unfit: _Unfit = {}
        origins, batch = self._source.batch(events, encoded)
        for transform in self._transforms:
            batch = _transformed(batch, transform, unfit)
        written = self._converted(batch, origins, unfit)
        for place in sorted(unfit):
            encoded.refuse(origins[place], self._fault(encoded.keys[origins[place]], unfit[place]))
        # An event's records are sent together or not at all.
        encoded.written = [each for each in written if each.origin not in encoded.refused] if unfit else written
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

    def _converted(self, batch: Batch, origins: Sequence[int], unfit: _Unfit) -> list[Written]:
        keys, values = self._keys.write_column(batch.keys), self._values.write_column(batch.values)
        rows = zip(
            batch.places, batch.topics, keys, values, batch.headers, batch.timestamps, batch.partitions, strict=True
        )
        # Nothing is written, and so no schema registered, for what follows a failed record of its event.
        failed = {origins[place]: place for place in sorted(unfit, reverse=True)}
        written, last_topic, last_headers = [], "", None
        headers: tuple[tuple[str, bytes | None], ...] = ()
        for row, (place, topic, key, value, given, timestamp, partition) in enumerate(rows):
            origin = origins[place]
            if origin in failed and failed[origin] < place:
                continue
            try:
                key = key or self._keys.write(topic, batch.keys.datum(row))
                value = value or self._values.write(topic, batch.values.datum(row))
                # Most records have the very headers of the one before.
                if given is not last_headers or topic != last_topic:
                    headers = tuple([(name, self._header(topic, datum)) for name, datum in given])
                    last_topic, last_headers = topic, given
            except DataError as error:
                failed[origin], unfit[place] = place, f"its converter: {error}"
            else:
                written.append(Written(origin, topic, key, value, headers, timestamp, partition))
        return written

    def _fault(self, key: bytes, reason: str) -> Fault:
        return Fault(
            "transform_failed",
            f"{self._binding.namespace}: the record for key {key_text(key)[:200]} does not fit {reason}.",
            "Correct that step, or give it a predicate; the mapping then goes on from this record. "
            "Or set `onError: dead_letter` to go on without it.",
        )


def _transformed(batch: Batch, transform: Transform[TransformSettings], unfit: _Unfit) -> Batch:
    failures: Failures = {}
    if transform.settings.predicate is None:
        result = transform.apply_all(batch, failures)
    else:
        applies = _applies(transform.settings, batch)
        chosen, others = ([row for row, each in enumerate(applies) if each == wanted] for wanted in (True, False))
        result = transform.apply_all(batch.only(chosen), failures).merged(batch.only(others))
    unfit |= {place: f"the transform {transform.settings.type}: {error}" for place, error in failures.items()}
    return result


def _applies(settings: TransformSettings, batch: Batch) -> list[bool]:
    match settings.predicate:
        case RecordIsTombstone():
            values = zip(batch.values.jsons, batch.values.given, strict=True)
            return [(payload is None and value is None) != settings.negate for payload, value in values]
        case HasHeaderKey(name=name):
            return [(name in dict(each)) != settings.negate for each in batch.headers]
    by_topic = {topic: bool(settings.applies_to(topic)) for topic in set(batch.topics)}
    return [by_topic[topic] for topic in batch.topics]


def _as_json(datum: Datum) -> bytes:
    """As the source's format wrote it. A source that gives text gives JSON in that text."""
    if isinstance(datum.value, str):
        return datum.value.encode()
    return json.dumps(datum.value, separators=(",", ":"), ensure_ascii=False, default=str).encode()
