"""Writes raw BSON documents in a user's schema, or says which field does not fit.

fastavro's writer would pass over unknown fields and quote values in its errors, so it only checks the schema here.
"""

from collections.abc import Callable, Collection
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_writer

from mongezium.codec.rawbson import Kind, walk
from mongezium.codec.transcode import Style
from mongezium.codec.typed import avro_plan
from mongezium.errors import Fault
from mongezium.records.serialisers.avro.binary import Schema, blocks, legal_full_name, legal_name, long, string
from mongezium.records.serialisers.avro.plan import Place, nodes_of
from mongezium.records.serialisers.avro.scalars import Misfit, Writers, checked_utf8, scalar_writers

# On a field: its name in MongoDB, where Avro does not allow that one.
SOURCE_NAME = "mongezium.name"


def parsed(schema: Schema, named: dict[str, Any] | None = None) -> Any:
    """With every name in full. ValueError with cause and cure."""
    try:
        return parse_schema(schema, named)
    except Exception as error:  # A malformed schema raises anything from KeyError to RecursionError.
        raise ValueError(f"This is not a valid Avro schema ({type(error).__name__}: {error}). Correct it.") from None


def refusal(namespace: str, key: bytes, misfit: Misfit) -> Fault:
    return Fault(
        "schema_mismatch",
        f"{namespace}: document {key[:200].decode(errors='replace')} does not fit `avro.schema`: "
        f"its field {'.'.join(misfit.path)[:300]!r} {misfit.why}.",
        "Widen the schema, leave the field out with `fields`, or set `onError: dead_letter` to go on without it.",
    )


