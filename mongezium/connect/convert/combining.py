"""One registry from those of several connectors."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mongezium.connect.files.written import WrittenConfig
from mongezium.connect.plugin import NAME
from mongezium.connect.producer import PREFIX, TUNING
from mongezium.registry.problems import Problem, RegistryError, printable, quoted
from mongezium.registry.relations import MAPPINGS

_APART = "Convert the two apart, or list both files in a registry's `connectors`."


@dataclass(frozen=True)
class Converted:
    written: WrittenConfig
    # Where its relative paths start.
    folder: Path
    # The registry of a worker that runs it alone, with its secrets.
    data: dict[str, Any] = field(repr=False)
    notes: list[str]

    @property
    def url(self) -> str | None:
        url: str | None = self.data.get("persistence", {}).get("url")
        return url


def combined(connectors: Sequence[Converted], notes: list[str]) -> dict[str, Any]:
    """Raises `RegistryError` where two of them differ in something that a registry has only once."""
    if len(connectors) == 1:
        return connectors[0].data
    _require_own_names(connectors)
    urls = {each.url: each.written.name for each in reversed(connectors) if each.url is not None}
    shared = len({each.url for each in connectors}) == 1
    connections = {name: {"type": "mongodb", "config": {"url": url}} for url, name in reversed(urls.items())}
    data = {
        "name": os.environ.get("MONGEZIUM_NAME") or _name(connectors),
        "persistence": connectors[0].data.get("persistence") if shared else None,
        "connections": None if shared else connections,
        "stream": {"producer": producer} if (producer := _producer(connectors, notes)) else None,
        "schemaRegistry": _schema_registry(connectors),
        "createTopics": _create_topics(connectors, notes),
        MAPPINGS: [
            each.data[MAPPINGS][0] | ({} if shared or each.url is None else {"connection": urls[each.url]})
            for each in connectors
        ],
    }
    return {key: value for key, value in data.items() if value is not None}


def _name(connectors: Sequence[Converted]) -> str:
    """One that no other set of connectors has, since deployments of one name share their state."""
    own = " ".join(sorted(each.data["name"] for each in connectors))
    return f"mongezium.connectors-{hashlib.sha256(own.encode()).hexdigest()[:8]}"


def _require_own_names(connectors: Sequence[Converted]) -> None:
    first, problems = dict[str, Converted](), list[Problem]()
    for each in connectors:
        if (other := first.setdefault(each.written.name, each)) is not each:
            cause = f"A connector in {other.written.document.source} has this name too."
            problems += each.written.refusal([(NAME, f"{cause} Rename one, or convert the two apart.")]).problems
    if problems:
        raise RegistryError(problems)


def _producer(connectors: Sequence[Converted], notes: list[str]) -> dict[str, str]:
    properties, owners = dict[str, str](), dict[str, str]()
    for each in connectors:
        for key, text in each.data.get("stream", {}).get("producer", {}).items():
            owner = quoted(owners.setdefault(key, each.written.name))
            if properties.setdefault(key, text) == text:
                continue
            cause = f"A worker has one producer, and {owner} sets this otherwise."
            if key not in TUNING:
                raise each.written.refusal([(PREFIX + key, f"{cause} Convert the two apart.")])
            notes.append(printable(f"{each.written.name}: {PREFIX}{key}: {cause} Its value is used."))
    return properties


def _schema_registry(connectors: Sequence[Converted]) -> object:
    users = [each for each in connectors if "schemaRegistry" in each.data]
    for each in users:
        if each.data["schemaRegistry"] != users[0].data["schemaRegistry"]:
            cause = f"A registry has one Schema Registry, and {quoted(users[0].written.name)} uses another."
            raise each.written.refusal([("value.converter.schema.registry.url", f"{cause} {_APART}")])
    return users[0].data["schemaRegistry"] if users else None


def _create_topics(connectors: Sequence[Converted], notes: list[str]) -> object:
    first = connectors[0]
    for each in connectors:
        if each.data.get("createTopics") != first.data.get("createTopics"):
            # A topic with another number of partitions than was meant could not be put right afterwards.
            both = f"{quoted(first.written.name)} and {quoted(each.written.name)}"
            cause = f"{both} create their topics differently, so this registry creates none."
            notes.append(f"{cause} Create them yourself, add `createTopics`, or list the files in `connectors`.")
            return None
    return first.data.get("createTopics")
