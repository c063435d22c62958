"""What is wrong with a registry, and where."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

from mongezium.errors import Fault
from mongezium.errors.redaction import redact

Place = tuple[str | int, ...]
Finding = tuple[Place, str]


@dataclass(frozen=True)
class Problem:
    """`line` and `column` count from 1, and are None for settings that were not read from text."""

    file: str
    line: int | None
    column: int | None
    place: str
    message: str

    def __str__(self) -> str:
        where = self.file if self.line is None else f"{self.file}:{self.line}:{self.column}"
        return printable(": ".join(part for part in (where, self.place, self.message) if part))


class RegistryError(Fault):
    """Everything that is wrong with one registry. Each problem's message holds its own cure."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("registry_invalid", "\n".join(map(str, self.problems)), "Correct the registry.")

    def __str__(self) -> str:
        return self.cause


def dotted(place: Place) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).removeprefix(".")


def printable(text: str) -> str:
    """Spell out control and invisible characters, so that they are seen and not obeyed by a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def quoted(value: object) -> str:
    """A user's value, short enough for a message. It is redacted first: a cut secret would not be found."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = printable(redact(str(value)))
    return f'"{text[:80]}..."' if len(text) > 80 else f'"{text}"'


def folded(word: str) -> str:
    return "".join(each for each in word.lower() if each.isalnum())


def nearest(word: str, valid: Iterable[str]) -> str | None:
    spellings = {folded(each): each for each in valid}
    near = difflib.get_close_matches(folded(word[:100]), spellings, n=1)
    return spellings[near[0]] if near else None


def suggestion(word: str, valid: Iterable[str], noun: str) -> str:
    """The nearest valid spelling of `word`, or the valid ones if none is near."""
    valid = list(valid)
    if near := nearest(word, valid):
        return f'Did you mean "{near}"?'
    return f"Valid {noun}: {', '.join(valid[:30]) or 'none'}."
