"""A small text file, however an editor saved it, and parsed settings that remember where each one was written."""

import codecs
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mongezium.errors.redaction import redact
from mongezium.registry.problems import Place, Problem, RegistryError, dotted

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 32
MAX_VALUES = 100_000


class WrittenFloat(float):
    """A number that keeps its spelling, so that a password or version such as 1.10 stays as written."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


@dataclass
class Document:
    source: str
    text: str = ""
    data: Any = None
    offsets: dict[Place, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    values: int = 0

    def report(self, place: Place, message: str, offset: int | None = None) -> None:
        """Note a problem at `offset`, or else at the nearest part of `place` that the text has."""
        if offset is None:
            parents = (place[:length] for length in range(len(place), -1, -1))
            offset = next((self.offsets[each] for each in parents if each in self.offsets), None)
        line = None if offset is None else self.line_of(offset)
        column = None if offset is None else offset - self.text.rfind("\n", 0, offset)
        self.problems.append(Problem(self.source, line, column, redact(dotted(place)), redact(message)))
        if len(self.problems) == 1000:
            raise self.refusal((), "Only the first 1,000 problems are listed.", len(self.text))

    def refusal(self, place: Place, message: str, offset: int | None = None) -> RegistryError:
        """The error for a problem past which nothing can be read."""
        self.report(place, message, offset)
        return self.error()

    def error(self) -> RegistryError:
        return RegistryError(sorted(self.problems, key=lambda each: (each.line or 0, each.column or 0)))

    def line_of(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def enter_key(self, place: Place, offset: int, repeated: bool) -> None:
        if repeated:
            first = self.line_of(self.offsets[place])
            self.report(place, f"Duplicate key: it is also on line {first}. Keep one of them.", offset)
        self.offsets[place] = offset

    def enter_value(self, place: Place, offset: int | None) -> None:
        if offset is not None and (not place or isinstance(place[-1], int)):
            self.offsets[place] = offset
        self.values += 1
        if len(place) > MAX_DEPTH:
            raise self.refusal((), f"Nested more than {MAX_DEPTH} levels deep, which is the limit.", offset)
        if self.values > MAX_VALUES:
            message = f"More than {MAX_VALUES:,} values (aliases count in full), which is the limit."
            raise self.refusal((), message, offset)

    def admit(self, value: object, place: Place, offset: int | None = None) -> None:
        """Hold an already built value to the limits."""
        self.enter_value(place, offset)
        if isinstance(value, dict | list | tuple):
            for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
                self.admit(inner, (*place, step), offset)


def number(text: str) -> int | float:
    is_whole = text.removeprefix("-").isdigit() and len(text) < 20 and text != "-0"
    return int(text) if is_whole else WrittenFloat(text)


_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


def read_text(path: Path) -> str:
    """The text without a byte-order mark and with plain newlines, or a ValueError with cause and cure."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ValueError(f"Cannot be read: {error.strerror}. Check the path and its permissions.") from None
    if len(content) > MAX_BYTES:
        raise ValueError(f"Larger than {MAX_BYTES // 2**20} MiB, which is the limit.")
    encoding = next((name for marks, name in _MARKS if content.startswith(marks)), "utf-8-sig")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"Line {line} is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise ValueError("Not text: it holds zero bytes. Save the file as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
