"""A format's records in Kafka Connect's data model, as its connector would hand them to the first transform."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from mongezium.records import template_format
from mongezium.records.base import Binding, Encoded
from mongezium.records.batch import Batch
from mongezium.records.data import NULL, Datum, Record
from mongezium.records.serialisers.json_converter import lazily

_SOURCES = {"debezium": ".debezium:ColumnSource", "change_stream": ".change_stream:ChangeStreamSource"}


class Source:
    """This one gives JSON without a schema. A format that has schemas has a subclass."""

    # Those of every record.
    _headers: tuple[tuple[str, Datum], ...] = ()

    def __init__(self, binding: Binding, **options: Any) -> None:
        """`options` replace those of the mapping, for the format that does the work."""
        mapping = binding.mapping
        self.topic = mapping.topic_before_transforms(binding.db, binding.collection)
        self.binding = replace(binding, topic=self.topic)
        self.format = template_format(
            replace(self.binding, mapping=mapping.model_copy(update={"encoding": "json", **options}))
        )

    def batch(self, events: list[bytes], encoded: Encoded) -> tuple[Sequence[int], Batch]:
        """What `records` gives, less what is refused: the index of each record's event, and the records."""
        found = list(self.records(events, encoded))
        kept = [each for each in found if each[0] not in encoded.refused] if encoded.refused else found
        return [index for index, _ in kept], Batch.of(enumerate(record for _, record in kept))

    def records(self, events: list[bytes], encoded: Encoded) -> Iterator[tuple[int, Record]]:
        """Each record with the index of its event, in order. `encoded` is what `format` made of the events.

        An event that cannot become a record goes into `encoded.refused`.
        """
        topic, headers = self.topic, self._headers
        for index, written in encoded.records():
            value = NULL if written is None else self.value(written)
            yield index, Record(topic, self.key(encoded.keys[index]), value, headers, None, events[index])

    def key(self, written: bytes) -> Datum:
        return lazily(None, written)

    def value(self, written: bytes) -> Datum:
        return lazily(None, written)


def source_for(binding: Binding) -> Source:
    made: Source = resolve_name(__name__ + _SOURCES.get(binding.mapping.format, ":Source"))(binding)
    return made
