"""Reads YAML from its parser's events, so that only what JSON could say has a type.

`no`, `2024-01-31`, `0123` and `12:30` stay text, and the model decides what each key makes of them.
"""

from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from mongezium.registry.problems import Place
from mongezium.registry.text.document import Document, number
from mongezium.registry.text.json_text import NUMBER

_WORDS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("null", "Null", "NULL", "~", ""), None),
}
_TEXT_TAG = "tag:yaml.org,2002:str"


def read_yaml(document: Document) -> Any:
    try:
        return _Reader(document).only_document()
    # The parser asserts on a %YAML version that it does not know, and overflows on a wild \U escape.
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        # str(error) would quote the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        offset = mark.index if mark else getattr(error, "position", None)
        cause = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be read")
        cure = "Indent with spaces, and put text that holds punctuation in single quotes."
        if "\xa0" in document.text:
            line = document.line_of(document.text.index("\xa0"))
            cure = f"Line {line} has a no-break space: make it a plain one. {cure}"
        raise document.refusal((), f"Not valid YAML: {cause}. {cure}", offset) from None


class _Reader:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.events: Iterator[Any] = YAML(typ="safe", pure=True).parse(document.text)
        self.anchors: dict[str, Any] = {}

    def only_document(self) -> Any:
        found = None
        for event in self.events:
            if not isinstance(event, events.NodeEvent) or getattr(event, "value", None) == "":
                continue
            if found is not None:
                message = "A second YAML document starts here. Keep the registry in one."
                raise self.document.refusal((), message, event.start_mark.index)
            found = self.value(event, ())
        return found

    def value(self, event: Any, place: Place) -> Any:
        offset = event.start_mark.index
        if isinstance(event, events.AliasEvent):
            return self.alias(event.anchor, place, offset)
        self.document.enter_value(place, offset)
        if event.tag not in (None, _TEXT_TAG):
            self.document.report(place, "YAML tags are not read. Quote text that starts with !.", offset)
        value: Any
        if isinstance(event, events.MappingStartEvent):
            value = self.members(place)
        elif isinstance(event, events.SequenceStartEvent):
            value = [self.value(item, (*place, index)) for index, item in enumerate(self.items())]
        else:
            value = event.value if event.style or event.tag else _plain(event.value)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def alias(self, anchor: str, place: Place, offset: int) -> Any:
        if anchor not in self.anchors:
            message = "This alias names no anchor that ends above it. Quote text that starts with *."
            raise self.document.refusal(place, message, offset)
        self.document.admit(self.anchors[anchor], place, offset)
        return self.anchors[anchor]

    def members(self, place: Place) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key in self.items():
            if not isinstance(key, events.ScalarEvent):
                message = "A key must be plain text. Quote a value that starts with {, such as '{db}'."
                raise self.document.refusal(place, message, key.start_mark.index)
            inner = (*place, key.value)
            self.document.enter_key(inner, key.start_mark.index, repeated=key.value in members)
            members[key.value] = self.value(next(self.events), inner)
        return self.merged(members.pop("<<", []), place) | members

    def merged(self, sources: Any, place: Place) -> dict[str, Any]:
        sources = sources if isinstance(sources, list) else [sources]
        if not all(isinstance(each, dict) for each in sources):
            raise self.document.refusal((*place, "<<"), "Only objects can be merged.")
        return {key: value for each in reversed(sources) for key, value in each.items()}

    def items(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), events.CollectionEndEvent):
            yield event


def _plain(text: str) -> object:
    return number(text) if NUMBER.fullmatch(text) else _WORDS.get(text, text)
