"""A chain that starts with the unwrapping."""

from contextlib import suppress

from mongezium.records.base import Binding, Encoded
from mongezium.records.chain import Chain
from mongezium.records.data import DataError
from mongezium.records.formats.debezium.unwrap.batch import converted
from mongezium.records.formats.debezium.unwrap.source import AfterTransform, AfterUnwrap


class UnwrappingChain(Chain):
    """If no transform follows, it makes no objects of the records.

    A batch in which anything is declined or fails goes the general way, which tells why.
    """

    def __init__(self, binding: Binding) -> None:
        super().__init__(binding)
        mapping = binding.mapping
        self._source = self._unwrapped = (AfterUnwrap if mapping.debezium.unwrap else AfterTransform)(binding)
        later = mapping.chain if mapping.debezium.unwrap else mapping.chain[1:]
        self._needs_objects = bool(later or mapping.debezium.transaction_topic)

    def encode(self, events: list[bytes]) -> Encoded:
        if not self._needs_objects:
            source, topic = self._unwrapped, self._unwrapped.topic
            encoded = source.format.encode(events)
            if (parts := source.parts(events, encoded)) and None not in parts.keys:
                with suppress(DataError):
                    records = list(source.outlines(events, encoded, parts, lambda datum: self._header(topic, datum)))
                    encoded.written = converted(parts, records, topic, self._keys, self._values)
                    return encoded
        return super().encode(events)
