"""Takes values out of raw change events, wherever they can be. `native/src/project/hide.rs` does the same."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import bson

from mongezium.codec import rawbson
from mongezium.codec.rawbson import Kind
from mongezium.codec.transcode import ENCODER

_MASK = rawbson.raw("***")
_DOCUMENT = bytes([Kind.DOCUMENT])
_IMAGES = ("fullDocument", "fullDocumentBeforeChange")


@dataclass
class Rule:
    """What becomes of one value. An array's elements each follow the array's rule."""

    # Whether what `inner` does not name is sent.
    sent: bool
    masked: bool = False
    inner: dict[bytes, "Rule"] = field(default_factory=dict)

    @property
    def dropped(self) -> bool:
        return not (self.sent or self.masked or self.inner)

    def below(self, name: bytes) -> "Rule":
        return self if self.masked else self.inner.get(name) or (SENT if self.sent else _DROPPED)

    def applied(self, value: bytes) -> bytes | None:
        if self.masked:
            return _MASK
        if self.inner and value[0] == Kind.DOCUMENT:
            return _DOCUMENT + rawbson.join(self._members(value[1:]))
        if self.inner and value[0] == Kind.ARRAY:
            return rawbson.array(filter(None, map(self.applied, rawbson.items(value))))
        return value if self.sent else None

    def _members(self, document: bytes) -> Iterator[tuple[bytes, bytes]]:
        for name, kind, data in rawbson.walk(document):
            rule = self
            # A field that is called `a.b` is hidden like the `b` in `a`.
            for step in name.split(b"."):
                rule = rule.below(step)
            if value := rule.applied(bytes([kind]) + data):
                yield name, value


SENT, _DROPPED = Rule(True), Rule(False)


class Hider:
    def __init__(self, root: Rule) -> None:
        """`root` is the rule of a whole document, and is not changed afterwards."""
        self._root = root
        self._native = None
        if ENCODER == "native":
            from mongezium.codec import _native

            self._native = _native.Hider(flattened(root))

    def apply(self, events: list[bytes]) -> list[bytes]:
        made = self._native.apply(events) if self._native else [None] * len(events)
        return [each or self.reference(event) for each, event in zip(made, events, strict=True)]

    def reference(self, raw: bytes) -> bytes:
        event = rawbson.elements(raw)
        for name in (*_IMAGES, "documentKey"):
            if event.get(name, b"")[:1] == _DOCUMENT:
                event[name] = self._root.applied(event[name]) or b""
        if description := event.get("updateDescription"):
            event["updateDescription"] = _DOCUMENT + rawbson.document(self._description(description[1:]))
        return rawbson.document(event)

    def _description(self, raw: bytes) -> dict[str, bytes]:
        members = rawbson.elements(raw)
        exact = rawbson.elements(members["disambiguatedPaths"][1:]) if "disambiguatedPaths" in members else {}
        updated: dict[str, bytes] = {}
        shown: set[str] = set()

        def follow(path: str) -> tuple[Rule, str]:
            rule, reached = self._follow(_steps(path, exact.get(path)))
            if rule.masked and reached != path:
                # What happens inside a masked value is as secret as the value.
                updated[reached] = _MASK
                return _DROPPED, reached
            if not rule.dropped:
                shown.add(path)
            return rule, reached

        removed = [each for each in rawbson.items(members.get("removedFields")) if not follow(_text(each))[0].dropped]
        for path, value in _members_of(members.get("updatedFields")):
            rule = follow(path)[0]
            if kept := rule.applied(value):
                updated[path] = kept
            elif rule.inner:
                # It no longer holds what is included, so it has left the document that is sent.
                removed.append(rawbson.raw(path.encode(errors="surrogateescape").decode(errors="replace")))
        truncated = []
        for each in rawbson.items(members.get("truncatedArrays")):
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

    def _follow(self, steps: Iterable[str | int]) -> tuple[Rule, str]:
        """The rule for an update's path, and how much of the path led to it."""
        rule, taken = self._root, []
        for step in steps:
            if rule.masked:
                break
            taken.append(str(step))
            for name in step.encode(errors="surrogateescape").split(b".") if isinstance(step, str) else ():
                rule = rule.below(name)
        return rule, ".".join(taken)


def flattened(root: Rule) -> list[tuple[bool, bool, dict[bytes, int]]]:
    """Each rule, with its inner ones as places in this list."""
    rules, flat = [root], []
    for rule in rules:
        flat.append((rule.sent, rule.masked, {name: place for place, name in enumerate(rule.inner, len(rules))}))
        rules += rule.inner.values()
    return flat


def _steps(path: str, disambiguated: bytes | None) -> list[str | int]:
    """Names, and as integers the places in arrays. MongoDB says so where digits are a name."""
    if disambiguated:
        return [
            _text(each) if each[0] == Kind.STRING else int(bson.decode(rawbson.document({"n": each}))["n"])
            for each in rawbson.items(disambiguated)
        ]
    first, *rest = path.split(".")
    return [first, *(int(step) if step.isdecimal() and str(int(step)) == step else step for step in rest)]


def _members_of(document: bytes | None) -> Iterable[tuple[str, bytes]]:
    return rawbson.elements(document[1:]).items() if document else ()


def _text(value: bytes) -> str:
    return rawbson.string_content(value[1:]).decode(errors="surrogateescape")
