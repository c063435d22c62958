"""The small languages in which the options of Kafka's transforms are written. Each function raises ValueError."""

import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BeforeValidator

from mongezium.registry.problems import quoted
from mongezium.registry.values import Scalar

# What Java trims from the ends of a text.
BLANKS = "".join(map(chr, range(33)))
_DATE_LETTERS = "GyYMLwWDdFEuaHkKhmsSzZX"
_DATE_TOKEN = re.compile(r"(?P<letter>[a-zA-Z])(?P=letter)*|''|'(?P<quoted>(?:[^']|'')*+)'|[^a-zA-Z']")
# A step in backticks ends at the first unescaped backtick that a dot or the end follows.
_PATH_STEP = re.compile(r"(?:`(?P<quoted>.*?)(?<!\\)`|(?!`)(?P<plain>[^.]*))(?P<dot>\.|\Z)", re.S)


def _split(given: object) -> object:
    if isinstance(given, str):
        return given.split(",") if given.strip() else []
    return [given] if isinstance(given, int | float) else given


def _some(items: tuple[str, ...]) -> tuple[str, ...]:
    if not items:
        raise ValueError("This is empty. Give it at least one entry.")
    return items


def _filled(text: str) -> str:
    if not text:
        raise ValueError("This is empty. Give it a value.")
    return text


# Kafka Connect trims every option.
Trimmed = Annotated[Scalar, AfterValidator(lambda text: text.strip(BLANKS))]
_Entry = Annotated[Scalar, AfterValidator(str.strip)]
Filled = Annotated[Trimmed, AfterValidator(_filled)]
Names = Annotated[tuple[_Entry, ...], BeforeValidator(_split, json_schema_input_type=list[str] | str)]
SomeNames = Annotated[Names, AfterValidator(_some)]


def _joined(given: object) -> object:
    return [f"{left}:{right}" for left, right in given.items()] if isinstance(given, dict) else _split(given)


# Each entry is `left:right`. YAML and JSON may have an object instead.
Pairs = Annotated[tuple[_Entry, ...], BeforeValidator(_joined, json_schema_input_type=list[str] | dict[str, str] | str)]


def field_path(text: str) -> tuple[str, ...]:
    """The steps of a path in the field syntax V2: a.b, or `a.b`.c for a name with a dot."""
    steps, at = [], 0
    while step := _PATH_STEP.match(text, at):
        steps.append(step["plain"] if step["quoted"] is None else step["quoted"].replace("\\`.", "`."))
        if not step["dot"]:
            return tuple(steps)
        at = step.end()
    raise ValueError(f"{quoted(text)} has a backtick that nothing closes. Close it before a dot, or at the end.")


class DateField(NamedTuple):
    letter: str
    width: int


def date_pattern(text: str) -> tuple[DateField | str, ...]:
    """The fields and the literal texts of a pattern for Java's SimpleDateFormat."""
    parts, at = list[DateField | str](), 0
    while at < len(text):
        if not (token := _DATE_TOKEN.match(text, at)):
            raise ValueError(f"{quoted(text)} has a quote that nothing closes. Write '' for a quote itself.")
        at, letter = token.end(), token["letter"]
        if not letter:
            parts.append((token["quoted"] or token[0]).replace("''", "'"))
        elif letter not in _DATE_LETTERS or token[0].startswith("XXXX"):
            raise ValueError(f"{token[0]} means nothing to SimpleDateFormat. Put plain text in quotes, as in 'T'.")
        else:
            parts.append(DateField(letter, len(token[0])))
    return tuple(parts)


def _checked_dates(text: str) -> str:
    date_pattern(text)
    return text


DatePattern = Annotated[Trimmed, AfterValidator(_checked_dates)]
