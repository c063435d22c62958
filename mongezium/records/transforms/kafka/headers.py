"""The transforms of headers."""

from functools import cached_property

from mongezium.records.data import Datum, Record, Schema
from mongezium.records.java.literals import parse_literal
from mongezium.records.transforms import Transform
from mongezium.records.transforms.kafka.base import PartTransform, struct, struct_schema, updated_map
from mongezium.registry.transforms import kafka


class DropHeaders(Transform[kafka.DropHeaders]):
    def apply(self, record: Record) -> Record:
        return record._replace(headers=tuple(each for each in record.headers if each[0] not in self.settings.headers))


class InsertHeader(Transform[kafka.InsertHeader]):
    def apply(self, record: Record) -> Record:
        return record._replace(headers=(*record.headers, self._header))

    @cached_property
    def _header(self) -> tuple[str, Datum]:
        return self.settings.header, parse_literal(self.settings.value_literal)


class HeaderFrom(PartTransform[kafka.HeaderFrom]):
    def apply(self, record: Record) -> Record:
        datum, settings = self.part(record), self.settings
        schema, fields = datum.schema, self.fields(datum)
        added = (
            (header, Datum(schema and self.field_schema(schema, name), fields.get(name)))
            for name, header in zip(settings.fields, settings.headers, strict=True)
        )
        record = record._replace(headers=(*record.headers, *added))
        return super().apply(record) if settings.operation == "move" else record

    def change(self, datum: Datum, record: Record) -> Datum:
        fields = self.fields(datum) if datum.schema else updated_map(datum.value, {}).value
        kept = {name: each for name, each in fields.items() if name not in self.settings.fields}
        return struct(self.new_schema(datum.schema), kept) if datum.schema else Datum(None, kept)

    def change_schema(self, schema: Schema) -> Schema:
        return struct_schema(schema, (each for each in schema.fields if each[0] not in self.settings.fields))
