"""Reads each connector by itself, as if there were no other."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mongezium.connect import access
from mongezium.connect.files import strimzi
from mongezium.connect.files.file import configs_in
from mongezium.connect.files.written import WrittenConfig
from mongezium.connect.plugin import CLASS, NAME, Config
from mongezium.connect.translation import Translation
from mongezium.registry import Problem, Registry, RegistryError
from mongezium.registry.connector import Connector, FileConnector, dormant_connector
from mongezium.registry.loading import is_connector, is_resource, read_document
from mongezium.registry.problems import printable, quoted
from mongezium.registry.relations import MAPPINGS, MAPPINGS_ALIAS
from mongezium.registry.text.document import Document
from mongezium.worker.connector_files.paths import encodable

Translate = Callable[[str, Config], Translation]

_REGISTRY_KEYS = (MAPPINGS, MAPPINGS_ALIAS, "connectors", "parts", "persistence", "stream")


def is_registry(data: object) -> bool:
    return isinstance(data, dict) and not is_connector(data) and any(key in data for key in _REGISTRY_KEYS)


class Reader:
    def __init__(self, registry: Registry, translate: Translate) -> None:
        self.registry = registry
        self.connectors: list[FileConnector] = []
        # The files and folders whose connectors are not known.
        self.unreadable: dict[Path, tuple[Problem, ...]] = {}
        # For such a file: a connector that does nothing but show the problems, under the likeliest name.
        self.guesses: dict[Path, FileConnector] = {}
        self.notes: list[str] = []
        self._translate = translate

    def read_file(self, path: Path) -> None:
        data = None
        try:
            document = read_document(path)
            if is_registry(data := document.data):
                self.notes.append(f"{path}: This is a registry and no connector, so it is passed over.")
            else:
                _report_misspelt_kinds(document)
                self.connectors += [self._read(each, path) for each in configs_in(document, path, self.notes)]
        except RegistryError as error:
            self._refuse(path, _name_in(data) or path.stem, map(_for_connector, error.problems))

    def read_inline(self, registry: Document, index: int, data: dict[str, Any]) -> None:
        within, path = ("connectors", index), Path(registry.source)
        offsets = {place[2:]: offset for place, offset in registry.offsets.items() if place[:2] == within}
        document = Document(registry.source, registry.text, data, offsets)
        try:
            # With no file of its own, it has no name to fall back on.
            configs = configs_in(document, Path(), self.notes)
            if not all(each.name for each in configs):
                raise document.refusal(within, 'A config that is written in place needs a "name". Add it.')
            self.connectors += [self._read(each, path) for each in configs]
        except RegistryError as error:
            self._refuse(path, _name_in(data) or f"connectors[{index}]", error.problems)

    def pass_over(self, secret_files: Iterable[Path]) -> None:
        """A file of secrets may lie among the connectors that read it."""
        real = set(map(os.path.realpath, secret_files))
        for path in [each for each in self.guesses if os.path.realpath(each) in real]:
            del self.unreadable[path], self.guesses[path]

    def renewed(self, earlier: FileConnector) -> Connector | None:
        """A connector's last valid version, with the present registry and secrets if it works with those."""
        with suppress(RegistryError), access.trusted(earlier.file.parent):
            return self._translate(earlier.name, earlier.config).connector(self.registry)
        return earlier.connector

    def _read(self, written: WrittenConfig, path: Path) -> FileConnector:
        translation = None
        with access.trusted(path.parent):
            secrets = tuple(_secret_files(written.config, path.parent))
            found = FileConnector(written.name, path, written.config, written.state, secret_files=secrets)
            try:
                translation = self._translate(written.name, written.config)
                connector = translation.connector(self.registry)
                return replace(found, connector=connector, warnings=connector.warnings)
            except RegistryError as error:
                problems = written.refusal((each.place, each.message) for each in error.problems).problems
        shown = {encodable(key): encodable(text) for key, text in written.config.items()}
        found = replace(found, name=printable(written.name).strip() or path.stem, config=shown)
        if translation is None:
            return replace(found, problems=problems)
        dormant = dormant_connector(translation.mapping, translation.draft.url, self.registry)
        return replace(found, problems=problems, dormant=dormant, warnings=translation.warnings())

    def _refuse(self, path: Path, name: str, problems: Iterable[Problem]) -> None:
        found = self.unreadable[path] = (*self.unreadable.get(path, ()), *problems)
        # Clients such as AKHQ cannot list a connector that has no class.
        self.guesses[path] = FileConnector(name, path, {NAME: name, CLASS: "unknown"}, problems=found)


def _report_misspelt_kinds(document: Document) -> None:
    """Passed over as another resource, such a one would stop its connector with no more than a warning."""
    resources = strimzi.resources_in(replace(document, problems=[]), document.data, ())
    for place, each in resources if is_resource(document.data) else ():
        has_class = isinstance(each.get("spec"), dict) and "class" in each["spec"]
        if has_class and each["kind"] != "KafkaConnector" and "strimzi.io" in str(each.get("apiVersion")):
            message = f"{quoted(each['kind'])} has a connector's `class`. Write KafkaConnector."
            document.report(("kind",), message, document.offsets.get((*place, "kind")))


def _name_in(data: object) -> str | None:
    holders = (data, data.get("config"), data.get("metadata")) if isinstance(data, dict) else ()
    names = (each.get(NAME) for each in holders if isinstance(each, dict))
    return next((each for each in names if isinstance(each, str) and each.strip() and each.isprintable()), None)


def _for_connector(problem: Problem) -> Problem:
    if problem.message.startswith("The file is empty."):
        return replace(problem, message="The file is empty. Write a connector's config in it, or delete it.")
    return problem


def _secret_files(config: Config, folder: Path) -> Iterator[Path]:
    """Also those that are missing, so that a worker notices when they come."""
    for text in config.values():
        for provider, subject in access.PLACEHOLDER.findall(text):
            with suppress(ValueError):
                if (path := access.reference(provider, subject).path) and "\0" not in path:
                    yield (folder / path).absolute()
