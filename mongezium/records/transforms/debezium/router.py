"""Debezium's `ByLogicalTableRouter`."""

from dataclasses import replace
from functools import lru_cache

from mongezium.records.base import Binding
from mongezium.records.data import NULL, STRING, DataError, Datum, Record, Schema
from mongezium.records.formats.debezium.adjustment import adjusted_schema_name
from mongezium.records.serialisers.json_converter import lazily
from mongezium.records.transforms import Transform
from mongezium.records.transforms.debezium.envelope import ENVELOPE, KEY, is_named
from mongezium.registry.transforms import debezium
from mongezium.registry.transforms.debezium import replaced


class ByLogicalTableRouter(Transform[debezium.ByLogicalTableRouter]):
    def __init__(self, settings: debezium.ByLogicalTableRouter, binding: Binding) -> None:
        super().__init__(settings, binding)
        self._writes_defaults = binding.mapping.converter("value").replace_null_with_default
        self._replaced = lru_cache(maxsize=1024)(replaced)

    def apply(self, record: Record) -> Record:
        if not (topic := self._replaced(self.settings.topic_regex, self.settings.topic_replacement, record.topic)):
            return record
        value = record.value
        if value.schema and is_named(value, ENVELOPE):
            schema = _renamed(value.schema, self._name(topic + ENVELOPE))
            value = lazily(schema, value.json) if value.json and self._writes_defaults else Datum(schema, value.value)
        return Record(topic, self._key(record, topic), value, *record[3:])

    def _key(self, record: Record, topic: str) -> Datum:
        key, settings = record.key, self.settings
        if key.is_null:
            return NULL
        if not key.schema or key.schema.type != "struct":
            raise DataError("its key is not a struct")
        if not settings.key_enforce_uniqueness:
            return Datum(_renamed(key.schema, self._name(topic + KEY)), key.value)
        if (field := settings.key_field_name) in key.schema.by_name:
            raise DataError(f'its key already has a field "{field}"')
        origin = self._replaced(settings.key_field_regex, settings.key_field_replacement, record.topic)
        schema = _renamed(key.schema, self._name(topic + KEY), (field, STRING))
        return Datum(schema, key.value | {field: record.topic if origin is None else origin})

    def _name(self, name: str) -> str:
        return adjusted_schema_name(
            name, self.settings.schema_name_adjustment_mode, self.binding.mapping.debezium.version
        )


@lru_cache(maxsize=256)
def _renamed(schema: Schema, name: str, *more: tuple[str, Schema]) -> Schema:
    return replace(schema, name=name, fields=(*schema.fields, *more))
