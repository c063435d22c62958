"""A chain in which nothing but the converters follows the unwrapping."""

from contextlib import suppress
from itertools import islice

from mongezium.records.base import Encoded, Written
from mongezium.records.chain import Chain
from mongezium.records.data import DataError, Datum
from mongezium.records.formats.debezium.unwrap.batch import WithParts, converted
from mongezium.records.formats.debezium.unwrap.source import UnwrappingSource


class UnwrappingChain(Chain):
    """No transform looks at its records, so it makes no objects of them.

    A batch in which anything is declined or fails goes the general way, which tells why.
    """

    def encode(self, events: list[bytes]) -> Encoded:
        encoded = self._source.format.encode(events)
        with suppress(DataError):
            encoded.written = self._at_once(events, encoded)
        return super().encode(events) if encoded.written is None else encoded

    def _at_once(self, events: list[bytes], encoded: Encoded) -> list[Written] | None:
        source, topic = self._source, self._source.topic

        def header(name: str, datum: Datum) -> tuple[str, bytes | None]:
            return name, self._header(topic, datum)

        if isinstance(source, UnwrappingSource):
            if not (parts := source.parts(events, encoded)) or None in parts.keys:
                return None
            records = list(source.outlines(events, encoded, parts, header))
        elif isinstance(encoded, WithParts) and (parts := encoded.parts):
            # All have the connector's own headers, and no others.
            first = islice(source.records(events, encoded), 1)
            headers = tuple(header(*each) for _, record in first for each in record.headers)
            records = [(index, value and parts.values[index], headers) for index, value in encoded.records()]
        else:
            return None
        return converted(parts, records, topic, self._keys, self._values)
