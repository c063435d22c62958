"""The Cast transform."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

from mongezium.records.data import DATE, DECIMAL, TIME, TIMESTAMP, DataError, Datum, Record, Schema
from mongezium.records.java import numbers
from mongezium.records.java.maps import hash_ordered
from mongezium.records.java.text import connect_string
from mongezium.records.java.values import BOXES, in_words, type_of
from mongezium.records.transforms.kafka.base import PartTransform, struct, struct_schema, updated_map
from mongezium.registry.transforms import kafka


class Cast(PartTransform[kafka.Cast]):
    def change(self, datum: Datum, record: Record) -> Datum:
        schema, casts = datum.schema, self.settings.casts
        if datum.is_null:
            return datum
        if None in casts:
            return Datum(schema and self.new_schema(schema), self._cast(schema, datum.value, None))
        fields = self.fields(datum)
        if schema is None:
            changes = {name: self._cast(None, fields.get(name), name) for name in casts if name is not None}
            return updated_map(fields, hash_ordered(changes))
        changes = {name: self._cast(each, fields[name], name) for name, each in schema.fields if name in casts}
        return struct(self.new_schema(schema), fields | changes)

    def change_schema(self, schema: Schema) -> Schema:
        casts = self.settings.casts
        if None in casts:
            # Java keeps a logical type's name, and its converters then refuse the value.
            name = None if schema.name in (DATE, DECIMAL, TIME, TIMESTAMP) else schema.name
            cast = self._cast_schema(schema, None)
            return replace(cast, name=name, version=schema.version, doc=schema.doc, parameters=schema.parameters)
        fields = ((name, self._cast_schema(each, name) if name in casts else each) for name, each in schema.fields)
        return replace(struct_schema(schema, fields), optional=schema.optional)

    def _cast_schema(self, schema: Schema, field: str | None) -> Schema:
        return Schema(self.settings.casts[field], schema.optional, default=self._cast(schema, schema.default, field))

    def _cast(self, schema: Schema | None, value: Any, field: str | None) -> Any:
        if value is None:
            return None
        kind, target = type_of(schema, value), self.settings.casts[field]
        try:
            if kind in (None, "array", "map", "struct"):
                raise ValueError("no scalar")
            cast = connect_string(schema, value) if target == "string" else _converted(value, target)
        except ValueError:
            raise DataError(f"{self.place(field)} is {in_words(schema, value)} that is no {target}") from None
        return BOXES[target](cast) if schema is None and target in BOXES else cast


def _converted(value: str | bytes | int | float | Decimal, target: kafka.CastType) -> bool | int | float:
    if isinstance(value, bytes):
        raise ValueError("binary data becomes only text")
    if target == "boolean":
        return value.lower() == "true" if isinstance(value, str) else numbers.to_integer(value, 64) != 0
    if bits := numbers.BITS.get(target):
        return numbers.parse_integer(value, bits) if isinstance(value, str) else numbers.to_integer(value, bits)
    number = numbers.parse_float(value) if isinstance(value, str) else value
    return numbers.to_float32(number) if target == "float32" else float(number)
