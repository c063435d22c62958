"""A format's records in Kafka Connect's data model, as its connector would hand them to the first transform."""

from collections.abc import Iterator
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from mongezium.records import template_format
from mongezium.records.base import Binding, Encoded
from mongezium.records.data import NULL, Datum, Record
from mongezium.records.serialisers.json_converter import lazily

_SOURCES = {"debezium": ".debezium:DebeziumSource", "change_stream": ".change_stream:ChangeStreamSource"}


class Source:
    """This one gives JSON without a schema. A format that has schemas has a subclass."""

    def __init__(self, binding: Binding, **options: Any) -> None:
        """`options` replace those of the mapping, for the format that does the work."""
        mapping = binding.mapping
        self.topic = mapping.topic_before_transforms(binding.db, binding.collection)
        self.binding = replace(binding, topic=self.topic)
        self.format = template_format(
            replace(self.binding, mapping=mapping.model_copy(update={"encoding": "json", **options}))
        )

    def records(self, events: list[bytes], encoded: Encoded) -> Iterator[tuple[int, Record]]:
        """Each record with the index of its event, in order. `encoded` is what `format` made of the events.

        An event that cannot become a record goes into `encoded.refused`.
        """
        for index, value in encoded.records():
            key = self.key(encoded.keys[index])
            yield index, Record(self.topic, key, NULL if value is None else self.value(value), event=events[index])

    def key(self, written: bytes) -> Datum:
        return lazily(None, written)

    def value(self, written: bytes) -> Datum:
        return lazily(None, written)


def source_for(binding: Binding) -> Source:
    made: Source = resolve_name(__name__ + _SOURCES.get(binding.mapping.format, ":Source"))(binding)
    return made
