"""Evaluates a query's plain conditions on raw BSON. `native/src/matching/` gives the same verdicts."""

import math
import struct
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from mongezium.codec.rawbson import Kind, items, string_content, walk
from mongezium.codec.transcode import ENCODER, Style, extract

# Of a condition's nesting, and of the steps in a path.
MAX_DEPTH = 64

# None leaves the document to MongoDB.
Verdict = bool | None
# A kind, which is the same for all numbers, and what orders the values of that kind.
_Plain = tuple[int, Any]
_NULL: _Plain = (Kind.NULL, b"")


class Condition(NamedTuple):
    """The first three operators join the `inner` conditions. The others test what `path` leads to."""

    operator: Literal["all", "any", "none", "exists", "among", "below", "above"]
    path: tuple[str, ...] = ()
    # RAW values, for which `plain` has an answer.
    values: tuple[bytes, ...] = ()
    inner: tuple["Condition", ...] = ()


class Matcher(Protocol):
    def verdicts(self, documents: list[bytes], within: Sequence[str] = ()) -> list[Verdict]:
        """Whether the document at `within` matches, in each of these. None also where there is no such document."""


def matcher(condition: Condition) -> Matcher:
    if ENCODER == "python":
        return Reference(condition)
    from mongezium.codec import _native

    made: Matcher = _native.Matcher(condition)
    return made


class Reference:
    def __init__(self, condition: Condition) -> None:
        self._condition = condition
        self._inner = [Reference(each) for each in condition.inner]
        self._values = {found for each in condition.values if (found := plain(each))}
        self._takes_null = _NULL in self._values

    def verdicts(self, documents: list[bytes], within: Sequence[str] = ()) -> list[Verdict]:
        found = extract(documents, [(tuple(within), Style.RAW)])
        return [self._verdict(each[1:]) if each and each[0] == Kind.DOCUMENT else None for (each,) in found]

    def _verdict(self, document: bytes) -> Verdict:
        inner = (each._verdict(document) for each in self._inner)
        match self._condition.operator:
            case "all":
                return _not(_any(map(_not, inner)))
            case "any":
                return _any(inner)
            case "none":
                return _not(_any(inner))
        return self._in_document(document, self._condition.path)

    def _in_document(self, document: bytes, path: tuple[str, ...]) -> Verdict:
        wanted, rest = path[0].encode(), path[1:]
        found = [bytes([kind]) + data for name, kind, data in walk(document) if name == wanted]
        if len(found) != 1:
            return None if found else self._takes_null
        value, kind = found[0], found[0][0]
        if not rest and self._condition.operator == "exists":
            return None if kind == Kind.UNDEFINED else True
        if not rest:
            return _any(map(self._of_value, items(value) if kind == Kind.ARRAY else found))
        if kind == Kind.ARRAY:
            # MongoDB's releases and engines differ on what is missing inside an array.
            return None if self._takes_null else _any(self._in_item(each, rest) for each in items(value))
        return self._in_document(value[1:], rest) if kind == Kind.DOCUMENT else self._takes_null

    def _in_item(self, item: bytes, path: tuple[str, ...]) -> Verdict:
        if item[0] == Kind.DOCUMENT:
            return self._in_document(item[1:], path)
        return None if item[0] == Kind.ARRAY else False

    def _of_value(self, raw: bytes) -> Verdict:
        if (value := plain(raw)) is None:
            return None
        if self._condition.operator == "among":
            return value in self._values
        [bound] = self._values
        return value[0] == bound[0] and (value < bound if self._condition.operator == "below" else value > bound)


def plain(raw: bytes) -> _Plain | None:
    """None for a value that MongoDB may hold equal to one of another type, by rules of its own."""
    kind, data = raw[0], raw[1:]
    match kind:
        case Kind.INT32 | Kind.INT64 | Kind.DATE:
            return kind if kind == Kind.DATE else Kind.DOUBLE, int.from_bytes(data, "little", signed=True)
        case Kind.DOUBLE:
            [number] = struct.unpack("<d", data)
            return None if math.isnan(number) else (kind, number)
        case Kind.STRING:
            return kind, string_content(data)
        case Kind.DECIMAL | Kind.SYMBOL | Kind.UNDEFINED:
            return None
    return kind, data


def _any(verdicts: Iterable[Verdict]) -> Verdict:
    """One that holds settles it, whatever is in doubt about the others."""
    found = set(verdicts)
    return True if True in found else None if None in found else False


def _not(verdict: Verdict) -> Verdict:
    return None if verdict is None else not verdict
