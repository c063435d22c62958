"""The transforms that add, mask, remove and rename fields, and the one that renames a schema."""

from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from mongezium.records.data import TIMESTAMP, DataError, Datum, Record, Schema
from mongezium.records.java import numbers
from mongezium.records.java.maps import hash_ordered
from mongezium.records.java.values import Instant, boxed, in_words, type_of
from mongezium.records.transforms.kafka.base import PartTransform, struct, struct_schema, updated_map
from mongezium.registry.problems import quoted
from mongezium.registry.transforms import kafka

# What InsertField can add, in its order.
_INSERTED = {
    "topic": Schema("string"),
    "partition": Schema("int32"),
    "timestamp": Schema("int64", name=TIMESTAMP, version=1),
    "static": Schema("string"),
}


class InsertField(PartTransform[kafka.InsertField]):
    def change(self, datum: Datum, record: Record) -> Datum:
        if datum.is_null:
            return datum
        known = {"topic": record.topic, "timestamp": record.timestamp, "static": self.settings.static_value}
        added = {name: known[what] for what, name, _ in self._added if known.get(what) is not None}
        fields = self.fields(datum)
        return struct(self.new_schema(datum.schema), fields | added) if datum.schema else updated_map(fields, added)

    def change_schema(self, schema: Schema) -> Schema:
        return struct_schema(schema, (*schema.fields, *((name, each) for _, name, each in self._added)))

    @cached_property
    def _added(self) -> list[tuple[str, str, Schema]]:
        return [
            (what, name[:-1] if name.endswith(("!", "?")) else name, replace(schema, optional=not name.endswith("!")))
            for what, schema in _INSERTED.items()
            if (name := getattr(self.settings, f"{what}_field")) is not None
        ]


class MaskField(PartTransform[kafka.MaskField]):
    def change(self, datum: Datum, record: Record) -> Datum:
        schema, fields, names = datum.schema, self.fields(datum), self.settings.fields
        if schema is None:
            return updated_map(
                fields, hash_ordered({name: self._masked(None, fields.get(name), name) for name in names})
            )
        masked = {name: self._masked(schema.by_name[name], fields[name], name) for name in names if name in fields}
        return struct(schema, fields | masked)

    def _masked(self, schema: Schema | None, value: Any, field: str) -> Any:
        if value is None:
            return None
        replacement = self.settings.replacement
        try:
            return _blank(schema, value) if replacement is None else _replaced(schema, value, replacement)
        except ValueError:
            mask = "be masked" if replacement is None else f"become {quoted(replacement)}"
            raise DataError(f"{self.place(field)} is {in_words(schema, value)}, which cannot {mask}") from None


def _blank(schema: Schema | None, value: Any) -> Any:
    if isinstance(value, bytes) or type_of(schema, value) == "struct":
        raise ValueError("it has no empty form")
    return Instant(0) if isinstance(value, Instant) else type(value)()


def _replaced(schema: Schema | None, value: Any, replacement: str) -> Any:
    if isinstance(value, str):
        return replacement
    number, kind = numbers.parse_decimal(replacement), type_of(schema, value)
    if isinstance(value, Decimal):
        return number
    if kind in ("float32", "float64"):
        return type(value)(numbers.to_float32(float(number)) if kind == "float32" else number)
    if kind not in numbers.BITS or isinstance(boxed(schema, value), Instant):
        raise ValueError("only text and numbers take a replacement")
    return type(value)(numbers.to_integer(number, numbers.BITS[kind]))


class ReplaceField(PartTransform[kafka.ReplaceField]):
    def change(self, datum: Datum, record: Record) -> Datum:
        if datum.is_null:
            return datum
        fields, new_names = self.fields(datum), self._new_names
        if datum.schema is None:
            kept = {new_names.get(name, name): each for name, each in fields.items() if self.settings.keeps(name)}
            return Datum(None, hash_ordered(kept, len(fields)))
        schema = self.new_schema(datum.schema)
        # Java fills a field from the one that is renamed to it, even if it had that name already.
        for name, old in self._old_names.items():
            if name in schema.by_name:
                source, target = self.field_schema(datum.schema, old), schema.by_name[name]
                if fields[old] is not None and source is not target and _shape(source) != _shape(target):
                    raise DataError(f"{self.place(old)} is renamed to {quoted(name)}, which has another type")
        return struct(schema, {name: fields[self._old_names.get(name, name)] for name in schema.by_name})

    def change_schema(self, schema: Schema) -> Schema:
        kept = ((name, each) for name, each in schema.fields if self.settings.keeps(name))
        return struct_schema(schema, ((self._new_names.get(name, name), each) for name, each in kept))

    @cached_property
    def _new_names(self) -> dict[str, str]:
        return dict(each.split(":") for each in self.settings.renames)

    @cached_property
    def _old_names(self) -> dict[str, str]:
        return {new: old for old, new in hash_ordered(self._new_names).items()}


def _shape(schema: Schema) -> Schema:
    return schema if schema.type == "struct" else replace(schema, optional=True, default=None, doc=None)


class SetSchemaMetadata(PartTransform[kafka.SetSchemaMetadata]):
    def change(self, datum: Datum, record: Record) -> Datum:
        if datum.schema is None and datum.is_null:
            return datum
        if datum.schema is None or datum.schema.type != "struct":
            raise DataError(f"its {self.role} {'is no struct' if datum.schema else 'has no schema'}")
        schema = self.new_schema(datum.schema)
        return Datum(schema, None) if datum.is_null else struct(schema, self.fields(datum))

    def change_schema(self, schema: Schema) -> Schema:
        name, version = self.settings.schema_name, self.settings.schema_version
        return replace(
            schema, name=schema.name if name is None else name, version=schema.version if version is None else version
        )
