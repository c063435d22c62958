"""A typed schema that every document of a sample fits."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from mongezium.codec.rawbson import Kind, walk
from mongezium.records.serialisers.avro.binary import Schema, field, legal_full_name, legal_name
from mongezium.records.serialisers.avro.scalars import JSON, UUID_SUBTYPE, Misfit, checked_utf8
from mongezium.records.serialisers.avro.typed import SOURCE_NAME

# An object with more names than this is taken for a map, whose names are data.
_MOST_FIELDS = 200
# Deeper values become JSON, since a schema nests several times as deep as its documents.
_MOST_LEVELS = 8
_EXACT_IN_DOUBLE = 2**53
_SORTS: dict[int, str] = {
    **dict.fromkeys((Kind.OBJECT_ID, Kind.DECIMAL, Kind.STRING), "string"),
    **dict.fromkeys((Kind.INT32, Kind.INT64), "long"),
    **{Kind.DOUBLE: "double", Kind.BOOL: "boolean", Kind.BINARY: "bytes", Kind.DATE: "date", Kind.NULL: "null"},
    **{Kind.DOCUMENT: "record", Kind.ARRAY: "array"},
}


class _Place:
    """What the sample holds at one path."""

    def __init__(self) -> None:
        self.sorts: set[str] = set()
        self.wide = False
        self.members: defaultdict[bytes, _Place] = defaultdict(_Place)

    def see(self, kind: int, data: bytes, level: int) -> None:
        sort = _SORTS.get(kind, "other")
        if kind == Kind.BINARY and data[4] == UUID_SUBTYPE and len(data) == 21:
            sort = "string"
        elif kind == Kind.STRING and not _is_text(data[4:]):
            sort = "other"
        elif kind == Kind.INT64:
            self.wide |= abs(int.from_bytes(data, "little", signed=True)) > _EXACT_IN_DOUBLE
        elif kind in (Kind.DOCUMENT, Kind.ARRAY):
            members = list(walk(data))
            names = {name for name, _, _ in members}
            if level > _MOST_LEVELS or (level and (len(names) < len(members) or not all(map(_is_text, names)))):
                sort, members = "other", []
            for name, member_kind, member in members:
                self.members[name if kind == Kind.DOCUMENT else b""].see(member_kind, member, level + 1)
        self.sorts.add(sort)

    def type(self, name: str, taken: set[str]) -> object:
        sorts = self.sorts - {"null"}
        if sorts == {"long", "double"} and not self.wide:
            return "double"
        match list(sorts):
            case ["string" | "long" | "double" | "boolean" | "bytes" as simple]:
                return simple
            case ["date"]:
                return {"type": "long", "logicalType": "timestamp-millis"}
            case ["array"]:
                items = self.members[b""]
                type_ = items.type(name, taken)
                return {"type": "array", "items": ["null", type_] if "null" in items.sorts else type_}
            case ["record"] if 0 < len(self.members) <= _MOST_FIELDS:
                return self.record(name, taken)
        return {"type": "string", JSON: True}

    def record(self, name: str, taken: set[str]) -> Schema:
        name, fields = _unused(name, taken), []
        sources = {source.decode(errors="replace"): place for source, place in self.members.items()}
        legal = {source for source in sources if source == legal_name(source)}
        used = set(legal)
        for source, place in sorted(sources.items()):
            own = source if source in legal else _unused(legal_name(source), used)
            made = field(own, ["null", place.type(f"{name}_{own}", taken)])
            fields.append(made if source in legal else made | {SOURCE_NAME: source})
        return {"type": "record", "name": name, "fields": fields}


def propose(db: str, collection: str, documents: Iterable[bytes]) -> Schema:
    """Every field is optional, since a sample cannot show that one is always there."""
    root = _Place()
    for document in documents:
        root.see(Kind.DOCUMENT, document, 0)
    head = {"type": "record", "name": "Document", "namespace": legal_full_name(f"{db}.{collection}")}
    return head | root.record("Document", set())


def _unused(name: str, taken: set[str]) -> str:
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    taken.add(chosen := next(each for each in candidates if each not in taken))
    return chosen


def _is_text(content: bytes) -> bool:
    try:
        checked_utf8(content)
    except Misfit:
        return False
    return True
