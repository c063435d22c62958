"""Renames fields in raw change events. `native/src/project/rename.rs` does the same.

As in Debezium, a renamed field moves to the end of its document.
"""

from typing import NamedTuple

from mongezium.codec import rawbson
from mongezium.codec.rawbson import Kind
from mongezium.codec.transcode import ENCODER

_DOCUMENT = bytes([Kind.DOCUMENT])
_IMAGES = ("fullDocument", "fullDocumentBeforeChange")


class Taken(Exception):
    """The document has a field of the new name already."""


class Rename(NamedTuple):
    steps: tuple[str, ...]
    name: str

    def in_value(self, value: bytes, depth: int = 0) -> bytes:
        """`value` is what the first `depth` steps lead to."""
        if value[0] == Kind.ARRAY:
            return rawbson.array(self.in_value(each, depth) for each in rawbson.items(value))
        if value[0] != Kind.DOCUMENT or (step := self.steps[depth]) not in (members := rawbson.elements(value[1:])):
            return value
        if depth + 1 < len(self.steps):
            members[step] = self.in_value(members[step], depth + 1)
        else:
            self._move(members, step, self.name)
        return _DOCUMENT + rawbson.document(members)

    def in_description(self, description: bytes) -> bytes:
        members = rawbson.elements(description[1:])
        if updated := members.get("updatedFields"):
            members["updatedFields"] = self._in_updated(rawbson.elements(updated[1:]))
        if removed := members.get("removedFields"):
            members["removedFields"] = rawbson.array(map(self._in_text, rawbson.items(removed)))
        if truncated := members.get("truncatedArrays"):
            entries = (rawbson.elements(each[1:]) for each in rawbson.items(truncated))
            members["truncatedArrays"] = rawbson.array(
                _DOCUMENT + rawbson.document(each | {"field": self._in_text(each["field"])}) for each in entries
            )
        return _DOCUMENT + rawbson.document(members)

    def _in_updated(self, updated: dict[str, bytes]) -> bytes:
        for path in list(updated):
            names = tuple(name for _, name in _names_in(path))
            if len(names) < len(self.steps) and names == self.steps[: len(names)]:
                updated[path] = self.in_value(updated[path], len(names))
            elif (renamed := self._in_path(path)) != path:
                self._move(updated, path, renamed)
        return _DOCUMENT + rawbson.document(updated)

    def _in_text(self, text: bytes) -> bytes:
        path = rawbson.string_content(text[1:]).decode(errors="replace")
        return text if (renamed := self._in_path(path)) == path else rawbson.raw(renamed)

    def _in_path(self, path: str) -> str:
        leading = _names_in(path)[: len(self.steps)]
        if tuple(name for _, name in leading) != self.steps:
            return path
        steps = path.split(".")
        steps[leading[-1][0]] = self.name
        return ".".join(steps)

    def _move(self, members: dict[str, bytes], old: str, new: str) -> None:
        if new in members:
            raise Taken(f"`{'.'.join(self.steps)}` cannot be renamed, since it has a field `{self.name}` already")
        members[new] = members.pop(old)


class Renamer:
    def __init__(self, renames: list[Rename]) -> None:
        self._renames = renames
        self._native = None
        # BSON cannot hold such a name, which the reference says of the first document that would need it.
        if ENCODER == "native" and not any("\0" in each.name for each in renames):
            from mongezium.codec import _native

            self._native = _native.Renamer(renames)

    def apply(self, events: list[bytes]) -> tuple[list[bytes], dict[int, Taken]]:
        """The events, and by index why some of them are left as they were."""
        made = self._native.apply(events) if self._native else [None] * len(events)
        renamed, taken = list(events), {}
        for index, each in enumerate(made):
            try:
                renamed[index] = each or self.reference(events[index])
            except Taken as reason:
                taken[index] = reason
        return renamed, taken

    def reference(self, event: bytes) -> bytes:
        fields = rawbson.elements(event)
        for rename in self._renames:
            fields |= {name: rename.in_value(fields[name]) for name in _IMAGES if name in fields}
            if (description := fields.get("updateDescription", b""))[:1] == _DOCUMENT:
                fields["updateDescription"] = rename.in_description(description)
        if shown := fields.get("shown"):
            # What `eventPipeline` made of the event.
            fields["shown"] = _DOCUMENT + self.reference(shown[1:])
        return rawbson.document(fields)


def _names_in(path: str) -> list[tuple[int, str]]:
    """The steps of an update's path that are not places in arrays, each with its index."""
    return [(index, step) for index, step in enumerate(path.split(".")) if not (index and step.isdecimal())]
