"""A Debezium connector's topics, and the form of its records."""

import re

from mongezium.connect import framework
from mongezium.connect.debezium.older import PREFIX
from mongezium.connect.plugin import VERSION, Draft
from mongezium.connect.reading import Reader
from mongezium.registry import names
from mongezium.registry.formats.versions import is_before
from mongezium.registry.problems import quoted

MODES = (
    *("change_streams_update_full", "change_streams"),
    *("change_streams_update_full_with_pre_image", "change_streams_with_pre_image"),
)
STRATEGY = "topic.naming.strategy"
STRATEGIES = tuple(
    f"io.debezium.schema.{each}TopicNamingStrategy" for each in ("Default", "DefaultUnicode", "Schema", "SchemaUnicode")
)
ADJUSTMENT = "schema.name.adjustment.mode"
ADJUSTMENTS = ("none", "avro", "avro_unicode")
TRANSACTIONS = "provide.transaction.metadata"
HEADERS = "extended.headers.enabled"

_DELIMITER = "topic.delimiter"
_PLAIN_NAME = re.compile(r"[a-zA-Z][a-zA-Z0-9]*(\.[a-zA-Z][a-zA-Z0-9]*)*")
_AVRO_NAME = re.compile(r"[a-zA-Z_][\w.]*", re.A)


def read_topic(reader: Reader) -> None:
    strategy = reader.choice(STRATEGY, *STRATEGIES)
    escapes: names.Escapes = "unicode" if "Unicode" in strategy else "underscore"
    reader.required(PREFIX)
    prefix, delimiter = _part(reader, PREFIX, "", escapes), _part(reader, _DELIMITER, ".", escapes)
    topic = delimiter.join((prefix, "{db}", "{collection}"))
    # These strategies add a table's schema and name to the prefix, and a collection gives them neither.
    if ".Schema" in strategy and (reader.version or escapes == "unicode"):
        topic = prefix or topic
    elif ".Schema" in strategy:
        cause = f"Each collection gets a topic of its own, whereas Debezium sends all of them to {quoted(prefix)}."
        reader.warn(STRATEGY, f"{cause} Set `{VERSION}` to have that, or remove this.")
    reader.set("topic", topic, PREFIX)
    if escapes == "unicode":
        reader.set("topicEscapes", escapes, STRATEGY)


def read_records(reader: Reader) -> None:
    mode = reader.choice("capture.mode", *MODES)
    before, after = mode.endswith("pre_image"), "update_full" in mode
    post_image = reader.choice("capture.mode.full.update.type", "lookup", "post_image") == "post_image"
    options = {"serverName": reader.text(PREFIX) or None, "before": before, "after": after}
    if (delimiter := reader.text(_DELIMITER, ".")) != ".":
        options["topicDelimiter"] = delimiter
    if reader.version:
        options["version"] = reader.version
    if reader.flag(TRANSACTIONS):
        options["transactionTopic"] = _transaction_topic(reader)
    if _wants_context_headers(reader):
        options["contextHeaders"] = True
    reader.set("format", "debezium", "value.converter")
    reader.set("debezium", options, "transforms")
    reader.draft.properties |= {"debezium.serverName": PREFIX, "debezium.transactionTopic": TRANSACTIONS}
    # Neither choice alters a collection.
    reader.set("images", "when_available" if before or (after and post_image) else "lookup", "capture.mode")
    reader.set("tombstone", reader.flag("tombstones.on.delete", default=True), "tombstones.on.delete")


def fit_converters(reader: Reader, converters: framework.Converters) -> None:
    mapping = reader.draft.mapping
    for role, converter in (("key", converters.key), ("value", converters.value)):
        mapping["debezium"][f"{role}Schema"] = converter.schemas
        if (role, converter.kind) == ("key", "string"):
            mapping["debezium"]["keyString"] = True
        elif converter.kind == "bytes" and not (converter.delegate or reader.items("transforms")):
            cause = f"Debezium's {role}s are structs, on which this converter fails in Kafka Connect too."
            reader.refuse(f"{role}.converter", f"{cause} Use JsonConverter, or a transform that leaves bytes.")
        elif converter.kind in ("string", "bytes"):
            framework.set_converter(reader.draft, role, converter)
    _read_adjustment(reader)
    if "{db}" not in mapping["topic"] and (writes_names(reader.draft) or "avro" in mapping):
        cause = "With this Debezium names every schema after the prefix alone, which cannot be done here."
        reader.refuse(STRATEGY, f"{cause} Use converters that write no schema, or a RegexRouter and a new topic.")


def writes_names(draft: Draft) -> bool:
    """Whether the schemas' names are in JSON records."""
    options = draft.mapping["debezium"]
    return bool(options.get("keySchema") or options.get("valueSchema"))


def names_could_change(draft: Draft, mode: str) -> bool:
    template, escapes = draft.mapping["topic"], draft.mapping.get("topicEscapes", "underscore")
    parts = (each.partition(".") for each in draft.namespaces or ())
    topics = [names.filled_topic(template, db, collection, escapes) for db, _, collection in parts]
    return not topics or not all(map((_AVRO_NAME if mode == "avro" else _PLAIN_NAME).fullmatch, topics))


def _read_adjustment(reader: Reader) -> None:
    draft, usual = reader.draft, "avro" if is_before(reader.version, 2, 0) else "none"
    mode = reader.choice(ADJUSTMENT, usual, *(each for each in ADJUSTMENTS if each != usual))
    options, avro = draft.mapping["debezium"], "avro" in draft.mapping
    converted = draft.mapping.keys() & {"transforms", "outbox", "converters"} or "transactionTopic" in options
    # The setting is left out where it changes no byte, since a mapping's digest is stored with its position.
    matters = (
        converted
        or (avro and "unwrap" in options)
        or ((writes_names(draft) or (avro and mode == "avro_unicode")) and names_could_change(draft, "avro_unicode"))
    )
    if mode != "none" and (matters or reader.version):
        options["schemaNameAdjustment"] = mode


def _wants_context_headers(reader: Reader) -> bool:
    """Only on request, though Debezium's default has them: they take every record through the data model."""
    if reader.text(HEADERS).lower() != "true":
        return False
    if reader.version and not is_before(reader.version, 3, 2):
        return True
    reader.warn(HEADERS, f"The `__debezium.context` headers are written only if `{VERSION}` is 3.2 or later.")
    return False


def _transaction_topic(reader: Reader) -> str:
    # A prefix that no topic can have is refused elsewhere.
    prefix = names.legal_in_topic(reader.text(PREFIX))
    if older := reader.text("transaction.topic"):
        return older.replace("${database.server.name}", prefix)
    delimiter = names.legal_in_topic(reader.text(_DELIMITER, "."))
    return delimiter.join((prefix, _part(reader, "topic.transaction", "transaction", "underscore")))


def _part(reader: Reader, name: str, default: str, escapes: names.Escapes) -> str:
    text = reader.text(name, default)
    if text != names.legal_in_topic(text):
        reader.refuse(name, f"{quoted(text)} cannot be in a topic's name. Use a-z, A-Z, 0-9, and . _ -")
    return names.legal_in_topic(text, escapes)
