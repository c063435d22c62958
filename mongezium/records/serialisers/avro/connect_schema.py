"""Kafka Connect's schemas as Avro's, with the names and notes that Confluent's AvroConverter gives them, and back."""

import re
from dataclasses import replace
from decimal import Context, Decimal
from typing import Any
from urllib.parse import quote_plus

from mongezium.records.data import DATE, DECIMAL, STRING, TIME, TIMESTAMP, DataError, Schema, Type
from mongezium.records.serialisers.avro.binary import legal_name

_NAMESPACE = "io.confluent.connect.avro"
_ANYTHING, _ENTRY = f"{_NAMESPACE}.Anything", f"{_NAMESPACE}.MapEntry"
_AVRO_TYPES: dict[Type, str] = {"int8": "int", "int16": "int", "int32": "int", "int64": "long"}
_AVRO_TYPES |= {"float32": "float", "float64": "double"}
_CONNECT_TYPES: dict[str, Any] = {avro: connect for connect, avro in _AVRO_TYPES.items()} | {"enum": "string"}
_TIMES = {DATE: "date", TIME: "time-millis", TIMESTAMP: "timestamp-millis"}
_LEGAL_IN_JAVA = re.compile(r"[^\W\d]\w*")
_EXACT = Context(prec=10_000)

# The fields of the record that holds a value without a schema. One of them is set, or none for null.
ANYTHING_FIELDS = ("boolean", "bytes", "double", "float", "int", "long", "string", "array", "map")


def to_avro(schema: Schema | None) -> Any:
    return _Names().converted(schema, "") if schema else _anything()


def has_text_keys(schema: Schema) -> bool:
    """Avro's maps have no other keys, so any other map is an array of entries."""
    return schema.keys is not None and schema.keys.type == "string" and not schema.keys.optional


def null_comes_first(schema: Schema) -> bool:
    # A union's default must be of its first type.
    return schema.default is None or schema.type == "struct"


