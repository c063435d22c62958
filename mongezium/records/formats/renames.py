"""A mapping's `fields.rename`. As in Debezium, a renamed field moves to the end of its document."""

from collections.abc import Iterator
from typing import NamedTuple

from mongezium.codec import rawbson
from mongezium.codec.rawbson import Kind
from mongezium.errors import Fault
from mongezium.records.base import Binding, Encoded, Format
from mongezium.records.formats.wrapper import Wrapper
from mongezium.records.keys import key_text

_DOCUMENT = bytes([Kind.DOCUMENT])
_IMAGES = ("fullDocument", "fullDocumentBeforeChange")


class _Taken(Exception):
    """The document has a field of the new name already."""


class _Rename(NamedTuple):
    steps: tuple[str, ...]
    name: str

    def in_value(self, value: bytes, depth: int = 0) -> bytes:
        """`value` is what the first `depth` steps lead to."""
        if value[0] == Kind.ARRAY:
            return rawbson.array(self.in_value(each, depth) for each in _items(value))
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
            members["removedFields"] = rawbson.array(map(self._in_text, _items(removed)))
        if truncated := members.get("truncatedArrays"):
            entries = (rawbson.elements(each[1:]) for each in _items(truncated))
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
            raise _Taken(f"`{'.'.join(self.steps)}` cannot be renamed, since it has a field `{self.name}` already")
        members[new] = members.pop(old)


class Renames(Wrapper):
    def __init__(self, inner: Format, binding: Binding) -> None:
        super().__init__(inner, binding)
        assert binding.mapping.fields
        self._namespace = binding.namespace
        self._renames = [_Rename(tuple(path.split(".")), name) for path, name in binding.mapping.fields.rename.items()]

    def encode(self, events: list[bytes]) -> Encoded:
        renamed, taken = list(events), {}
        for index, event in enumerate(events):
            try:
                renamed[index] = self._renamed(event)
            except _Taken as reason:
                taken[index] = reason
        encoded = self.inner.encode(renamed)
        for index, why in taken.items():
            cause = f"{self._namespace}: in the document with key {key_text(encoded.keys[index])[:200]}, {why}."
            cure = "Choose another name, or exclude that field. Or set `onError: dead_letter` to go on without it."
            encoded.refuse(index, Fault("rename_failed", cause, cure))
        return encoded

    def _renamed(self, event: bytes) -> bytes:
        fields = rawbson.elements(event)
        for rename in self._renames:
            fields |= {name: rename.in_value(fields[name]) for name in _IMAGES if name in fields}
            if (description := fields.get("updateDescription", b""))[:1] == _DOCUMENT:
                fields["updateDescription"] = rename.in_description(description)
        if shown := fields.get("shown"):
            # What `eventPipeline` made of the event.
            fields["shown"] = _DOCUMENT + self._renamed(shown[1:])
        return rawbson.document(fields)


def _names_in(path: str) -> list[tuple[int, str]]:
    """The steps of an update's path that are not places in arrays, each with its index."""
    return [(index, step) for index, step in enumerate(path.split(".")) if not (index and step.isdecimal())]


def _items(array: bytes) -> Iterator[bytes]:
    return (bytes([kind]) + data for _, kind, data in rawbson.walk(array[1:]))
