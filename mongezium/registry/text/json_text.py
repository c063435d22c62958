"""Reads JSON with comments and trailing commas. The standard parser has neither, nor positions."""

import json
import re
from collections.abc import Iterator
from typing import Any

from mongezium.registry.problems import Place, RegistryError
from mongezium.registry.text.document import Document, number

NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_BLANK = re.compile(r"(?:[\s\ufeff]+|(?://|#)[^\n]*|/\*.*?\*/)*+", re.S)
_STRING = re.compile(r'"(?:[^"\\\n]+|\\.)*+"')
_WORDS = {"true": True, "false": False, "null": None}


def looks_like_json(text: str) -> bool:
    return text.startswith(("{", "["), _after_blanks(text, 0))


def read_json(document: Document) -> Any:
    reader = _Reader(document)
    value = reader.value(())
    if reader.peek():
        raise reader.expected((), "the end of the file")
    return value


def _after_blanks(text: str, offset: int) -> int:
    blank = _BLANK.match(text, offset)
    return blank.end() if blank else offset


class _Reader:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.text = document.text
        self.offset = 0

    def peek(self) -> str:
        self.offset = _after_blanks(self.text, self.offset)
        return self.text[self.offset : self.offset + 1]

    def value(self, place: Place) -> Any:
        first = self.peek()
        self.document.enter_value(place, self.offset)
        if first == "{":
            return self.members(place)
        if first == "[":
            return [self.value((*place, index)) for index, _ in enumerate(self.items(place, "]"))]
        if first == '"':
            return self.string(place)
        if digits := NUMBER.match(self.text, self.offset):
            self.offset = digits.end()
            return number(digits[0])
        for word, meaning in _WORDS.items():
            if self.text.startswith(word, self.offset):
                self.offset += len(word)
                return meaning
        raise self.expected(place, "a value (text goes in straight double quotes)")

    def members(self, place: Place) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for _ in self.items(place, "}"):
            start = self.offset
            if self.peek() != '"':
                raise self.expected(place, "a key in straight double quotes")
            key = self.string(place)
            self.document.enter_key((*place, key), start, repeated=key in members)
            if self.peek() != ":":
                raise self.expected(place, "a colon")
            self.offset += 1
            members[key] = self.value((*place, key))
        return members

    def items(self, place: Place, closer: str) -> Iterator[None]:
        """Stop at the start of each item, for the caller to read it."""
        self.offset += 1
        while self.peek() != closer:
            yield
            if self.peek() == ",":
                self.offset += 1
            elif self.peek() != closer:
                raise self.expected(place, f"a comma or {closer}")
        self.offset += 1

    def string(self, place: Place) -> str:
        match = _STRING.match(self.text, self.offset)
        if not match:
            raise self.expected(place, "this text to have a closing quote on the same line")
        try:
            text: str = json.loads(match[0], strict=False) if "\\" in match[0] else match[0][1:-1]
        except json.JSONDecodeError as error:
            self.offset += error.pos
            raise self.expected(place, r"a valid escape (write a backslash as \\)") from None
        self.offset = match.end()
        return text

    def expected(self, place: Place, what: str) -> RegistryError:
        ending = ", but the file ends" if self.offset >= len(self.text) else ""
        return self.document.refusal(place, f"Not valid JSON: expected {what}{ending}.", self.offset)
