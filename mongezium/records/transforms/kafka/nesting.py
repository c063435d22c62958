"""The transforms that move fields between levels, and from the value to the key."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mongezium.records.data import NULL, DataError, Datum, Record, Schema
from mongezium.records.java.maps import hash_ordered
from mongezium.records.java.values import in_words, type_of
from mongezium.records.transforms.kafka.base import Fields, PartTransform, struct, struct_schema
from mongezium.registry.transforms import kafka


class ExtractField(PartTransform[kafka.ExtractField]):
    def change(self, datum: Datum, record: Record) -> Datum:
        schema, value, path = datum.schema, datum.value, self.settings.path
        for depth, name in enumerate(path):
            if schema.type != "struct" if schema else not isinstance(value, dict | None):
                place = self.place(".".join(path[:depth]) if depth else None)
                raise DataError(f"{place} is {in_words(schema, value)}, and so has no fields")
            schema = schema and self.field_schema(schema, name)
            if value is not None:
                value = value.get(name)
                if value is None and schema and (self.reads_defaults or depth + 1 < len(path)):
                    value = schema.default
        return NULL if schema is None and value is None else Datum(schema, value)


class HoistField(PartTransform[kafka.HoistField]):
    def change(self, datum: Datum, record: Record) -> Datum:
        fields = {self.settings.field: datum.value}
        if datum.schema and datum.schema.type == "struct" and not datum.is_null:
            # InsertField can leave a required field unset, and Java looks again here.
            struct(datum.schema, self.fields(datum))
        return struct(self.new_schema(datum.schema), fields) if datum.schema else Datum(None, fields)

    def change_schema(self, schema: Schema) -> Schema:
        return struct_schema(None, [(self.settings.field, schema)])


class Flatten(PartTransform[kafka.Flatten]):
    def change(self, datum: Datum, record: Record) -> Datum:
        if datum.is_null:
            return datum
        fields = self.fields(datum)
        if datum.schema is None:
            return Datum(None, dict(self._of_map("", fields)))
        return struct(self.new_schema(datum.schema), dict(self._of_struct("", datum.schema, datum.value)))

    def change_schema(self, schema: Schema) -> Schema:
        return struct_schema(schema, self._of_schema("", schema))

    def _of_map(self, prefix: str, fields: Fields) -> Iterator[tuple[str, Any]]:
        for name, value in fields.items():
            path = self._joined(prefix, name)
            if isinstance(value, dict):
                yield from self._of_map(path, value)
            elif value is None or type_of(None, value):
                yield path, value
            else:
                raise DataError(f"{self.place(path)} is {in_words(None, value)} without a schema")

    def _of_struct(self, prefix: str, schema: Schema, fields: Fields) -> Iterator[tuple[str, Any]]:
        for name, each in schema.fields:
            value = fields.get(name)
            if each.type != "struct":
                yield self._joined(prefix, name), each.default if value is None else value
            elif value is not None:
                yield from self._of_struct(self._joined(prefix, name), each, value)

    def _of_schema(self, prefix: str, schema: Schema) -> Iterator[tuple[str, Schema]]:
        """A field takes over its struct's default, and is optional if that is."""
        for name, each in schema.fields:
            path = self._joined(prefix, name)
            default = (schema.default or {}).get(name) if each.default is None else each.default
            each = replace(each, optional=schema.optional or each.optional, default=default)
            if each.type == "map":
                raise DataError(f"{self.place(path)} is a map, whose keys no schema can list")
            yield from self._of_schema(path, each) if each.type == "struct" else [(path, each)]

    def _joined(self, prefix: str, name: str) -> str:
        return f"{prefix}{self.settings.delimiter}{name}" if prefix else name


class ValueToKey(PartTransform[kafka.ValueToKey]):
    def apply(self, record: Record) -> Record:
        return record._replace(key=self.change(record.value, record))

    def change(self, datum: Datum, record: Record) -> Datum:
        fields, names = self.fields(datum), self.settings.fields
        key = {name: fields.get(name) for name in names}
        return (
            struct(self.new_schema(datum.schema), key) if datum.schema else Datum(None, hash_ordered(key, len(names)))
        )

    def change_schema(self, schema: Schema) -> Schema:
        return struct_schema(None, ((name, self.field_schema(schema, name)) for name in self.settings.fields))
