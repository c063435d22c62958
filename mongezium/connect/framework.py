"""What Kafka Connect itself reads of any connector.

A plugin reads its own properties first, which are those for which `is_framework` is false. Once the mapping has its
`format`, `topic`, `tombstone` and collections, it calls `read_framework`, and fits its format to the converters.
"""

import re
from dataclasses import dataclass
from typing import Any, Literal

from mongezium.connect.avro import read_avro_converter
from mongezium.connect.plugin import Config, Definition, Draft
from mongezium.connect.reading import NO_EFFECT, Reader
from mongezium.connect.transforms import matches_every_topic, read_transforms
from mongezium.registry import java_regex
from mongezium.registry.formats.converters import ConverterSettings
from mongezium.registry.problems import quoted

Role = Literal["key", "value"]
Kind = Literal["json", "string", "bytes", "avro"]

_CONVERTERS: dict[str, Kind] = {
    "org.apache.kafka.connect.json.JsonConverter": "json",
    "org.apache.kafka.connect.storage.StringConverter": "string",
    "org.apache.kafka.connect.converters.ByteArrayConverter": "bytes",
    "io.confluent.connect.avro.AvroConverter": "avro",
}
_HEADER_CONVERTER = "org.apache.kafka.connect.storage.SimpleHeaderConverter"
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
    *("tasks.max.enforce", "connector.plugin.version", "offset.flush.interval.ms", "offset.flush.timeout.ms"),
    *("offset.storage.file.filename", "plugin.path"),
)

_GROUP = "Kafka Connect"
DEFINITIONS = (
    *(
        definition
        for role in ("key", "value")
        for definition in (
            Definition(f"{role}.converter", "By default, JsonConverter.", choices=tuple(_CONVERTERS), group=_GROUP),
            Definition(f"{role}.converter.schemas.enable", "For JsonConverter.", "BOOLEAN", False, "true", (), _GROUP),
        )
    ),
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


@dataclass(frozen=True)
class Converter:
    kind: Kind
    # Whether JsonConverter wraps each record in `schema` and `payload`.
    schemas: bool = False
    decimal_format: Literal["base64", "numeric"] = "base64"
    replace_null_with_default: bool = True
    # What writes the values that are not bytes, for Debezium's BinaryDataConverter.
    delegate: "Converter | None" = None

    @property
    def settings(self) -> ConverterSettings:
        return ConverterSettings.model_validate(self.written)

    @property
    def written(self) -> dict[str, Any]:
        """As an entry of a mapping's `converters`."""
        options = {
            "schemas": self.schemas or None,
            "decimalFormat": None if self.decimal_format == "base64" else self.decimal_format,
            "replaceNullWithDefault": None if self.replace_null_with_default else False,
            "delegate": self.delegate and self.delegate.written,
        }
        return {"type": self.kind} | {key: value for key, value in options.items() if value is not None}


@dataclass(frozen=True)
class Converters:
    key: Converter
    value: Converter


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
    reader.choice("header.converter", _HEADER_CONVERTER, "SimpleHeaderConverter")
    for name in config:
        if name in _WITHOUT_EFFECT or name.startswith(("consumer.override.", "admin.override.", "header.converter.")):
            reader.warn(name, NO_EFFECT)
    return Converters(_converter(reader, "key"), _converter(reader, "value"))


def _converter(reader: Reader, role: Role) -> Converter:
    name = f"{role}.converter"
    given = reader.text(name)
    if not given:
        # Connect reads a converter's options only from where the converter is named.
        cause = "This is not set, and the old worker's setting is unknown, so JsonConverter with schemas is assumed."
        ignored = f" As in Kafka Connect, `{name}.*` has no effect without it." if reader.under(f"{name}.") else ""
        reader.warn(name, f"{cause}{ignored} Copy `{name}` and its options from the worker's properties.")
        return Converter("json", schemas=True)
    kind = next((kind for each, kind in _CONVERTERS.items() if given in _spellings(each)), None)
    if kind is None:
        supported = "JsonConverter, StringConverter, ByteArrayConverter or AvroConverter"
        reader.refuse(name, f"{quoted(given)} is not supported. Use {supported}.")
        return Converter("json")
    if kind == "avro":
        read_avro_converter(role, reader.under(f"{name}."), reader.draft)
        return Converter(kind)
    for option in reader.under(f"{name}."):
        if kind == "string" and option == "converter.encoding":
            reader.choice(f"{name}.{option}", "UTF-8", "UTF8")
        elif kind == "json" and option == "decimal.format":
            reader.choice(f"{name}.{option}", "BASE64")
        elif kind == "json" and option == "replace.null.with.default":
            reader.choice(f"{name}.{option}", "true")
        elif kind == "json" and option.startswith("schema") and not option.startswith(("schema.reg", "schemas.cache")):
            reader.refuse_unknown([f"{name}.{option}"], [f"{name}.schemas.enable"])
        else:
            reader.warn(f"{name}.{option}", "This changes nothing in what the converter writes.")
    return Converter(kind, kind == "json" and reader.flag(f"{name}.schemas.enable", default=True))


def _spellings(class_name: str) -> tuple[str, ...]:
    short = class_name.rpartition(".")[2]
    return class_name, short, short.removesuffix("Converter")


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
    if servers := reader.text("bootstrap.servers"):
        reader.draft.producer.setdefault("bootstrap.servers", servers)
