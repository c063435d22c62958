"""Which topics `mongezium tail` follows, and their records."""

import re
import sys
import time
from collections.abc import Iterator, Sequence

import typer
from confluent_kafka import Message
from pymongo.errors import PyMongoError

from mongezium.capture.spec import FeedSpec
from mongezium.cli.views.terminal import printable
from mongezium.errors import TransientFault
from mongezium.errors.redaction import redact
from mongezium.errors.rules import explain
from mongezium.kafka.follow import Follower
from mongezium.kafka.settings import KafkaSettings
from mongezium.mongo.catalog import list_namespaces
from mongezium.mongo.connection import Connections
from mongezium.records import Format
from mongezium.registry import Mapping, Registry, RegistryError, expressions
from mongezium.registry.connector import Connector, file_connectors, listed_connectors, listed_problems
from mongezium.registry.names import PLACEHOLDER
from mongezium.streams.spec import written_by

_REFRESH_SECONDS = 2.0


class Selection:
    """The topics that `names` stand for. A pattern's are those of the collections that MongoDB lists."""

    def __init__(self, registry: Registry, names: Sequence[str]) -> None:
        self.registry = registry
        self._connections = Connections()
        self._connectors = file_connectors(registry)
        mappings = [each.mapping for each in self._connectors]
        for name, listed in listed_connectors(registry).items():
            if not listed.connector and name in names:
                raise RegistryError(listed.problems)
        for problem in () if names else listed_problems(registry):
            print(f"Not followed: {problem}", file=sys.stderr)
        named = [each for each in mappings if each.name in names or not names]
        parts = [each for each in registry.parts if each.name in names or not names]
        if silent := [each.name for each in parts if each.name in names and not each.to_topic]:
            raise typer.BadParameter(f'Part "{silent[0]}" has no `toTopic`. Name a part that has one.')
        for each in (each for each in named if each.routed):
            hint = f"Each record of {each.name} names its own topic. Name the topics to follow."
            print(printable(hint), file=sys.stderr)
        self._wanted = set(names) - {each.name for each in named} - {each.name for each in parts}
        self._wanted |= {each.to_topic for each in parts if each.to_topic}
        for name in self._wanted - {topic for each in registry.parts for topic in written_by(each)}:
            if not any(_could_write(mapping, name) for mapping in mappings):
                known = ", ".join([each.name for each in mappings] + [each.name for each in registry.parts]) or "none"
                raise typer.BadParameter(printable(f'No mapping or mapped topic is named "{name}". Mappings: {known}.'))
        self._followed = [each for each in self._connectors if each.mapping in named and not each.mapping.routed]
        self._formats: dict[str, list[Format]] = {}

    def topics(self) -> set[str]:
        # A dropped collection's topic stays, since its last records may be yet to come.
        self._wanted |= {
            each.mapping.topic_for(*namespace) for each in self._followed for namespace in self._namespaces(each)
        }
        return self._wanted

    def formats(self, topic: str) -> list[Format]:
        """Those of the mappings that may have written to this topic."""
        if topic not in self._formats:
            self._formats[topic] = [
                FeedSpec(
                    each.mapping, each.mongo, "db", "collection", topic, schema_registry=each.schema_registry
                ).new_format()
                for each in self._connectors
                if _could_write(each.mapping, topic) and not each.mapping.pipeline
            ]
        return self._formats[topic]

    def _namespaces(self, connector: Connector) -> list[tuple[str, str]]:
        mapping = connector.mapping
        if mapping.namespace_pattern is None:
            db, _, collection = (mapping.namespace or "").partition(".")
            return [(db, collection)]
        try:
            listed = list_namespaces(self._connections[connector.mongo])
        except PyMongoError as error:
            cause = f"{mapping.name}: its collections cannot be listed. {explain(error).cause}"
            raise TransientFault("tail_listing", cause, "Check the MongoDB connection, or name the topics.") from None
        return [namespace for namespace in listed if mapping.matches(*namespace)]


def _could_write(mapping: Mapping, topic: str) -> bool:
    if mapping.routed or topic == mapping.debezium.transaction_topic:
        return True
    if mapping.namespace_pattern is None:
        db, _, collection = (mapping.namespace or "").partition(".")
        return topic == mapping.topic_for(db, collection)
    pattern = r"[a-zA-Z0-9._-]+".join(map(re.escape, PLACEHOLDER.split(mapping.topic)[::2]))
    return bool(mapping.topic_rewrites or "topic" in mapping.effects or expressions.fullmatch(pattern, topic))


def records(selection: Selection, from_beginning: bool) -> Iterator[list[Message]]:
    """Batches of records, often empty, without end."""
    with Follower(KafkaSettings.of(selection.registry)) as follower:
        topics = selection.topics()
        notice = _notice(topics, follower.follow(topics, from_beginning))
        while True:
            print(notice, file=sys.stderr, flush=True)
            shown = notice
            while notice == shown:
                refresh_at = time.monotonic() + _REFRESH_SECONDS
                while time.monotonic() < refresh_at:
                    yield follower.poll()
                notice = _refresh(follower, selection)


def _refresh(follower: Follower, selection: Selection) -> str:
    try:
        topics = selection.topics()
        # All of a topic that appears while we watch is news.
        return _notice(topics, follower.follow(topics, from_beginning=True))
    except TransientFault as fault:
        return printable(redact(f"{fault.cause} Still trying."))


def _notice(topics: set[str], missing: set[str]) -> str:
    following = [f"Following {', '.join(sorted(topics - missing))}."] if topics - missing else []
    waiting = [f"Waiting for {', '.join(sorted(missing))} to be created."] if missing else []
    return " ".join(following + waiting) or "No collection is mapped yet. Waiting for one."
