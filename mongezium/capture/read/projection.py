"""A mapping's `fields`: takes values out of raw change events, wherever an event can hold them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import bson

from mongezium.codec import rawbson
from mongezium.codec.rawbson import Kind
from mongezium.registry.options.selection import Fields

_MASK = rawbson.raw("***")
_DOCUMENT = bytes([Kind.DOCUMENT])
_IMAGES = ("fullDocument", "fullDocumentBeforeChange")


@dataclass
class _Rule:
    """What becomes of one value. An array's elements each follow the array's rule."""

    # Whether what `inner` does not name is sent.
    sent: bool
    masked: bool = False
    inner: dict[bytes, "_Rule"] = field(default_factory=dict)

    @property
    def dropped(self) -> bool:
        return not (self.sent or self.masked or self.inner)

    def below(self, name: bytes) -> "_Rule":
        return self if self.masked else self.inner.get(name) or (_SENT if self.sent else _DROPPED)

    def applied(self, value: bytes) -> bytes | None:
        if self.masked:
            return _MASK
        if self.inner and value[0] == Kind.DOCUMENT:
            return _DOCUMENT + rawbson.join(self._members(value[1:]))
        if self.inner and value[0] == Kind.ARRAY:
            return rawbson.array(filter(None, map(self.applied, _items(value))))
        return value if self.sent else None

    def _members(self, document: bytes) -> Iterator[tuple[bytes, bytes]]:
        for name, kind, data in rawbson.walk(document):
            rule = self
            # A field that is called `a.b` is hidden like the `b` in `a`.
            for step in name.split(b"."):
                rule = rule.below(step)
            if value := rule.applied(bytes([kind]) + data):
                yield name, value


_SENT, _DROPPED = _Rule(True), _Rule(False)


class Projection:
    def __init__(self, fields: Fields) -> None:
        self._root = _Rule(fields.include is None)
        # Longer paths first, so that a shorter one, which covers them, has the last word.
        for path in sorted(() if fields.include is None else (*fields.include, "_id"), key=len, reverse=True):
            self._set(path, _Rule(True))
        for path in sorted(fields.exclude, key=len, reverse=True):
            self._set(path, _Rule(False))
        for path in fields.mask:
            if not (rule := self._rule_of(path)).dropped and not rule.masked:
                self._set(path, _Rule(False, masked=True))

    def hides(self, path: str) -> bool:
        return self._rule_of(path) != _SENT

    def event(self, event: dict[str, bytes]) -> dict[str, bytes]:
        for name in (*_IMAGES, "documentKey"):
            if event.get(name, b"")[:1] == _DOCUMENT:
                event[name] = self._root.applied(event[name]) or b""
        if description := event.get("updateDescription"):
            event["updateDescription"] = _DOCUMENT + rawbson.document(self._description(description[1:]))
        return event

    def _set(self, path: str, rule: _Rule) -> None:
        *parents, last = path.encode().split(b".")
        holder = self._root
        for name in parents:
            holder = holder.inner.setdefault(name, _Rule(holder.sent))
        holder.inner[last] = rule

    def _rule_of(self, path: str) -> _Rule:
        rule = self._root
        for name in path.encode().split(b"."):
            rule = rule.below(name)
        return rule

    def _description(self, raw: bytes) -> dict[str, bytes]:
        members = rawbson.elements(raw)
        exact = rawbson.elements(members["disambiguatedPaths"][1:]) if "disambiguatedPaths" in members else {}
        updated: dict[str, bytes] = {}
        shown: set[str] = set()

        def follow(path: str) -> tuple[_Rule, str]:
            rule, reached = self._follow(_steps(path, exact.get(path)))
            if rule.masked and reached != path:
                # What happens inside a masked value is as secret as the value.
                updated[reached] = _MASK
                return _DROPPED, reached
            if not rule.dropped:
                shown.add(path)
            return rule, reached

        removed = [each for each in _items(members.get("removedFields")) if not follow(_text(each))[0].dropped]
        for path, value in _members_of(members.get("updatedFields")):
            rule = follow(path)[0]
            if kept := rule.applied(value):
                updated[path] = kept
            elif rule.inner:
                # It no longer holds what is included, so it has left the document that is sent.
                removed.append(rawbson.raw(path.encode(errors="surrogateescape").decode(errors="replace")))
        truncated = []
        for each in _items(members.get("truncatedArrays")):
            rule, reached = follow(_text(rawbson.elements(each[1:])["field"]))
            if rule.masked:
                updated[reached] = _MASK
            elif not rule.dropped:
                truncated.append(each)
        rebuilt = {
            "updatedFields": _DOCUMENT + rawbson.document(updated),
            "removedFields": rawbson.array(removed),
            "truncatedArrays": rawbson.array(truncated),
            "disambiguatedPaths": _DOCUMENT + rawbson.document({path: exact[path] for path in exact if path in shown}),
        }
        # A member that a later MongoDB adds could hold anything, so it is left out.
        return {name: rebuilt[name] for name in members if name in rebuilt}

    def _follow(self, steps: Iterable[str | int]) -> tuple[_Rule, str]:
        """The rule for an update's path, and how much of the path led to it."""
        rule, taken = self._root, []
        for step in steps:
            if rule.masked:
                break
            taken.append(str(step))
            for name in step.encode(errors="surrogateescape").split(b".") if isinstance(step, str) else ():
                rule = rule.below(name)
        return rule, ".".join(taken)


def _steps(path: str, disambiguated: bytes | None) -> list[str | int]:
    """Names, and as integers the places in arrays. MongoDB says so where digits are a name."""
    if disambiguated:
        return [
            _text(each) if each[0] == Kind.STRING else int(bson.decode(rawbson.document({"n": each}))["n"])
            for each in _items(disambiguated)
        ]
    first, *rest = path.split(".")
    return [first, *(int(step) if step.isdecimal() and str(int(step)) == step else step for step in rest)]


def _members_of(document: bytes | None) -> Iterable[tuple[str, bytes]]:
    return rawbson.elements(document[1:]).items() if document else ()


def _items(array: bytes | None) -> list[bytes]:
    return [bytes([kind]) + data for _, kind, data in rawbson.walk(array[1:])] if array else []


def _text(value: bytes) -> str:
    return rawbson.string_content(value[1:]).decode(errors="surrogateescape")
