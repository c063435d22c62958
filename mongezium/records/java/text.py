"""Values as text: by Java's `toString`, and by Kafka Connect's own `Values.convertToString`."""

from base64 import b64encode
from typing import Any

from mongezium.records.data import DataError, Schema
from mongezium.records.java.dates import DateFormat
from mongezium.records.java.numbers import double_text, float_text
from mongezium.records.java.values import DAY, Float32, Instant, boxed

ISO_DATE, ISO_TIME = DateFormat("yyyy-MM-dd"), DateFormat("HH:mm:ss.SSS'Z'")
ISO_TIMESTAMP = DateFormat("yyyy-MM-dd'T'HH:mm:ss.SSS'Z'")
_JAVA_DATE = DateFormat("EEE MMM dd HH:mm:ss zzz y")


def to_string(schema: Schema | None, value: Any) -> str:
    """Such as `Struct{id=1,tags=[a, b]}`."""
    items, keys = (schema.items, schema.keys) if schema else (None, None)
    match value := boxed(schema, value):
        case dict() if schema and schema.type == "struct":
            present = ((name, each) for name, each in schema.fields if value.get(name) is not None)
            return "Struct{" + ",".join(f"{name}={to_string(each, value[name])}" for name, each in present) + "}"
        case dict():
            return "{" + ", ".join(f"{to_string(keys, k)}={to_string(items, v)}" for k, v in value.items()) + "}"
        case list():
            return "[" + ", ".join(to_string(items, each) for each in value) + "]"
        case Instant(millis):
            return _JAVA_DATE.format(millis)
        case bytes():
            raise DataError("it has binary data, for which StringConverter would write only an address in memory")
    return _scalar(value)


def connect_string(schema: Schema | None, value: Any, *, nested: bool = False) -> str:
    """Close to JSON, with text in quotes only inside something else."""
    items, keys = (schema.items, schema.keys) if schema else (None, None)
    match value := boxed(schema, value):
        case dict() if schema and schema.type == "struct":
            fields = (
                (name, each, each.default if value.get(name) is None else value[name]) for name, each in schema.fields
            )
            return "{" + ",".join(f"{_nested(None, name)}:{_nested(each, v)}" for name, each, v in fields) + "}"
        case dict():
            return "{" + ",".join(f"{_nested(keys, k)}:{_nested(items, v)}" for k, v in value.items()) + "}"
        case list():
            return "[" + ",".join(_nested(items, each) for each in value) + "]"
        case Instant(millis):
            # Kafka Connect guesses the kind from the value, so all before 2 January 1970 is a time of day.
            return (ISO_TIME if millis < DAY else ISO_TIMESTAMP if millis % DAY else ISO_DATE).format(millis)
        case bytes():
            return connect_string(None, b64encode(value).decode(), nested=nested)
        case str() if nested:
            return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return _scalar(value)


def _nested(schema: Schema | None, value: Any) -> str:
    return connect_string(schema, value, nested=True)


def _scalar(value: object) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case Float32():
            return float_text(value)
        case float():
            return double_text(value)
    return str(value)
