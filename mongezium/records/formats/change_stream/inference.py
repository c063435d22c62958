"""The schema that the connector infers from one document, with `output.schema.infer.value`."""

from collections.abc import Iterator
from dataclasses import replace

from mongezium.codec.rawbson import Kind, walk
from mongezium.records.data import DECIMAL, OPTIONAL_STRING, TIMESTAMP, Schema
from mongezium.records.formats.change_stream.conversion import decimal_of, members_of
from mongezium.registry.formats.versions import is_before

_ROOT = "default"
# Of a null, and of an empty array's elements. It equals a string's, and gives way to any schema that it meets.
_UNKNOWN = replace(OPTIONAL_STRING)
_SCALARS: dict[int, Schema] = {
    Kind.BOOL: Schema("boolean", True),
    Kind.INT32: Schema("int32", True),
    Kind.INT64: Schema("int64", True),
    Kind.DOUBLE: Schema("float64", True),
    Kind.BINARY: Schema("bytes", True),
    **dict.fromkeys((Kind.DATE, Kind.TIMESTAMP), Schema("int64", True, TIMESTAMP, 1)),
    Kind.NULL: _UNKNOWN,
}


class Inference:
    def __init__(self, version: str | None) -> None:
        self.merges = not is_before(version, 1, 9)

    def schema(self, document: bytes) -> Schema:
        """Raises `Mismatch` for a decimal that Java's cannot hold."""
        return replace(self._schema(_ROOT, Kind.DOCUMENT, document), optional=False)

    def _schema(self, path: str, kind: int, data: bytes) -> Schema:
        if kind == Kind.DOCUMENT:
            prefix = "" if path == _ROOT else f"{path}_"
            members = members_of(data).items()
            return _struct(path, {key: self._schema(key if key == "_id" else prefix + key, *it) for key, it in members})
        if kind == Kind.ARRAY:
            return Schema("array", True, path, items=self._items(self._schema(path, *it[1:]) for it in walk(data)))
        if kind == Kind.DECIMAL:
            scale = -int(decimal_of(data, path).as_tuple().exponent)
            return Schema("bytes", True, DECIMAL, 1, parameters=(("scale", str(scale)),))
        return _SCALARS.get(kind, OPTIONAL_STRING)

    def _items(self, schemas: Iterator[Schema]) -> Schema:
        if not self.merges:
            first = next(schemas, OPTIONAL_STRING)
            return first if all(each == first for each in schemas) else OPTIONAL_STRING
        merged = _UNKNOWN
        for each in schemas:
            if (merged := _merged(merged, each)) is OPTIONAL_STRING:
                break
        return merged


def _merged(first: Schema, second: Schema) -> Schema:
    """Values that have no schema in common become JSON strings."""
    if first is _UNKNOWN:
        return second
    if second is _UNKNOWN or first == second:
        return first
    if first.items and second.items:
        return replace(first, items=_merged(first.items, second.items))
    if first.type == second.type == "struct":
        ours, theirs = first.by_name, second.by_name
        # As in the connector, a field that was null stays unknown when it meets a string, whose schema it equals.
        differing = (name for name in ours.keys() & theirs.keys() if ours[name] != theirs[name])
        return _struct(first.name, theirs | ours | {name: _merged(ours[name], theirs[name]) for name in differing})
    return OPTIONAL_STRING


def _struct(name: str | None, fields: dict[str, Schema]) -> Schema:
    # Java compares names by their UTF-16 units.
    order = sorted(fields, key=lambda field: (field != "_id", field.encode("utf-16-be")))
    return Schema("struct", True, name, fields=tuple((field, fields[field]) for field in order))
