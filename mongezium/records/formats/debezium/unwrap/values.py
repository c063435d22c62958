"""BSON as the Kafka Connect values that `ExtractNewDocumentState` makes of it, and their JSON."""

import json
import math
import struct
from base64 import b64encode
from collections.abc import Callable, Iterator
from typing import Any

from mongezium.codec.java import JavaSpeller
from mongezium.codec.rawbson import Kind, boolean, malformed, string_content, walk
from mongezium.codec.spelling import MAX_DEPTH, binary_content, quote, read_decimal, signed
from mongezium.codec.style import Style
from mongezium.records.formats.debezium.schemas import as_jackson

# Connect's type, and a body: a scalar's JSON, an array's list of values, or a struct's dict of them.
Value = tuple[str, Any]
Fields = dict[str, Value]

ARRAY, DATE = "array", "date"
# All three are structs, but their schemas are named differently. INDEXED is an array written as a document.
STRUCT, INDEXED, REGEX = "struct", "indexed", "regex"
STRUCTS = (STRUCT, INDEXED, REGEX)
NULL: Value = ("string", "null")
# The body of an empty array that has a schema and is written as null.
BLANK = ()

_UNWRITABLE: dict[int, str] = {
    Kind.UNDEFINED: "undefined",
    Kind.SYMBOL: "a symbol",
    Kind.DB_POINTER: "a DBPointer",
    Kind.CODE: "JavaScript",
    Kind.CODE_WITH_SCOPE: "JavaScript with a scope",
    Kind.MIN_KEY: "MinKey",
    Kind.MAX_KEY: "MaxKey",
}
_CHANGE_IT = "Change it in the document, or leave it out with `fields`."


class Misfit(Exception):
    """A value that Connect's types cannot hold. `path` grows as this passes up through the document."""

    def __init__(self, problem: str, cure: str = _CHANGE_IT, path: tuple[str, ...] = ()) -> None:
        self.problem, self.cure, self.path = problem, cure, path

    def inside(self, name: str) -> "Misfit":
        self.path = (name, *self.path)
        return self

    @property
    def clause(self) -> str:
        return f"its field {json.dumps('.'.join(self.path)[:200])} {self.problem}"


class Converter:
    """`narrow` is for what Debezium passes through relaxed JSON, where a small int64 comes back as an int32."""

    def __init__(self, array_encoding: str, *, narrow: bool = False, key: bool = False) -> None:
        self._indexed = array_encoding == "document"
        self._narrow = narrow
        self._key = key
        self.damaged = False

    def fields(self, document: bytes, depth: int = 0, *, of_array: bool = False) -> Fields:
        if depth >= MAX_DEPTH:
            raise malformed(f"more than {MAX_DEPTH} levels of nesting")
        fields: Fields = {}
        for raw_name, kind, data in walk(document):
            name = str(len(fields)) if of_array else self._decoded(raw_name)
            try:
                if kind in _SCALARS:
                    fields[name] = _SCALARS[kind](data)
                elif kind != _UNDEFINED or of_array or self._key:
                    fields[name] = self.value(kind, data, depth)
            except Misfit as misfit:
                raise misfit.inside(name) from None
        return fields

    def value(self, kind: int, data: bytes, depth: int = 0) -> Value:
        if kind in _SCALARS:
            return _SCALARS[kind](data)
        match kind:
            case Kind.STRING:
                return "string", text(self._decoded(string_content(data)))
            case Kind.DOCUMENT:
                return STRUCT, self.fields(data, depth + 1)
            case Kind.ARRAY:
                elements = self.fields(data, depth + 1, of_array=True)
                if self._indexed:
                    return INDEXED, {f"_{index}": element for index, element in elements.items()}
                return ARRAY, list(elements.values())
            case Kind.INT64:
                number = signed(data)
                return "int32" if self._narrow and -(2**31) <= number < 2**31 else "int64", str(number)
            case Kind.REGEX:
                pattern, options = map(self._decoded, data.split(b"\0")[:2])
                return REGEX, {"regex": string(pattern), "options": string("".join(sorted(options)))}
            # As a key it could not be told from a string, and then no string key could be swept.
            case Kind.CODE if not self._key:
                return string(self._decoded(string_content(data)))
        raise Misfit(f"is {_UNWRITABLE[kind]}")

    def _decoded(self, data: bytes) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError:
            self.damaged = True
            return data.decode(errors="replace")


def string(content: str) -> Value:
    return "string", text(content)


def text(content: str) -> str:
    """A JSON string as JsonConverter writes it."""
    quoted = quote(content)
    return quoted if content.isascii() and "\\u" not in quoted else as_jackson(quoted.encode()).decode()


def _double(data: bytes) -> Value:
    [number] = struct.unpack("<d", data)
    if 1e-3 <= abs(number) < 1e7:
        return "double", repr(number)
    digits = JavaSpeller(Style.JAVA_STRICT).spell(Kind.DOUBLE, data)
    return "double", digits.replace("E+", "E") if math.isfinite(number) else f'"{digits}"'


_UNDEFINED = int(Kind.UNDEFINED)
_SCALARS: dict[int, Callable[[bytes], Value]] = {
    Kind.NULL: lambda _: NULL,
    Kind.DOUBLE: _double,
    Kind.INT32: lambda data: ("int32", str(signed(data))),
    Kind.BOOL: lambda data: ("boolean", "true" if boolean(data) else "false"),
    Kind.OBJECT_ID: lambda data: ("string", f'"{data.hex()}"'),
    Kind.DECIMAL: lambda data: ("string", f'"{read_decimal(data)}"'),
    Kind.BINARY: lambda data: ("bytes", f'"{b64encode(binary_content(data)).decode()}"'),
    Kind.DATE: lambda data: (DATE, str(signed(data))),
    Kind.TIMESTAMP: lambda data: (DATE, str(signed(data[4:]) * 1000)),
}


def flattened(fields: Fields, delimiter: str) -> tuple[Fields, dict[str, str]]:
    """The flat fields, and the dotted path of each. Arrays stay as they are, with any structs inside them."""
    flat: Fields = {}
    origins: dict[str, str] = {}
    for path, value in _leaves(fields, ()):
        if (name := delimiter.join(path)) in flat:
            raise Misfit("would be flattened to the name of another", "Choose another `delimiter`.", path)
        flat[name], origins[name] = value, ".".join(path)
    return flat, origins


def _leaves(fields: Fields, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Value]]:
    for name, value in fields.items():
        if value[0] in STRUCTS:
            yield from _leaves(value[1] or {}, (*path, name))
        else:
            yield (*path, name), value
