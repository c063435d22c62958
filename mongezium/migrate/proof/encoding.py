"""The records that a feed would write, made only to be compared."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from confluent_kafka import murmur2

from mongezium.capture.spec import FeedSpec
from mongezium.migrate.proof.contents import Content, ReadOnlySchemas, content_of
from mongezium.records import Binding, format_for
from mongezium.records.base import Written


@dataclass(frozen=True)
class NewRecord:
    spec: FeedSpec
    written: Written
    schemas: ReadOnlySchemas | None

    @cached_property
    def key(self) -> Content:
        return content_of(self.written.key, self.schemas)

    @cached_property
    def value(self) -> Content:
        return content_of(self.written.value, self.schemas)

    @property
    def place(self) -> tuple[str, bytes | None]:
        return self.written.topic, self.written.key

    def partition(self, count: int) -> int | None:
        """None for a record without a key, which any producer may put anywhere."""
        if self.spec.partition:
            return self.spec.partition.partition_id
        if self.written.partition is not None:
            return self.written.partition
        return None if self.written.key is None else int(murmur2(self.written.key, count))


class Encoder:
    def __init__(self, spec: FeedSpec, schemas: ReadOnlySchemas | None) -> None:
        self._spec = spec
        self._schemas = schemas
        self._format = format_for(Binding(spec.mapping, spec.db, spec.collection, spec.topic, schemas=schemas))
        # Unlike `prepare_to_compare`, this gives values their schemas' ids too. These schemas store nothing.
        self._format.prepare()

    def records(self, events: list[bytes]) -> list[NewRecord]:
        return [NewRecord(self._spec, each, self._schemas) for each in self._written(events)] if events else []

    def _written(self, events: list[bytes]) -> Iterator[Written]:
        encoded = self._format.encode(events)
        if encoded.written is not None:
            yield from encoded.written
        else:
            yield from (
                Written(index, self._spec.topic, encoded.keys[index], each) for index, each in encoded.records()
            )