def unscaled(schema: Schema, value: Decimal) -> bytes:
    scaled = value.scaleb(int(dict(schema.parameters).get("scale", 0)), _EXACT)
    if not scaled.is_finite() or scaled != (number := int(scaled)):
        raise DataError("it has a decimal with more places than its schema's scale")
    return number.to_bytes(max(number, ~number).bit_length() // 8 + 1, signed=True)


class _Names:
    """Avro defines a record once, and refers to it by name after that."""

    def __init__(self) -> None:
        self._defined: dict[Schema, str] = {}

    def converted(self, schema: Schema | None, enclosing: str) -> Any:
        if schema is None:
            raise DataError("its schema has an array or a map that does not say what it holds")
        made = self._required(replace(schema, optional=False), enclosing)
        if not schema.optional:
            return made
        return ["null", made] if null_comes_first(schema) else [made, "null"]

    def _required(self, schema: Schema, enclosing: str) -> Any:
        made: Any = {"type": _AVRO_TYPES.get(schema.type, schema.type)}
        if schema.type == "struct":
            made = self._record(schema, f"{_NAMESPACE}.ConnectDefault", enclosing)
            if isinstance(made, str):
                return made
        elif schema.type == "array":
            made["items"] = self.converted(schema.items, enclosing)
        elif schema.type == "map" and has_text_keys(schema):
            made["values"] = self.converted(schema.items, enclosing)
        elif schema.type == "map" and schema.keys and schema.items:
            entry = Schema("struct", name=schema.name, fields=(("key", schema.keys), ("value", schema.items)))
            made = {"type": "array", "items": self._record(entry, _ENTRY, enclosing)}
            if schema.name and isinstance(made["items"], dict):
                made["items"]["connect.internal.type"] = "MapEntry"
        made |= _notes(schema)
        return made if len(made) > 1 else made["type"]

    def _record(self, schema: Schema, default_name: str, enclosing: str) -> Any:
        known = schema in self._defined
        if not known:
            full = wanted = _record_name(schema.name or default_name)
            taken, number = set(self._defined.values()), 1
            while full in taken:
                number += 1
                full = f"{wanted}{number}"
            self._defined[schema] = full
        namespace, _, name = self._defined[schema].rpartition(".")
        # From inside a namespace, no name reaches a record that has none.
        if known and enclosing and not namespace:
            del self._defined[schema]
            return self._record(replace(schema, name=f"{enclosing}.{name}"), default_name, enclosing)
        if known:
            return name if namespace == enclosing else self._defined[schema]
        fields = [self._field(*each, namespace) for each in schema.fields]
        if len({each["name"] for each in fields}) < len(fields):
            raise DataError("two of its fields get the same name in Avro")
        place = {} if namespace == enclosing else {"namespace": namespace}
        return {"type": "record", "name": name, **place, "fields": fields}

    def _field(self, name: str, schema: Schema, namespace: str) -> dict[str, Any]:
        made = {"name": _field_name(name), "type": self.converted(schema, namespace)}
        if schema.optional and null_comes_first(schema):
            return made | {"default": None}
        return made if schema.default is None else made | {"default": _default(schema, schema.default)}


def _notes(schema: Schema) -> dict[str, Any]:
    parameters, decimal = dict(schema.parameters), schema.name == DECIMAL
    notes = {
        "scale": int(parameters.get("scale", 0)) if decimal else None,
        "precision": int(parameters.get("connect.decimal.precision", 64)) if decimal else None,
        "connect.doc": schema.doc,
        "connect.version": schema.version,
        "connect.parameters": parameters or None,
        "connect.default": _default(schema, schema.default),
        "connect.name": _record_name(schema.name) if schema.name and schema.type == "struct" else schema.name,
        "connect.type": schema.type if schema.type in ("int8", "int16") else None,
        "logicalType": "decimal" if decimal else _TIMES.get(schema.name or ""),
    }
    return {name: note for name, note in notes.items() if note is not None}


def _default(schema: Schema | None, value: Any) -> Any:
    if schema is None or value is None:
        return value
    if isinstance(value, Decimal | bytes):
        return (unscaled(schema, value) if isinstance(value, Decimal) else value).decode("latin-1")
    if schema.type == "struct":
        return {_field_name(name): _default(each, value.get(name, each.default)) for name, each in schema.fields}
    if schema.type == "map":
        pairs = [[_default(schema.keys, key), _default(schema.items, each)] for key, each in value.items()]
        return dict(pairs) if has_text_keys(schema) else pairs
    return [_default(schema.items, each) for each in value] if schema.type == "array" else value


def _record_name(name: str) -> str:
    return ".".join(each if _LEGAL_IN_JAVA.fullmatch(each) else legal_name(each) for each in name.split("."))


def _field_name(name: str) -> str:
    """As with the converter's `scrub.invalid.names`, without which it fails on such a name."""
    if _LEGAL_IN_JAVA.fullmatch(name):
        return name
    encoded = quote_plus(name, safe="*", errors="replace").replace("~", "%7E")
    return re.sub(r"\W", "_", encoded if re.match(r"[A-Za-z_]", encoded) else f"x{encoded}")


def _anything() -> dict[str, Any]:
    pair = [{"name": name, "type": "Anything"} for name in ("key", "value")]
    containers = {
        "array": {"type": "array", "items": "Anything"},
        "map": {"type": "array", "items": {"type": "record", "name": "MapEntry", "fields": pair}},
    }
    fields = [{"name": each, "type": ["null", containers.get(each, each)], "default": None} for each in ANYTHING_FIELDS]
    return {"type": "record", "name": "Anything", "namespace": _NAMESPACE, "fields": fields}


def from_avro(avro: Any) -> Schema | None:
    """ValueError for a schema that no schema of Connect's becomes."""
    if isinstance(avro, dict) and _full_name(avro, "") == _ANYTHING:
        return None
    try:
        return _from_avro(avro, "", {})
    except (LookupError, TypeError, AttributeError):
        raise ValueError("the record's Avro schema is not one that a converter writes") from None


def _full_name(avro: dict[str, Any], enclosing: str) -> str:
    name, namespace = avro.get("name", ""), avro.get("namespace", enclosing)
    return str(name if "." in name or not namespace else f"{namespace}.{name}")


def _from_avro(avro: Any, enclosing: str, records: dict[str, Schema]) -> Schema:
    if isinstance(avro, list):
        [only] = (each for each in avro if each != "null")
        return replace(_from_avro(only, enclosing, records), optional=len(avro) > 1)
    if isinstance(avro, str):
        if avro not in ("string", "bytes", "boolean", *_CONNECT_TYPES):
            return records[_full_name({"name": avro}, enclosing)]
        avro = {"type": avro}
    made = Schema(
        avro.get("connect.type") or _CONNECT_TYPES.get(avro["type"]) or avro["type"],
        name=avro.get("connect.name"),
        version=avro.get("connect.version"),
        doc=avro.get("connect.doc"),
        parameters=tuple(avro.get("connect.parameters", {}).items()),
        default=avro.get("connect.default"),
    )
    if avro["type"] == "record":
        full = _full_name(avro, enclosing)
        fields = ((each["name"], _from_avro(each["type"], full.rpartition(".")[0], records)) for each in avro["fields"])
        name = None if full.startswith(f"{_NAMESPACE}.ConnectDefault") else made.name or full
        if avro.get("connect.internal.type") == "MapEntry":
            name = _ENTRY
        made = records[full] = replace(made, type="struct", name=name, fields=tuple(fields))
    elif avro["type"] == "map":
        made = replace(made, keys=STRING, items=_from_avro(avro["values"], enclosing, records))
    elif avro["type"] == "array":
        made = replace(made, items=(items := _from_avro(avro["items"], enclosing, records)))
        if (items.name or "").startswith(_ENTRY):
            made = replace(made, type="map", keys=items.by_name["key"], items=items.by_name["value"])
    return made
