"""The way of a record with transforms or converters: source, each transform in turn, then the converters."""

from mongezium.errors import Fault
from mongezium.records.base import Binding, Change, Encoded, Format, Written
from mongezium.records.data import DataError, Record
from mongezium.records.serialisers import converter_for
from mongezium.records.serialisers.headers import simple_header
from mongezium.records.sources import source_for
from mongezium.records.transforms import transform_for
from mongezium.registry.transforms.base import TransformSettings
from mongezium.registry.transforms.predicates import HasHeaderKey, RecordIsTombstone


class Chain(Format):
    def __init__(self, binding: Binding) -> None:
        mapping = binding.mapping
        self._source = source_for(binding)
        self._transforms = [transform_for(each, binding) for each in mapping.chain]
        self._keys = converter_for(mapping.converter("key"), "key", binding)
        self._values = converter_for(mapping.converter("value"), "value", binding)

    def encode(self, events: list[bytes]) -> Encoded:
        encoded = self._source.format.encode(events)
        encoded.written = []
        for index, record in self._source.records(events, encoded):
            try:
                if result := self._transformed(record):
                    key, value = (
                        self._keys.write(result.topic, result.key),
                        self._values.write(result.topic, result.value),
                    )
                    headers = tuple((name, simple_header(datum)) for name, datum in result.headers)
                    encoded.written.append(Written(index, result.topic, key, value, headers, result.timestamp))
            except DataError as error:
                encoded.refused[index] = Fault("transform_failed", str(error), "")
        return encoded

    def document_key(self, key: bytes) -> bytes:
        raise ValueError("this key names no document")

    def read(self, value: bytes) -> Change:
        return Change(None, None, self._values.read(value).value)

    def _transformed(self, record: Record) -> Record | None:
        for transform in self._transforms:
            if _applies(transform.settings, record):
                if (result := transform.apply(record)) is None:
                    return None
                record = result
        return record


def _applies(settings: TransformSettings, record: Record) -> bool:
    match settings.predicate:
        case RecordIsTombstone():
            return record.value.is_null != settings.negate
        case HasHeaderKey(name=name):
            return (name in dict(record.headers)) != settings.negate
    return bool(settings.applies_to(record.topic))
