"""Kafka Connect's data model, on which transforms and converters work."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

Type = Literal[
    "int8", "int16", "int32", "int64", "float32", "float64", "boolean", "string", "bytes", "array", "map", "struct"
]  # fmt: skip

# The logical types. A value of the first is a `decimal.Decimal`; the others stay the integers that they are written as.
DECIMAL, DATE, TIME, TIMESTAMP = (
    f"org.apache.kafka.connect.data.{name}" for name in ("Decimal", "Date", "Time", "Timestamp")
)


class DataError(Exception):
    """A record does not fit a transform or a converter. The text is a clause, such as `it has no field "id"`."""


@dataclass(frozen=True)
class Schema:
    type: Type
    optional: bool = False
    name: str | None = None
    version: int | None = None
    doc: str | None = None
    parameters: tuple[tuple[str, str], ...] = ()
    default: Any = None
    # Of a struct, in order.
    fields: tuple[tuple[str, "Schema"], ...] = ()
    # Of an array's elements, or of a map's values.
    items: "Schema | None" = None
    # Of a map.
    keys: "Schema | None" = None

    @cached_property
    def by_name(self) -> dict[str, "Schema"]:
        return dict(self.fields)

    @cached_property
    def types(self) -> frozenset[Type]:
        """Its own type, and those within it at any depth."""
        within = (*self.by_name.values(), self.items, self.keys)
        return frozenset({self.type}).union(*(each.types for each in within if each))

    def __hash__(self) -> int:
        return self._hash

    # Each record looks its schema up in several caches.
    @cached_property
    def _hash(self) -> int:
        return hash((self.type, self.optional, self.name, self.version, self.fields, self.items, self.keys))


STRING, OPTIONAL_STRING = Schema("string"), Schema("string", optional=True)


class Datum:
    """A key, a value or a header's value, with its schema if it has one. It is never changed.

    A struct or a map is a dict, an array a list, and bytes are bytes. A struct may lack its null fields.
    """

    __slots__ = ("_parse", "_value", "json", "schema")

    def __init__(
        self,
        schema: Schema | None,
        value: Any,
        json: bytes | None = None,
        parse: Callable[[Schema | None, bytes], Any] | None = None,
    ) -> None:
        """With `parse`, it is not null, and its value is made of `json` only if something asks for it."""
        self.schema = schema
        self._value = value
        # What JsonConverter would write as the payload, where that is known without working it out.
        self.json = json
        self._parse = parse

    @classmethod
    def of_json(cls, schema: Schema | None, json: bytes, parse: Callable[[Schema | None, bytes], Any]) -> "Datum":
        return cls(schema, None, json, parse)

    @property
    def json_with_nulls(self) -> bytes | None:
        """As `json`, for a converter that does not replace a null with its schema's default."""
        return None

    @property
    def value(self) -> Any:
        if self._parse and self.json is not None:
            self._value, self._parse = self._parse(self.schema, self.json), None
        return self._value

    @property
    def is_null(self) -> bool:
        return self.json is None and self._value is None


NULL = Datum(None, None)


class Record(NamedTuple):
    """Kafka Connect's SourceRecord. A transform returns a changed copy."""

    topic: str
    key: Datum
    value: Datum
    headers: tuple[tuple[str, Datum], ...] = ()
    # In milliseconds. None, as from the real connectors, leaves it to the producer.
    timestamp: int | None = None
    # The raw BSON change event that it comes from.
    event: bytes = b""
    # None leaves it to the key.
    partition: int | None = None

    # These take a third of the time of `_replace`.
    def with_topic(self, topic: str) -> "Record":
        return Record(topic, self.key, self.value, self.headers, self.timestamp, self.event, self.partition)

    def with_key(self, key: Datum) -> "Record":
        return Record(self.topic, key, self.value, self.headers, self.timestamp, self.event, self.partition)

    def with_value(self, value: Datum) -> "Record":
        return Record(self.topic, self.key, value, self.headers, self.timestamp, self.event, self.partition)
