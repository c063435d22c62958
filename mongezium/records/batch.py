"""Many records of Kafka Connect's data model as columns, so that a step can take them without an object for each."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self, TypeVar

from mongezium.records.data import Datum, Record, Schema

_Item = TypeVar("_Item")


class Column(ABC):
    """The keys or the values of a batch. It is never changed."""

    schemas: list[Schema | None]
    # Each datum's `json`.
    jsons: list[bytes | None]
    # The values of those that have no `json`, and None for the others.
    given: list[Any]

    @abstractmethod
    def datum(self, row: int) -> Datum: ...

    @abstractmethod
    def only(self, rows: Sequence[int]) -> "Column": ...

    def datums(self) -> list[Datum]:
        return list(map(self.datum, range(len(self.schemas))))

    def values(self) -> list[Any]:
        return [each.value for each in self.datums()]

    def jsons_with_nulls(self) -> list[bytes | None]:
        """Each datum's `json_with_nulls`."""
        return [each.json_with_nulls for each in self.datums()]

    def distinct_schemas(self) -> dict[int, Schema | None]:
        """By `id`, which is far quicker to hash."""
        return dict(zip(map(id, self.schemas), self.schemas, strict=True))


class Datums(Column):
    def __init__(self, datums: Sequence[Datum]) -> None:
        self._datums = list(datums)
        self.schemas = [each.schema for each in datums]
        self.jsons = [each.json for each in datums]
        self.given = [None if each.json else each.value for each in datums]

    def datum(self, row: int) -> Datum:
        return self._datums[row]

    def only(self, rows: Sequence[int]) -> Column:
        return Datums(picked(self._datums, rows))

    def datums(self) -> list[Datum]:
        return self._datums


@dataclass(frozen=True)
class Batch:
    """A column for each field of `Record`. A step returns a changed copy."""

    # Each record's place among those that the source gave.
    places: Sequence[int]
    topics: Sequence[str]
    keys: Column
    values: Column
    headers: Sequence[tuple[tuple[str, Datum], ...]]
    timestamps: Sequence[int | None]
    events: Sequence[bytes]
    partitions: Sequence[int | None]

    @classmethod
    def of(cls, placed: Iterable[tuple[int, Record]]) -> Self:
        rows: list[Any] = [(place, *record) for place, record in placed]
        places, topics, keys, values, *rest = zip(*rows, strict=True) if rows else [()] * (1 + len(Record._fields))
        return cls(places, topics, Datums(keys), Datums(values), *rest)

    def __len__(self) -> int:
        return len(self.places)

    def record(self, row: int) -> Record:
        rest = self.headers[row], self.timestamps[row], self.events[row], self.partitions[row]
        return Record(self.topics[row], self.keys.datum(row), self.values.datum(row), *rest)

    def records(self) -> Iterator[tuple[int, Record]]:
        """Each with its place."""
        rest = self.headers, self.timestamps, self.events, self.partitions
        records = map(Record, self.topics, self.keys.datums(), self.values.datums(), *rest)
        return zip(self.places, records, strict=True)

    def only(self, rows: Sequence[int]) -> "Batch":
        """`rows` are in order."""
        if len(rows) == len(self):
            return self
        columns = (getattr(self, name) for name in self.__dataclass_fields__)
        kept: list[Any] = [each.only(rows) if isinstance(each, Column) else picked(each, rows) for each in columns]
        return Batch(*kept)

    def merged(self, other: "Batch") -> "Batch":
        """The records of both, by their places."""
        if not (self and other):
            return self or other
        return Batch.of(sorted((*self.records(), *other.records()), key=itemgetter(0)))


def picked(column: Sequence[_Item], rows: Sequence[int]) -> list[_Item]:
    return [column[row] for row in rows]
