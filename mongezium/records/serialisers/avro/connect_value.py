"""Kafka Connect's values in Avro's binary encoding, and back."""

import struct
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from mongezium.codec.unwrap import Layout
from mongezium.records.data import DECIMAL, DataError, Schema
from mongezium.records.formats.debezium.schemas import quoted
from mongezium.records.java.maps import hash_ordered
from mongezium.records.serialisers.avro.binary import FALSE, NULL, PRESENT, TRUE, blocks, long, string
from mongezium.records.serialisers.avro.connect_schema import ANYTHING_FIELDS, has_text_keys, null_comes_first, unscaled

Writer = Callable[[Any], bytes]

_SCALARS: dict[str, Writer] = {
    **dict.fromkeys(("int8", "int16", "int32", "int64"), long),
    "float32": struct.Struct("<f").pack,
    "float64": struct.Struct("<d").pack,
    "boolean": lambda value: TRUE if value else FALSE,
    "string": lambda value: string(value.encode(errors="replace")),
    "bytes": string,
}


def writer_of(schema: Schema | None, name: str, with_defaults: bool) -> Writer:
    """`name` is what an error calls the value. `with_defaults` writes an optional field's default in place of null."""
    if schema is None:
        return _anything
    write = _present(schema, name, with_defaults)
    null, present = (NULL, PRESENT) if null_comes_first(schema) else (PRESENT, NULL)
    optional, default = schema.optional, schema.default if with_defaults or not schema.optional else None

    def checked(value: Any) -> bytes:
        if value is None and (value := default) is None:
            if optional:
                return null
            raise DataError(f"its {name} is null, which its schema does not allow")
        try:
            return present + write(value) if optional else write(value)
        except (TypeError, AttributeError, OverflowError, struct.error):
            raise DataError(f"its {name} is not of its schema's type, {schema.type}") from None

    return checked


def layout_of(schema: Schema | None, with_defaults: bool) -> Layout:
    """What has the native encoder write the same. It takes no schema that holds a type which it does not know."""
    # JSON has a default where the value had null, and a decimal in more than one spelling.
    if schema is None or schema.name == DECIMAL or (schema.default is not None and not with_defaults):
        return Layout("unknown", None, None)
    null, present = (NULL, PRESENT) if null_comes_first(schema) else (PRESENT, NULL)
    members = (("", schema.items),) if schema.type == "array" else schema.fields
    return Layout(
        schema.type,
        present[0] if schema.optional else None,
        null[0] if schema.optional and schema.default is None else None,
        [(quoted(name) + b":", layout_of(each, with_defaults)) for name, each in members],
    )


def _present(schema: Schema, name: str, with_defaults: bool) -> Writer:
    if schema.type == "struct":
        fields = [(field, writer_of(each, f'field "{field}"', with_defaults)) for field, each in schema.fields]
        return lambda value: b"".join([write(value.get(field)) for field, write in fields])
    if schema.type not in ("array", "map"):
        return (lambda value: string(unscaled(schema, value))) if schema.name == DECIMAL else _SCALARS[schema.type]
    item, key = writer_of(schema.items, name, with_defaults), writer_of(schema.keys, name, with_defaults)
    if schema.type == "array":
        return lambda value: blocks([item(each) for each in value])
    # The converter copies such a map into a HashMap.
    ordered: Callable[[Any], Any] = hash_ordered if has_text_keys(schema) else dict
    return lambda value: blocks([key(each) + item(value[each]) for each in ordered(value)])


def _anything(value: Any) -> bytes:
    match value:
        case None:
            return NULL * len(ANYTHING_FIELDS)
        case bool():
            field, written = "boolean", TRUE if value else FALSE
        case int():
            field, written = "long", long(value)
        case float():
            field, written = "double", _SCALARS["float64"](value)
        case str():
            field, written = "string", _SCALARS["string"](value)
        case bytes():
            field, written = "bytes", string(value)
        case list():
            field, written = "array", blocks(list(map(_anything, value)))
        case dict():
            field, written = "map", blocks([_anything(key) + _anything(each) for key, each in value.items()])
        case _:
            raise DataError(f"it has a {type(value).__name__} without a schema, which Avro cannot hold")
    return b"".join(PRESENT + written if each == field else NULL for each in ANYTHING_FIELDS)


def value_of(schema: Schema | None, read: Any) -> Any:
    """From what fastavro has read, without its logical types."""
    if read is None:
        return None
    if schema is None:
        field, read = next(((name, each) for name, each in read.items() if each is not None), ("", None))
        if field == "map":
            return {value_of(None, each["key"]): value_of(None, each["value"]) for each in read}
        return [value_of(None, each) for each in read] if field == "array" else read
    if schema.type == "struct":
        return {name: value_of(each, read[name]) for name, each in schema.fields}
    if schema.type == "array":
        return [value_of(schema.items, each) for each in read]
    if schema.type == "map":
        pairs = read.items() if isinstance(read, dict) else ((each["key"], each["value"]) for each in read)
        return {value_of(schema.keys, key): value_of(schema.items, each) for key, each in pairs}
    if schema.name == DECIMAL:
        return Decimal(f"{int.from_bytes(read, signed=True)}E{-int(dict(schema.parameters).get('scale', 0))}")
    return read
