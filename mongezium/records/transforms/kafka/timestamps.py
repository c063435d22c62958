"""The TimestampConverter transform."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from mongezium.records.data import DATE, TIME, TIMESTAMP, DataError, Datum, Record, Schema
from mongezium.records.java.dates import DateFormat
from mongezium.records.java.numbers import clamped
from mongezium.records.java.values import DAY, Instant, boxed, in_words, type_of
from mongezium.records.transforms.kafka.base import PartTransform, struct, struct_schema, updated_map
from mongezium.registry.problems import quoted
from mongezium.registry.transforms import kafka

_SCHEMAS = {
    "string": Schema("string"),
    "unix": Schema("int64"),
    "Date": Schema("int32", name=DATE, version=1),
    "Time": Schema("int32", name=TIME, version=1),
    "Timestamp": Schema("int64", name=TIMESTAMP, version=1),
}
_NANOSECONDS = {"seconds": 10**9, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}


class TimestampConverter(PartTransform[kafka.TimestampConverter]):
    def change(self, datum: Datum, record: Record) -> Datum:
        schema, name = datum.schema, self.settings.field
        if not name:
            return Datum(schema and self._target(schema), self._converted(schema, datum.value))
        if datum.is_null and (schema is None or schema.type == "struct"):
            return Datum(schema and self.new_schema(schema), None)
        fields = self.fields(datum)
        if schema is None:
            return updated_map(fields, {name: self._converted(None, fields.get(name))})
        changes = {name: self._converted(schema.by_name[name], fields[name])} if name in fields else {}
        return struct(self.new_schema(schema), fields | changes)

    def change_schema(self, schema: Schema) -> Schema:
        fields = ((name, self._target(each) if name == self.settings.field else each) for name, each in schema.fields)
        return replace(struct_schema(schema, fields), optional=schema.optional)

    def _target(self, schema: Schema) -> Schema:
        target = _SCHEMAS[self.settings.target_type]
        return replace(target, optional=True) if schema.optional else target

    def _converted(self, schema: Schema | None, value: Any) -> Any:
        millis, target = self._millis(schema, value), self.settings.target_type
        if millis is None:
            return None
        if target == "string":
            return self._format.format(millis)
        if target == "unix":
            return _in_unit(millis, "milliseconds", self.settings.unix_precision)
        if target == "Date" and clamped(millis // DAY, 32) != millis // DAY:
            raise DataError(f"{self.place(self.settings.field or None)} is millions of years away, and fits no Date")
        millis = {"Date": millis - millis % DAY, "Time": millis % DAY, "Timestamp": millis}[target]
        if schema is None:
            return Instant(millis)
        return millis // DAY if target == "Date" else millis

    def _millis(self, schema: Schema | None, value: Any) -> int | None:
        kind, pattern, place = type_of(schema, value), self.settings.format, self.settings.field or None
        if isinstance(instant := boxed(schema, value), Instant):
            return instant.millis
        if kind not in ("string", "int64") and (schema.name not in (DATE, TIME) if schema else value is not None):
            found = f"of type {kind}" if value is None else in_words(schema, value)
            raise DataError(f"{self.place(place)} is {found}, not a date, text or an int64")
        if not isinstance(value, str):
            return value and _in_unit(value, self.settings.unix_precision, "milliseconds")
        if not pattern:
            raise DataError(f"{self.place(place)} is text, and there is no `format` by which to read it")
        try:
            return self._format.parse(value)
        except ValueError:
            raise DataError(f"{self.place(place)} does not have the format {quoted(pattern)}") from None

    @cached_property
    def _format(self) -> DateFormat:
        return DateFormat(self.settings.format)


def _in_unit(count: int, unit: str, wanted: str) -> int:
    """As Java's TimeUnit, which rounds towards zero and stops at the ends of a long."""
    size = abs(count) * _NANOSECONDS[unit] // _NANOSECONDS[wanted]
    return clamped(-size if count < 0 else size, 64)
