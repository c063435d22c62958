"""The transforms that move fields between levels, and from the value to the key."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from mongezium.records.batch import Column
from mongezium.records.data import NULL, DataError, Datum, Record, Schema
from mongezium.records.formats.debezium.schemas import quoted
from mongezium.records.java.maps import hash_ordered
from mongezium.records.java.values import in_words, type_of
from mongezium.records.serialisers.json_converter import Lazy
from mongezium.records.transforms.kafka.base import Fields, PartTransform, struct, struct_schema
from mongezium.registry.transforms import kafka


class ExtractField(PartTransform[kafka.ExtractField]):
    def change(self, datum: Datum, record: Record) -> Datum:
        schema, value, path = datum.schema, datum.value, self._path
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

    def change_all(self, column: Column) -> Column | None:
        name, *deeper = self._path
        fields = {number: each and each.by_name.get(name) for number, each in column.distinct_schemas().items()}
        if deeper or not all(each and each.default is None for each in fields.values()):
            return None
        values = [each.get(name) if each else None for each in column.values()]
        return Lazy([fields[id(each)] for each in column.schemas], [None] * len(values), values)

    @cached_property
    def _path(self) -> Sequence[str]:
        return self.settings.path


class HoistField(PartTransform[kafka.HoistField]):
    def change(self, datum: Datum, record: Record) -> Datum:
        fields = {self.settings.field: datum.value}
        if datum.schema and datum.schema.type == "struct" and not datum.is_null:
            # InsertField can leave a required field unset, and Java looks again here.
            struct(datum.schema, self.fields(datum))
        return struct(self.new_schema(datum.schema), fields) if datum.schema else Datum(None, fields)

    def change_all(self, column: Column) -> Column | None:
        """Only of a struct like a key's is the known JSON surely what would be written of its value."""
        schemas = column.distinct_schemas()
        if None in column.jsons or not self.settings.field or not all(map(_is_like_a_key, schemas.values())):
            return None
        hoisted = {number: self.new_schema(each) for number, each in schemas.items()}
        name = quoted(self.settings.field)
        jsons: list[bytes | None] = [b"{%b:%b}" % (name, each) for each in filter(None, column.jsons)]
        return Lazy([hoisted[id(each)] for each in column.schemas], jsons, column.given)

    def change_schema(self, schema: Schema) -> Schema:
        return struct_schema(None, [(self.settings.field, schema)])


def _is_like_a_key(schema: Schema | None) -> bool:
    return bool(schema and len(schema.fields) == 1 and schema.fields[0][1].type in ("string", "int32", "int64"))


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
        return record.with_key(self.change(record.value, record))

    def change(self, datum: Datum, record: Record) -> Datum:
        fields, names = self.fields(datum), self.settings.fields
        key = {name: fields.get(name) for name in names}
        return (
            struct(self.new_schema(datum.schema), key) if datum.schema else Datum(None, hash_ordered(key, len(names)))
        )

    def change_schema(self, schema: Schema) -> Schema:
        return struct_schema(None, ((name, self.field_schema(schema, name)) for name in self.settings.fields))
