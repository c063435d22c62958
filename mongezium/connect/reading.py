"""Reads properties as Kafka Connect does, and notes in the draft what is wrong with them."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from mongezium.connect.plugin import VERSION, Config, Draft
from mongezium.registry.formats.versions import numbers_of
from mongezium.registry.problems import nearest, quoted, suggestion

NO_EFFECT = "This tunes the Java connector, and has no effect here."


@dataclass(frozen=True)
class Reader:
    """An empty property counts as unset. A wrong one is refused, and its default is read in its place."""

    config: Config
    draft: Draft

    @cached_property
    def version(self) -> str | None:
        """That of the connector that these properties were written for, if they name it."""
        if not (given := self.text(VERSION)):
            return None
        try:
            numbers_of(given)
        except ValueError as error:
            self.refuse(VERSION, str(error))
            return None
        return given

    def refuse(self, name: str, message: str) -> None:
        self.draft.findings.append((name, message))

    def warn(self, name: str, message: str) -> None:
        self.draft.warnings.append((name, message))

    def set(self, key: str, value: object, origin: str) -> None:
        """Set a key of the mapping. What the model finds wrong with it is reported for the property `origin`."""
        self.draft.mapping[key] = value
        self.draft.properties[key] = origin

    def text(self, name: str, default: str = "") -> str:
        return self.config.get(name, "").strip() or default

    def required(self, name: str) -> str:
        if not self.text(name):
            self.refuse(name, "This is required.")
        return self.text(name)

    def choice(self, name: str, default: str, *others: str) -> str:
        given, choices = self.text(name, default), (default, *others)
        if meant := next((each for each in choices if each.lower() == given.lower()), None):
            return meant
        self.refuse(name, f"{quoted(given)} is not supported. {suggestion(given, choices, 'values')}")
        return default

    def flag(self, name: str, default: bool = False) -> bool:
        return self.choice(name, *(("true", "false") if default else ("false", "true"))) == "true"

    def number(self, name: str, default: int = 0) -> int:
        given = self.text(name, str(default))
        if re.fullmatch(r"[-+]?[0-9]{1,19}", given):
            return int(given)
        self.refuse(name, f"{quoted(given)} is not a whole number.")
        return default

    def items(self, name: str) -> list[str]:
        return [item for each in self.text(name).split(",") if (item := each.strip())]

    def under(self, prefix: str) -> Config:
        return {name.removeprefix(prefix): text for name, text in self.config.items() if name.startswith(prefix)}

    def warn_unknown(self, names: Iterable[str], known: Collection[str]) -> None:
        """The real connector ignores what it does not know."""
        for name in names:
            if name not in known:
                self.warn(name, "The connector has no such property, and ignores it.")

    def refuse_unknown(self, names: Iterable[str], known: Collection[str]) -> None:
        for name in names:
            if name not in known:
                near = nearest(name, known)
                self.refuse(name, "Unknown property. " + (f'Did you mean "{near}"?' if near else "Remove it."))
