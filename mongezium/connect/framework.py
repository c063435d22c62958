"""What Kafka Connect itself reads of any connector.

A plugin reads its own properties first, which are those for which `is_framework` is false. Once the mapping has its
`format`, `topic`, `tombstone` and collections, it calls `read_framework`, and fits its format to the converters.
"""

import re

from mongezium.connect.converters import CLASSES, Converter, Converters, read_converters, set_converter
from mongezium.connect.plugin import VERSION, Config, Definition, Draft
from mongezium.connect.producer import PREFIX, SERVERS
from mongezium.connect.reading import NO_EFFECT, Reader
from mongezium.connect.transforms import matches_every_topic, read_transforms
from mongezium.registry import java_regex
from mongezium.registry.problems import quoted

__all__ = ["DEFINITIONS", "NAMES", "Converter", "Converters", "is_framework", "read_framework", "set_converter"]

_DEAD_LETTERS = "errors.deadletterqueue.topic.name"
_GROUPS = "topic.creation.groups"
_FAMILIES = ("key.converter", "value.converter", "header.converter", "transforms", "predicates", "config.providers")
_PREFIXES = (
    *(f"{each}." for each in _FAMILIES),
    *("topic.creation.", "producer.override.", "consumer.override.", "admin.override."),
)
_WITHOUT_EFFECT = (
    *("errors.retry.timeout", "errors.retry.delay.max.ms", "errors.log.enable", "errors.log.include.messages"),
    *("errors.deadletterqueue.topic.replication.factor", "errors.deadletterqueue.context.headers.enable"),
    *("transaction.boundary", "transaction.boundary.interval.ms", "offsets.storage.topic", "config.action.reload"),
    *("tasks.max.enforce", "offset.flush.interval.ms", "offset.flush.timeout.ms"),
    *("offset.storage.file.filename", "plugin.path"),
)

_GROUP = "Kafka Connect"
DEFINITIONS = (
    *(
        definition
        for role in ("key", "value")
        for definition in (
            Definition(f"{role}.converter", "By default, JsonConverter.", choices=tuple(CLASSES), group=_GROUP),
            Definition(f"{role}.converter.schemas.enable", "For JsonConverter.", "BOOLEAN", False, "true", (), _GROUP),
        )
    ),
    Definition("header.converter", "By default, SimpleHeaderConverter.", group=_GROUP),
    Definition(VERSION, "The version of the connector whose records and offsets to write.", group=_GROUP),
    Definition("transforms", "The aliases of the transforms, in order.", group=_GROUP),
    Definition("predicates", "The aliases of the predicates.", group=_GROUP),
    Definition("topic.creation.default.partitions", "For a missing topic.", "INT", default="-1", group=_GROUP),
    Definition("topic.creation.default.replication.factor", "For a missing topic.", "INT", default="-1", group=_GROUP),
    Definition(
        "errors.tolerance", "`all` needs a dead-letter topic.", "STRING", False, "none", ("none", "all"), _GROUP
    ),
    Definition(_DEAD_LETTERS, "Where a stub goes for each record that cannot be delivered.", group=_GROUP),
    Definition("exactly.once.support", "`required` is refused by a worker that delivers at least once.", group=_GROUP),
)
NAMES = frozenset((*(each.name for each in DEFINITIONS), *_FAMILIES, *_WITHOUT_EFFECT, "bootstrap.servers"))


def is_framework(name: str) -> bool:
    return name in NAMES or name.startswith(_PREFIXES)


def read_framework(config: Config, draft: Draft) -> Converters:
    """Also sets `topicRewrites`, `onError` and how topics are created, and for Avro the encoding."""
    reader = Reader(config, draft)
    read_transforms(reader)
    _read_topic_creation(reader)
    _read_errors(reader)
    _read_clients(reader)
    draft.exactly_once = reader.choice("exactly.once.support", "requested", "required") == "required"
    for name in config:
        if name in _WITHOUT_EFFECT or name.startswith(("consumer.override.", "admin.override.")):
            reader.warn(name, NO_EFFECT)
    return read_converters(reader)


def _read_topic_creation(reader: Reader) -> None:
    groups = [each for each in reader.items(_GROUPS) if each != "default"]
    chosen = next((group for group in groups if _holds_the_topics(reader, group)), "default")
    for name in reader.under("topic.creation."):
        if name not in ("groups", "enable") and not name.startswith(tuple(f"{each}." for each in ("default", *groups))):
            reader.warn(f"topic.creation.{name}", f"`{_GROUPS}` does not list this group, so it has no effect.")
    settings = reader.under("topic.creation.default.") | reader.under(f"topic.creation.{chosen}.")
    counts = {
        "partitions": settings.pop("partitions", None),
        "replicationFactor": settings.pop("replication.factor", None),
    }
    config = {name: text for name, text in settings.items() if name not in ("include", "exclude")}
    wanted = {key: value for key, value in (counts | {"config": config}).items() if value}
    # Without `topic.creation.*`, Connect leaves it to the broker, whose defaults these are.
    reader.draft.create_topics = wanted or True
    reader.draft.properties |= {
        "createTopics.partitions": f"topic.creation.{chosen}.partitions",
        "createTopics.replicationFactor": f"topic.creation.{chosen}.replication.factor",
    }


def _holds_the_topics(reader: Reader, group: str) -> bool:
    verdicts: list[bool | None] = []
    for name in (f"topic.creation.{group}.include", f"topic.creation.{group}.exclude"):
        try:
            patterns = [java_regex.pattern(each) for each in reader.items(name)]
        except ValueError as error:
            reader.refuse(name, str(error))
            return False
        verdicts.append(matches_every_topic(patterns, reader.draft))
    included, excluded = verdicts
    if included is False or excluded:
        return False
    if None in verdicts:
        cause = f"A connector creates all of its topics alike, and the group {quoted(group)} may hold only some."
        reader.refuse(_GROUPS, f"{cause} Create its topics yourself and remove it, or give it a connector of its own.")
    return True


def _read_errors(reader: Reader) -> None:
    tolerant = reader.choice("errors.tolerance", "none", "all") == "all"
    if tolerant and reader.text(_DEAD_LETTERS):
        reader.set("onError", "dead_letter", "errors.tolerance")
        reader.set("deadLetterTopic", reader.text(_DEAD_LETTERS), _DEAD_LETTERS)
    elif tolerant:
        cause = "No record is skipped without a trace: one that cannot be delivered stops the connector."
        reader.warn("errors.tolerance", f"{cause} Set `{_DEAD_LETTERS}` to go on past it.")
    elif reader.text(_DEAD_LETTERS):
        reader.warn(_DEAD_LETTERS, "This has no effect without `errors.tolerance=all`.")


def _read_clients(reader: Reader) -> None:
    for name, text in reader.under("producer.override.").items():
        if re.fullmatch(r"partitioner\.(class|ignore\.keys)|interceptor\.classes|(key|value)\.serializer", name):
            if text.strip().lower() not in ("", "false"):
                cause = "This would change the records or their partitions, and cannot run here."
                reader.refuse(f"producer.override.{name}", f"{cause} Remove it.")
        else:
            reader.draft.producer[name] = text
    if (servers := reader.text(SERVERS)) and SERVERS not in reader.draft.producer:
        reader.draft.producer[SERVERS] = servers
        reader.draft.properties[PREFIX + SERVERS] = SERVERS
