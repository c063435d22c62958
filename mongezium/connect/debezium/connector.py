"""The connector class of Debezium's MongoDB connector."""

import re

from mongezium.connect import framework
from mongezium.connect.debezium.connection import STORES, TIMEOUTS, URL, read_connection
from mongezium.connect.debezium.filters import Captured, read_collections, read_fields, snapshots_all
from mongezium.connect.plugin import COMMON, Config, Definition, Draft, Plugin
from mongezium.connect.reading import NO_EFFECT, Reader
from mongezium.position import Token
from mongezium.registry import names
from mongezium.registry.problems import quoted

_PREFIX = "topic.prefix"
_START = "capture.start.op.time"
_BY_PARTS = "snapshot.mode.configuration.based."
_MODES = (
    *("change_streams_update_full", "change_streams"),
    *("change_streams_update_full_with_pre_image", "change_streams_with_pre_image"),
)
_SNAPSHOTS = {"initial": "initial", "when_needed": "when_needed", "no_data": "never", "never": "never"}
_NO_SUCH_SNAPSHOT = {
    "initial_only": "A connector always goes on to stream. Use `initial`, and stop it once its snapshot is complete.",
    "always": "A restart goes on where it stopped. Use `initial`, and run `mongezium snapshot` for another copy.",
    "custom": "Java classes cannot run here. Use `no_data`, and `mongezium snapshot --query`.",
}
_NAMING = ("io.debezium.schema.DefaultTopicNamingStrategy", "io.debezium.schema.SchemaTopicNamingStrategy")
_AVRO_NAME = re.compile(r"[a-zA-Z][a-zA-Z0-9]*(\.[a-zA-Z][a-zA-Z0-9]*)*")
_ADJUSTMENT = "schema.name.adjustment.mode"
_ADJUSTMENTS = ("none", "avro", "avro_unicode")


def _choice(name: str, documentation: str, *choices: str) -> Definition:
    return Definition(name, documentation, default=choices[0], choices=choices)


_DEFINITIONS = (
    Definition(URL, "A MongoDB URL.", "PASSWORD", required=True),
    Definition("mongodb.user", "In place of the URL's user."),
    Definition("mongodb.password", "That user's password.", "PASSWORD"),
    Definition("mongodb.authsource", "That user's database.", default="admin"),
    Definition("mongodb.ssl.enabled", "Connect with TLS.", "BOOLEAN", default="false"),
    Definition("mongodb.ssl.invalid.hostname.allowed", "Accept any host's certificate.", "BOOLEAN", default="false"),
    *(Definition(name, f"The URL's `{option}`.", "INT") for name, option in TIMEOUTS.items()),
    Definition(_PREFIX, "A topic is called `prefix.database.collection`.", required=True),
    Definition("topic.delimiter", "What stands between those parts.", default="."),
    _choice("topic.naming.strategy", "Both give the same names.", *_NAMING),
    *(
        Definition(f"{kind}.{verb}.list", f"Regular expressions for each {kind} to {verb}, with commas between.")
        for kind in ("database", "collection")
        for verb in ("include", "exclude")
    ),
    _choice("filters.match.mode", "How those lists are read.", "regex", "literal"),
    _choice("capture.scope", "What `capture.target` names.", "deployment", "database", "collection"),
    Definition("capture.target", "The only database, or `database.collection`, to capture."),
    _choice("capture.mode", "Which versions of a document its records carry.", *_MODES),
    _choice("capture.mode.full.update.type", "Where an update's document comes from.", "lookup", "post_image"),
    Definition(_START, "Where the first start begins: a BSON timestamp as one number.", default="-1"),
    _choice("snapshot.mode", "When existing documents are copied.", *_SNAPSHOTS, "configuration_based"),
    Definition("snapshot.include.collection.list", "It must hold all of the collections, or none."),
    Definition("snapshot.fetch.size", "The most documents in one snapshot chunk.", "INT"),
    Definition("field.exclude.list", "Fields to leave out, as `database.collection.field`."),
    Definition("tombstones.on.delete", "Send a null-valued record after each delete.", "BOOLEAN", default="true"),
    _choice(_ADJUSTMENT, "Names are adjusted in Avro, and only there.", *_ADJUSTMENTS),
)

