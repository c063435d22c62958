"""A batch of unwrapped records, with payloads and schemas apart, and how converters write it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from mongezium.codec.unwrap import Unwrapped
from mongezium.records.base import Encoded, Written
from mongezium.records.data import NULL, Schema
from mongezium.records.serialisers import Converter
from mongezium.records.serialisers.json_converter import lazily, schema_of
from mongezium.registry.formats.converters import ConverterSettings

# A record: the index of its event, its value's payload unless it is a tombstone, and its headers.
Outline = tuple[int, bytes | None, Any]

_BARE, _WRAPPED, _TEXT = ConverterSettings(), ConverterSettings(schemas=True), ConverterSettings(type="string")


@dataclass(slots=True)
class WithParts(Encoded):
    parts: Unwrapped | None = None
    """What its keys and values were put together from, unless an event was declined."""


def converted(
    parts: Unwrapped, records: Sequence[Outline], topic: str, keys: Converter, values: Converter
) -> list[Written]:
    """Records of one shape are written together. Shapes take their turns in order, as a Schema Registry sees them."""
    shapes = defaultdict(list)
    for place, (index, payload, _) in enumerate(records):
        shapes[parts.key_schemas[index], payload and parts.value_schemas[index]].append(place)
    written: list[Any] = [None] * len(records)
    for (key_schema, value_schema), places in shapes.items():
        origins, payloads, headers = zip(*[records[place] for place in places], strict=True)
        key_column = _written(keys, topic, key_schema, [parts.keys[index] for index in origins])
        value_column = _written(values, topic, value_schema, list(payloads))
        for place, origin, key, value, more in zip(places, origins, key_column, value_column, headers, strict=True):
            written[place] = Written(origin, topic, key, value, more)
    return written


def with_schemas(schemas: Sequence[bytes | None], payloads: Sequence[bytes | None]) -> list[bytes | None]:
    """In JsonConverter's wrapper."""
    return [
        b"".join((b'{"schema":', schema, b',"payload":', payload, b"}")) if schema and payload else None
        for schema, payload in zip(schemas, payloads, strict=True)
    ]


@lru_cache(maxsize=256)
def described(text: bytes) -> Schema:
    return schema_of(json.loads(text))


def _written(converter: Converter, topic: str, text: bytes | None, payloads: list[Any]) -> Sequence[bytes | None]:
    if text is None:
        return [converter.write(topic, NULL)] * len(payloads)
    settings = converter.settings
    if settings in (_BARE, _WRAPPED):
        return with_schemas([text] * len(payloads), payloads) if settings.schemas else payloads
    schema = described(text)
    if settings.type == "avro":
        from mongezium.records.serialisers.avro.converter import AvroConverter

        assert isinstance(converter, AvroConverter)
        return converter.write_all(topic, schema, payloads)
    if settings == _TEXT and converter.role == "key" and _are_plain_ids(schema, payloads):
        return [b"Struct{id=%b}" % each[len(b'{"id":') : -1].strip(b'"') for each in payloads]
    return [converter.write(topic, lazily(schema, each)) for each in payloads]


def _are_plain_ids(key: Schema, payloads: list[bytes]) -> bool:
    """Whether Java prints each id as JSON does, but for the quotes."""
    [(_, field)] = key.fields
    plain = field.type in ("string", "int32", "int64") and field.name is None
    return plain and b'{"id":null}' not in payloads and b"\\" not in b"".join(payloads)
