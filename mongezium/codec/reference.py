"""The Python encoder: the readable reference, the native one's oracle, and the fallback without Rust."""

from collections.abc import Sequence
from typing import Any

from mongezium.codec.java import DIALECTS, JavaSpeller
from mongezium.codec.rawbson import Kind, boolean, string_content, walk
from mongezium.codec.spelling import Speller
from mongezium.codec.style import Column, Style

_Value = tuple[int, bytes]
_Fields = dict[bytes, _Value]


def split(document: bytes, path: tuple[str, ...]) -> list[bytes]:
    """The documents of the array at `path`."""
    found = _find(document, _fields(document), path)
    if found is None or found[0] != Kind.ARRAY:
        raise ValueError("there is no array at that path")
    items = list(walk(found[1]))
    if any(kind != Kind.DOCUMENT for _, kind, _ in items):
        raise ValueError("the array holds something other than documents")
    return [data for _, _, data in items]


def extract(documents: list[bytes], columns: Sequence[Column]) -> list[tuple[Any, ...]]:
    """One row per document and one cell per column; None where a path is missing."""
    columns = [(path, Style(style)) for path, style in columns]
    return [_row(document, columns) for document in documents]


def _row(document: bytes, columns: Sequence[Column]) -> tuple[Any, ...]:
    top = _fields(document)
    cells: list[object] = []
    damaged = False
    for path, style in columns:
        if style is Style.DAMAGED:
            cells.append(damaged)
            continue
        found = _find(document, top, path)
        if style in DIALECTS:
            java = JavaSpeller(style)
            cells.append(None if found is None or found[0] == Kind.NULL else java.spell(*found).encode())
            damaged |= java.damaged
        else:
            speller = Speller(Style.KEY if style is Style.DOCUMENT_KEY else style)
            cells.append(None if found is None else _cell(*found, style, speller))
            damaged |= speller.damaged
    return tuple(cells)


def _fields(document: bytes) -> _Fields:
    fields: _Fields = {}
    for name, kind, data in walk(document):
        fields.setdefault(name, (kind, data))  # Of repeated names, MongoDB reads the first.
    return fields


def _find(document: bytes, top: _Fields, path: tuple[str, ...]) -> _Value | None:
    if not path:
        return Kind.DOCUMENT.value, document
    found = top.get(path[0].encode())
    for name in path[1:]:
        if found is None or found[0] != Kind.DOCUMENT:
            return None
        found = _fields(found[1]).get(name.encode())
    return found


def _cell(kind: int, data: bytes, style: Style, speller: Speller) -> object:
    match style:
        case Style.TEXT:
            return string_content(data).decode(errors="replace") if kind == Kind.STRING else None
        case Style.INT:
            return _integer(kind, data)
        case Style.TYPE:
            return kind
        case Style.RAW:
            return bytes([kind]) + data
        case Style.KEY | Style.DOCUMENT_KEY:
            return _key(data, style, speller) if kind == Kind.DOCUMENT else None
        case _:
            return None if kind == Kind.NULL else speller.value(kind, data).encode()


def _integer(kind: int, data: bytes) -> int | None:
    if kind == Kind.BOOL:
        return int(boolean(data))
    if kind in (Kind.INT32, Kind.INT64, Kind.DATE, Kind.TIMESTAMP):
        return int.from_bytes(data, "little", signed=kind != Kind.TIMESTAMP)
    return None


def _key(document: bytes, style: Style, speller: Speller) -> bytes | None:
    if style is Style.DOCUMENT_KEY and [name for name, _, _ in walk(document)] != [b"_id"]:
        return speller.value(Kind.DOCUMENT, document).encode()
    found = _fields(document).get(b"_id")
    if found is None:
        return None
    text = speller.value(*found, depth=1)
    return (text if found[0] == Kind.OBJECT_ID else f'{{"_id":{text}}}').encode()
