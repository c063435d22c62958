"""A connector's config as a file has it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from mongezium.connect.plugin import NAME, Config, PropertyFinding
from mongezium.registry.problems import Place, RegistryError
from mongezium.registry.text.document import Document
from mongezium.registry.values import scalar_text

State = Literal["RUNNING", "PAUSED", "STOPPED"]


@dataclass
class WrittenConfig:
    document: Document = field(repr=False)
    # Where its properties are in the document, and where those are that it has from elsewhere in it.
    within: Place
    places: dict[str, Place] = field(default_factory=dict)
    # As text, with its secrets and placeholders.
    config: Config = field(default_factory=dict, repr=False)
    # From `initial_state`, or from Strimzi's `state` or `pause`.
    state: State = "RUNNING"

    @property
    def name(self) -> str:
        return self.config[NAME]

    def take(self, properties: dict[str, Any]) -> None:
        for key, value in properties.items():
            if isinstance(text := scalar_text(value), str):
                self.config[str(key)] = text
            elif value is not None:
                cure = "Write a list with commas, and JSON inside a string."
                self.document.report((*self.within, key), f"A property is text. {cure}")

    def refusal(self, findings: Iterable[PropertyFinding]) -> RegistryError:
        """With the line of each property, or for a missing one that of the config."""
        document = replace(self.document, problems=[])
        for name, message in findings:
            places = (self.places.get(name, (*self.within, name)), *([self.within] if self.within[1:] else []))
            offset = next((document.offsets[each] for each in places if each in document.offsets), None)
            document.report((name,), message, offset)
        return document.error()
