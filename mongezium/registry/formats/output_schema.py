"""The Avro schemas that MongoDB's source connector takes in `output.schema.key` and `output.schema.value`."""

import json
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import PlainValidator

from mongezium.registry.problems import quoted

# Counted with each named record written out wherever it is used, as a converter does.
_MOST_FIELDS = 20_000
_DEFAULTS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("string", "bytes"), (str,)),
    **dict.fromkeys(("int", "long"), (int,)),
    **dict.fromkeys(("float", "double"), (int, float)),
    "boolean": (bool,),
}
_BITS = {"int": 31, "long": 63}
_INSTEAD = {"enum": '"string"', "fixed": '"bytes"', "null": 'a union such as ["string", "null"]'}


@dataclass(frozen=True)
class AvroType:
    """With its references filled in, and without what the connector ignores, such as logical types."""

    kind: str
    optional: bool = False
    name: str | None = None
    default: Any = None
    fields: tuple[tuple[str, "AvroType"], ...] = ()
    items: "AvroType | None" = None
    size: int = 1


def resolved(schema: object) -> AvroType:
    """Raises ValueError with cause and cure."""
    if not isinstance(schema, dict) or schema.get("type") != "record":
        raise ValueError('Expected an Avro record: {"type": "record", "name": ..., "fields": [...]}.')
    try:
        return _type(schema, "", "", {})
    except RecursionError:
        raise ValueError("This schema is nested too deeply. Simplify it.") from None


def _type(schema: object, path: str, namespace: str, records: dict[str, AvroType | None]) -> AvroType:
    place = f"The field {quoted(path)}" if path else "The schema"
    match schema:
        case [first, second] if (first in ("null", {"type": "null"})) != (second in ("null", {"type": "null"})):
            other = second if first in ("null", {"type": "null"}) else first
            return replace(_type(other, path, namespace, records), optional=True)
        case list():
            raise ValueError(f'{place} is a union, which can only be of "null" and one other type. Keep one type.')
        case {"type": "record"}:
            return _record(schema, path, namespace, records)
        case {"type": "array" as kind, "items": items} | {"type": "map" as kind, "values": items}:
            inner = _type(items, path, namespace, records)
            return AvroType(kind, items=inner, size=inner.size)
        case str(kind) | {"type": str(kind)}:
            if kind in _DEFAULTS:
                return AvroType(kind)
            if kind in _INSTEAD:
                raise ValueError(f"{place} is of type {kind}, which the connector refuses. Use {_INSTEAD[kind]}.")
            name = next((each for each in (f"{namespace}.{kind}", kind) if each in records), None)
            if name is None:
                raise ValueError(f"{place} has the unknown or incomplete type {quoted(kind)}. Correct it.")
            if known := records[name]:
                return known
            raise ValueError(f'{place} holds the record that it is in. Write the levels out, or make it a "string".')
    raise ValueError(f'{place} has no type. Give it one, such as "string".')


def _record(schema: Any, path: str, namespace: str, records: dict[str, AvroType | None]) -> AvroType:
    name, listed = schema.get("name"), schema.get("fields")
    if not (name and isinstance(name, str) and isinstance(listed, list)):
        raise ValueError(f'The record{f" at {quoted(path)}" if path else ""} needs a "name" and "fields". Add them.')
    namespace = namespace if schema.get("namespace") is None else schema["namespace"]
    name = (name if "." in name else f"{namespace}.{name}").removeprefix(".")
    if name in records:
        raise ValueError(f"Two records are called {quoted(name)}. Rename one.")
    records[name] = None
    fields: dict[str, AvroType] = {}
    for field in listed:
        if not isinstance(field, dict) or not isinstance(field.get("name"), str) or field["name"] in fields:
            raise ValueError(f'Each field of {quoted(name)} needs a "name" of its own. Correct them.')
        inner = f"{path}.{field['name']}" if path else field["name"]
        made = _type(field.get("type"), inner, name.rpartition(".")[0], records)
        # The connector drops a union's default.
        if field.get("default") is not None and not made.optional:
            made = replace(made, default=_default(made, field["default"], inner))
        fields[field["name"]] = made
    if (size := 1 + sum(each.size for each in fields.values())) > _MOST_FIELDS:
        raise ValueError(f"This schema has more than {_MOST_FIELDS:,} fields in all. Simplify it.")
    made = records[name] = AvroType("record", name=name, fields=tuple(fields.items()), size=size)
    return made


def _default(type_: AvroType, value: Any, path: str) -> Any:
    if value is None and type_.optional:
        return None
    if type_.kind == "record" and isinstance(value, dict):
        return {
            name: _default(each, value.get(name), path) if name in value or each.default is None else each.default
            for name, each in type_.fields
        }
    if type_.items and type_.kind == "map" and isinstance(value, dict):
        return {name: _default(type_.items, each, path) for name, each in value.items()}
    if type_.items and type_.kind == "array" and isinstance(value, list):
        return [_default(type_.items, each, path) for each in value]
    bits = _BITS.get(type_.kind)
    if type(value) not in _DEFAULTS.get(type_.kind, ()) or (bits and not -(2**bits) <= value < 2**bits):
        raise ValueError(f"The default of the field {quoted(path)} is not of its type. Correct it.")
    if type_.kind == "bytes":
        return value.encode("latin-1", "replace")
    return float(str(value)) if type_.kind in ("float", "double") else value


def _checked(given: object) -> Any:
    try:
        schema = json.loads(given, strict=False) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        raise ValueError("Expected the Avro schema itself, as an object or as JSON text.") from None
    resolved(schema)
    return schema


OutputSchema = Annotated[dict[str, Any], PlainValidator(_checked, json_schema_input_type=dict[str, Any] | str)]