# Properties that change the output: the values that do not, and what to do about any other.
_UNSUPPORTED: dict[str, tuple[tuple[str, ...], str]] = {
    "field.renames": ((), "Rename the fields in the consumer."),
    "cursor.pipeline": (("[]",), "Run `mongezium convert` without it, and use the mapping's `filter` and `fields`."),
    "skipped.operations": (("t", "none"), "Let the consumer skip them."),
    "provide.transaction.metadata": (("false",), "`source.lsid` and `source.txnNumber` identify a transaction."),
    "snapshot.collection.filter.overrides": ((), "Use `snapshot.mode=no_data`, then `mongezium snapshot --query`."),
    "cursor.oversize.handling.mode": (("fail", "split"), "No change is skipped for its size."),
    "mongodb.authentication.class": (
        ("io.debezium.connector.mongodb.connection.DefaultMongoDbAuthProvider",),
        f"Set `authMechanism` in `{URL}`.",
    ),
    "sourceinfo.struct.maker": (("io.debezium.connector.mongodb.MongoDbSourceInfoStructMaker",), "Remove it."),
    "post.processors": ((), "Remove it."),
    "converters": ((), "Remove it."),
    "mongodb.hosts": ((), f"This is from an older Debezium. Use `{URL}`."),
    "mongodb.name": ((), f"This is from an older Debezium. Use `{_PREFIX}`."),
}
_NO_HEARTBEATS = "No heartbeat topic is written. A quiet collection's position is saved without one."
_NO_SIGNALS = "Signals are not read. Ask for a snapshot with `mongezium snapshot`."
_NO_SKIPS = "No change is skipped without a trace. Use `errors.tolerance=all` with a dead-letter topic."
_NO_NOTICES = "No notification is sent. See `/status` and `/metrics`."
# Properties that do nothing here, and what someone who relies on one has to know.
_IGNORED = {
    **dict.fromkeys(("heartbeat.interval.ms", "heartbeat.topics.prefix"), _NO_HEARTBEATS),
    **dict.fromkeys(("topic.heartbeat.prefix", "topic.heartbeat.name"), _NO_HEARTBEATS),
    **dict.fromkeys(("event.processing.failure.handling.mode", "event.converting.failure.handling.mode"), _NO_SKIPS),
    "extended.headers.enabled": "The `__debezium.context` headers are not written.",
    "mongodb.allow.offset.invalidation": "Offsets of older Debezium versions are not read.",
    **dict.fromkeys(
        (
            *("max.batch.size", "max.queue.size", "max.queue.size.in.bytes", "queue.provider.type", "query.fetch.size"),
            *("poll.interval.ms", "mongodb.poll.interval.ms", "cursor.max.await.time.ms", "cursor.pipeline.order"),
            *("snapshot.max.threads", "snapshot.max.threads.multiplier", "snapshot.delay.ms", "streaming.delay.ms"),
            *("errors.max.retries", "retriable.restart.connector.wait.ms", "custom.retriable.exception"),
            *("cursor.oversize.skip.threshold", "topic.cache.size", "topic.transaction", "custom.metric.tags"),
            *("connection.validation.timeout.ms", "executor.shutdown.timeout.ms", "log.position.check.enable"),
            *("statistics.metrics.enabled", "custom.sanitize.pattern", "mongodb.connection.mode"),
            *("mongodb.members.auto.discover", "field.name.adjustment.mode", "binary.handling.mode"),
            *(f"{store}.{part}" for store in STORES for part in ("password", "type")),
        ),
        NO_EFFECT,
    ),
}
_IGNORED_FAMILIES = {
    **dict.fromkeys(("signal.", "incremental.snapshot."), _NO_SIGNALS),
    "notification.": _NO_NOTICES,
    **dict.fromkeys(("internal.", "openlineage.", "guardrail.", "schema.history.internal"), NO_EFFECT),
}
_KNOWN = {
    *(each.name for each in _DEFINITIONS),
    *(*_UNSUPPORTED, *_IGNORED, *STORES, *framework.NAMES),
    *(_BY_PARTS + each for each in ("snapshot.data", "snapshot.schema", "start.stream")),
    *(_BY_PARTS + each for each in ("snapshot.on.data.error", "snapshot.on.schema.error")),
}


def _translate(config: Config) -> Draft:
    reader = Reader(config, Draft(from_debezium=True))
    _sort_out(reader)
    read_connection(reader)
    captured = read_collections(reader)
    read_fields(reader, captured)
    _read_topic(reader)
    _read_start(reader, captured)
    _read_records(reader)
    _fit_converters(reader, framework.read_framework(config, reader.draft))
    return reader.draft


def _fit_converters(reader: Reader, converters: framework.Converters) -> None:
    options = reader.draft.mapping["debezium"]
    for role, converter in (("key", converters.key), ("value", converters.value)):
        if (role, converter.kind) == ("key", "string"):
            options["keyString"] = True
        elif converter.kind in ("string", "bytes"):
            cause = "Debezium's records are structs, which this converter does not write as JSON."
            reader.refuse(f"{role}.converter", f"{cause} Use JsonConverter with `schemas.enable=false`.")
        options[f"{role}Schema"] = converter.schemas
    _check_adjustment(reader, converters)