class DocumentWriter:
    """`demanded` are top-level fields that a document must have, although the schema allows null."""

    def __init__(self, schema: Schema, style: Style = Style.RELAXED, demanded: Collection[str] = ()) -> None:
        if schema.get("type") != "record" or not isinstance(schema.get("fields"), list):
            raise ValueError('Expected a record: {"type": "record", "name": ..., "fields": [...]}.')
        self._style = style
        self._definitions: dict[str, Any] = {}
        self._named: dict[str, Writers] = {}
        self._places: dict[str, list[Place]] = {}
        whole = parsed(schema, self._definitions)
        self.write = self._record(whole, demanded)[Kind.DOCUMENT]
        self._plan = avro_plan(nodes_of(whole, style, self._places))

    def write_batch(self, events: list[bytes], member: str) -> list[bytes | None]:
        """The document that each event has under this name. None leaves it to `write`, as for every misfit."""
        return self._plan.write(events, member) if self._plan else [None] * len(events)

    def _writers(self, schema: Any) -> Writers:
        if isinstance(schema, list):
            return self._union(schema)
        if isinstance(schema, str):
            return self._named.get(schema) or scalar_writers({"type": schema}, self._style)
        match schema["type"]:
            case "record":
                return self._record(schema)
            case "array":
                items = self._writers(schema["items"])
                return {Kind.ARRAY: lambda data: blocks([_written(items, *each) for each in walk(data)])}
            case "map":
                values = self._writers(schema["values"])
                return {Kind.DOCUMENT: lambda data: _map(values, data)}
            case "enum" | "fixed":
                return self._define(schema["name"], scalar_writers(schema, self._style))
        return scalar_writers(schema, self._style)

    def _define(self, name: str, writers: Writers) -> Writers:
        if name != legal_full_name(name):
            raise ValueError(f"{name!r} is not a legal Avro name. Use {legal_full_name(name)!r}.")
        self._named[name] = writers
        return writers

    def _union(self, branches: list[Any]) -> Writers:
        types = [each.get("name", each["type"]) if isinstance(each, dict) else each for each in branches]
        if not types or any(isinstance(each, list) or types.count(each) > 1 for each in types):
            raise ValueError("A union is empty, holds a union, or has one type twice. Avro allows none of these.")
        choices: dict[int, list[tuple[bytes, Callable[[bytes], bytes]]]] = {}
        for index, branch in enumerate(branches):
            for kind, write in self._writers(branch).items():
                choices.setdefault(kind, []).append((long(index), write))
        return {kind: _first_fit(each) for kind, each in choices.items()}

    def _record(self, schema: Schema, demanded: Collection[str] = ()) -> Writers:
        places: dict[bytes, tuple[int, Writers]] = {}
        absent: list[bytes | None] = []

        def write(document: bytes) -> bytes:
            parts, seen = absent.copy(), 0
            for name, kind, data in walk(document):
                if name not in places:
                    raise Misfit("is not in the schema", _shown(name))
                index, writers = places[name]
                if seen & (bit := 1 << index):
                    raise Misfit("occurs twice", _shown(name))
                parts[index], seen = _written(writers, name, kind, data), seen | bit
            try:
                return b"".join(parts)  # type: ignore[arg-type]
            except TypeError:
                raise Misfit("is missing and has no default", _shown(list(places)[parts.index(None)])) from None

        # Defined before its fields, which may refer to it.
        defined = self._define(schema["name"], {Kind.DOCUMENT: write})
        names = [each["name"] for each in schema["fields"]]
        self._places[schema["name"]] = []
        for index, field in enumerate(schema["fields"]):
            source, writers = _source_name(field), dict(self._writers(field["type"]))
            if source in places or names.count(field["name"]) > 1:
                raise ValueError(f"Record {schema['name']} has the field {field['name']!r} twice. Keep one.")
            if field["name"] in demanded:
                del writers[Kind.NULL]
            places[source] = index, writers
            absent.append(self._default(field, writers))
            self._places[schema["name"]].append(Place(source, absent[-1], field["name"] in demanded))
        return defined

    def _default(self, field: Schema, writers: Writers) -> bytes | None:
        if field.get("default") is None:
            return writers[Kind.NULL](b"") if Kind.NULL in writers else None
        type_, default, written = field["type"], field["default"], BytesIO()
        if isinstance(type_, list):
            # A default is of the union's first type.
            type_ = type_[0]
            written.write(long(0))
        if isinstance(default, str) and (type_["type"] if isinstance(type_, dict) else type_) in ("bytes", "fixed"):
            default = default.encode("latin-1")
        holder = {"type": "record", "name": "", "fields": [{"name": "value", "type": type_}]}
        try:
            already_parsed = holder | {"__fastavro_parsed": True, "__named_schemas": self._definitions}
            schemaless_writer(written, already_parsed, {"value": default})
        except Exception:
            raise ValueError(f"The default of the field {field['name']!r} is not of its type. Correct it.") from None
        return written.getvalue()


def _source_name(field: Schema) -> bytes:
    name = str(field["name"])
    if field["name"] != legal_name(name):
        cure = f'Write "name": "{legal_name(name)}", and give MongoDB\'s name for it in "{SOURCE_NAME}".'
        raise ValueError(f"{name!r} is not a legal name for an Avro field. {cure}")
    return str(field.get(SOURCE_NAME, name)).encode()


def _written(writers: Writers, name: bytes, kind: int, data: bytes) -> bytes:
    if kind not in writers:
        raise Misfit(f"is of BSON type {Kind(kind).name.lower()}, which its Avro type does not take", _shown(name))
    try:
        return writers[kind](data)
    except Misfit as misfit:
        misfit.path.insert(0, _shown(name))
        raise


def _map(values: Writers, document: bytes) -> bytes:
    entries: dict[bytes, bytes] = {}
    for name, kind, data in walk(document):
        if name in entries:
            raise Misfit("occurs twice", _shown(name))
        entries[name] = string(checked_utf8(name)) + _written(values, name, kind, data)
    return blocks(list(entries.values()))


def _first_fit(choices: list[tuple[bytes, Callable[[bytes], bytes]]]) -> Callable[[bytes], bytes]:
    *earlier, (last_branch, last) = choices

    def write(data: bytes) -> bytes:
        for branch, writer in earlier:
            try:
                return branch + writer(data)
            except Misfit:
                continue
        return last_branch + last(data)

    return write


def _shown(name: bytes) -> str:
    return name.decode(errors="replace")
