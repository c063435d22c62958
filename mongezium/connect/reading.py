"""Reads properties as Kafka Connect does, and notes in the draft what is wrong with them."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from mongezium.connect import ignored
from mongezium.connect.plugin import Config, Draft
from mongezium.connect.versions import named_version
from mongezium.registry.formats.versions import numbers_of
from mongezium.registry.problems import quoted, suggestion

NO_EFFECT = "This tunes the Java connector, and has no effect here."
_OWNER = re.compile(r"^(?:(transform|predicate)s\.[^.]*|(?:key|value|header)\.(converter))\.")


@dataclass(frozen=True)
class Reader:
    """An empty property counts as unset. A wrong one is refused, and its default is read in its place."""

    config: Config
    draft: Draft

    @cached_property
    def version(self) -> str | None:
        """That of the connector that these properties were written for, if they name it."""
        if not (named := named_version(self.config, self.draft.from_debezium)):
            return None
        name, given = named
        try:
            numbers_of(given)
        except ValueError as error:
            self.warn(name, f"{error} Until then, the config is read as one that names no version.")
            return None
        return given

    def refuse(self, name: str, message: str) -> None:
        if (name, message) not in self.draft.findings:
            self.draft.findings.append((name, message))

    def warn(self, name: str, message: str) -> None:
        if (name, message) not in self.draft.warnings:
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
        """The real connector ignores what it does not know, and so do its transforms, predicates and converters.

        Both are whole names of properties. Call this once the mapping has its collections.
        """
        for name in names:
            if name not in known:
                owner = _OWNER.match(name)
                cause = f"The {owner[1] or owner[2] if owner else 'connector'} has no such property, and ignores it."
                self.warn_ignored(name, cause, ignored.hint(name, known, self.config), ignored.nearest(name, known))

    def warn_ignored(self, name: str, cause: str, cure: str | None = None, meant: str | None = None) -> None:
        """If the property looks like an attempt to select or hide something, this says loudly what will be sent.

        `meant` is the property that it misspells.
        """
        sent = (meant and self._consequence(meant)) or self._consequence(name) if self.text(name) else None
        self.warn(name, " ".join(filter(None, (sent and ignored.LOUD, cause, sent, cure))))

    def _consequence(self, name: str) -> str | None:
        option = _OWNER.sub("", name)
        if option == "type" and name.startswith("transforms."):
            return ignored.consequence_of_unlisted(self.text(name))
        return ignored.consequence(option, self.draft, of_transform=option != name)