def _check_adjustment(reader: Reader, converters: framework.Converters) -> None:
    mode = reader.choice(_ADJUSTMENT, *_ADJUSTMENTS)
    template = reader.draft.mapping["topic"]
    topics = [names.filled_topic(template, *each.partition(".")[::2]) for each in reader.draft.namespaces or ()]
    if mode == "none" or (topics and all(map(_AVRO_NAME.fullmatch, topics))):
        return
    if converters.key.schemas or converters.value.schemas:
        reader.refuse(_ADJUSTMENT, "JsonConverter's schemas keep the names of the collections. Set this to none.")
    elif mode == "avro_unicode" and "avro" in (converters.key.kind, converters.value.kind):
        cause = "This could give the schemas other names than Mongezium does, and so Avro keys other bytes."
        reader.refuse(_ADJUSTMENT, f"{cause} Set it to avro, and use new topics if a name changes.")


def _sort_out(reader: Reader) -> None:
    for name in reader.config:
        family = next((why for start, why in _IGNORED_FAMILIES.items() if name.startswith(start)), None)
        if name in _UNSUPPORTED:
            harmless, cure = _UNSUPPORTED[name]
            if reader.text(name).lower() not in ("", *(each.lower() for each in harmless)):
                reader.refuse(name, f"This would change what the connector does, and is not supported. {cure}")
        elif why := _IGNORED.get(name, family):
            if reader.text(name).lower() not in ("", "0", "false", "fail"):
                reader.warn(name, why)
        elif not framework.is_framework(name):
            reader.refuse_unknown([name], _KNOWN)


def _read_topic(reader: Reader) -> None:
    prefix, delimiter = reader.required(_PREFIX), reader.text("topic.delimiter", ".")
    reader.choice("topic.naming.strategy", *_NAMING)
    for name, text in ((_PREFIX, prefix), ("topic.delimiter", delimiter)):
        if text != names.legal_in_topic(text):
            reader.refuse(name, f"{quoted(text)} cannot be in a topic's name. Use a-z, A-Z, 0-9, and . _ -")
    prefix, delimiter = names.legal_in_topic(prefix), names.legal_in_topic(delimiter)
    reader.set("topic", delimiter.join((prefix, "{db}", "{collection}")), _PREFIX)


def _read_start(reader: Reader, captured: Captured) -> None:
    if cure := _NO_SUCH_SNAPSHOT.get(given := reader.text("snapshot.mode").lower()):
        reader.refuse("snapshot.mode", f"{quoted(given)} is not supported. {cure}")
        return
    mode = reader.choice("snapshot.mode", *_SNAPSHOTS, "configuration_based")
    if mode == "configuration_based":
        if not reader.flag(f"{_BY_PARTS}start.stream"):
            reader.refuse(f"{_BY_PARTS}start.stream", "A connector always goes on to stream. Set this to true.")
        healing = "when_needed" if reader.flag(f"{_BY_PARTS}snapshot.on.data.error") else "initial"
        mode = healing if reader.flag(f"{_BY_PARTS}snapshot.data") else "never"
    wanted = _SNAPSHOTS[mode] != "never" and snapshots_all(reader, captured)
    reader.set("snapshot", _SNAPSHOTS[mode] if wanted else "never", "snapshot.mode")
    # Debezium, too, stops when its position has left the oplog.
    reader.set("onHistoryLost", "fail", "snapshot.mode")
    if size := reader.number("snapshot.fetch.size"):
        reader.set("snapshotChunkSize", size, "snapshot.fetch.size")
    if 2**32 <= (start := reader.number(_START, -1)) < 2**63:
        reader.set("startAt", {"resumeToken": {"_data": Token.at(start).data}}, _START)
    elif start != -1:
        reader.refuse(_START, "This is not a BSON timestamp. Multiply the seconds since 1970 by 4294967296.")


def _read_records(reader: Reader) -> None:
    mode = reader.choice("capture.mode", *_MODES)
    before, after = mode.endswith("pre_image"), "update_full" in mode
    post_image = reader.choice("capture.mode.full.update.type", "lookup", "post_image") == "post_image"
    reader.set("format", "debezium", "value.converter")
    reader.set("debezium", {"serverName": reader.text(_PREFIX) or None, "before": before, "after": after}, "transforms")
    if (delimiter := reader.text("topic.delimiter", ".")) != ".":
        reader.draft.mapping["debezium"]["topicDelimiter"] = delimiter
    reader.draft.properties["debezium.serverName"] = _PREFIX
    # Neither choice alters a collection.
    reader.set("images", "when_available" if before or (after and post_image) else "lookup", "capture.mode")
    reader.set("tombstone", reader.flag("tombstones.on.delete", default=True), "tombstones.on.delete")


def _partition(config: Config, namespace: str, topic: str) -> dict[str, str]:
    return {"server_id": config[_PREFIX].strip()}


PLUGIN = Plugin(
    "io.debezium.connector.mongodb.MongoDbConnector",
    lambda: (*COMMON, *_DEFINITIONS, *framework.DEFINITIONS),
    _translate,
    _partition,
)
