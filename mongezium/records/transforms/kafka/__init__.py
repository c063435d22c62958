"""Apache Kafka's own transforms."""

from mongezium.records.transforms.kafka.cast import Cast
from mongezium.records.transforms.kafka.fields import InsertField, MaskField, ReplaceField, SetSchemaMetadata
from mongezium.records.transforms.kafka.headers import DropHeaders, HeaderFrom, InsertHeader
from mongezium.records.transforms.kafka.nesting import ExtractField, Flatten, HoistField, ValueToKey
from mongezium.records.transforms.kafka.routing import Filter, RegexRouter, TimestampRouter
from mongezium.records.transforms.kafka.timestamps import TimestampConverter

__all__ = [
    "Cast", "DropHeaders", "ExtractField", "Filter", "Flatten", "HeaderFrom", "HoistField", "InsertField",
    "InsertHeader", "MaskField", "RegexRouter", "ReplaceField", "SetSchemaMetadata", "TimestampConverter",
    "TimestampRouter", "ValueToKey",
]  # fmt: skip
