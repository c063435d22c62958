"""Every property that Debezium's MongoDB connector knows, and what to say of those that do nothing here."""

from mongezium.connect import framework
from mongezium.connect.debezium import changes, fields, older, output, snapshots
from mongezium.connect.debezium.connection import DISCOVERY, STORES, TIMEOUTS
from mongezium.connect.debezium.older import PREFIX, URL
from mongezium.connect.plugin import Definition
from mongezium.connect.reading import NO_EFFECT, Reader


def _choice(name: str, documentation: str, *choices: str) -> Definition:
    return Definition(name, documentation, default=choices[0], choices=choices)


DEFINITIONS = (
    Definition(URL, "A MongoDB URL.", "PASSWORD", required=True),
    Definition("mongodb.user", "The user, unless the URL has one."),
    Definition("mongodb.password", "That user's password.", "PASSWORD"),
    Definition("mongodb.authsource", "That user's database.", default="admin"),
    Definition("mongodb.ssl.enabled", "Connect with TLS.", "BOOLEAN", default="false"),
    Definition("mongodb.ssl.invalid.hostname.allowed", "Accept any host's certificate.", "BOOLEAN", default="false"),
    *(Definition(name, f"The URL's `{option}`.", "INT") for name, option in TIMEOUTS.items()),
    Definition(PREFIX, "A topic is called `prefix.database.collection`.", required=True),
    Definition("topic.delimiter", "What stands between those parts.", default="."),
    _choice(output.STRATEGY, "The Unicode ones escape what a topic's name cannot hold.", *output.STRATEGIES),
    *(
        Definition(f"{kind}.{verb}.list", f"Regular expressions for each {kind} to {verb}, with commas between.")
        for kind in ("database", "collection")
        for verb in ("include", "exclude")
    ),
    _choice("filters.match.mode", "How those lists are read.", "regex", "literal"),
    _choice("capture.scope", "What `capture.target` names.", "deployment", "database", "collection"),
    Definition("capture.target", "The only database, or `database.collection`, to capture."),
    _choice("capture.mode", "Which versions of a document its records carry.", *output.MODES),
    _choice("capture.mode.full.update.type", "Where an update's document comes from.", "lookup", "post_image"),
    Definition(snapshots.START, "Where the first start begins: a BSON timestamp as one number.", default="-1"),
    _choice(snapshots.MODE, "When existing documents are copied.", *snapshots.MODES),
    Definition(snapshots.INCLUDED, "Regular expressions for the collections that are copied."),
    Definition(snapshots.FILTERS, "Collections of which only a part is copied, each with a query under this name."),
    Definition("snapshot.fetch.size", "The most documents in one snapshot chunk.", "INT"),
    Definition(fields.EXCLUDED, "Fields to leave out, as `database.collection.field`."),
    Definition(fields.RENAMED, "Fields to rename, as `database.collection.field:newName`."),
    Definition(changes.SKIPPED, "The changes that are not sent: c, u or d.", default="t"),
    Definition(changes.PIPELINE, "Stages that MongoDB runs on each change event."),
    _choice(changes.ORDER, "Whether they run before the connector's own selection.", *changes.ORDERS),
    _choice(changes.OVERSIZE, "`skip` leaves out the changes of large documents.", "fail", "split", "skip"),
    Definition(changes.THRESHOLD, "For `skip`: the size of the largest document to send.", "INT", default="0"),
    Definition(output.TRANSACTIONS, "Say where each transaction begins and ends.", "BOOLEAN", default="false"),
    Definition("topic.transaction", "The last part of the name of the topic for that.", default="transaction"),
    Definition(output.HEADERS, "Write the `__debezium.context` headers, from 3.2 on.", "BOOLEAN", default="false"),
    Definition("tombstones.on.delete", "Send a null-valued record after each delete.", "BOOLEAN", default="true"),
    _choice(output.ADJUSTMENT, "How the schemas' names are made fit for Avro.", *output.ADJUSTMENTS),
)

_NO_JAVA = "A Java class cannot run here."
# Properties that change the output: the values that do not, and what to do about any other.
_UNSUPPORTED: dict[str, tuple[tuple[str, ...], str]] = {
    "mongodb.authentication.class": (
        ("io.debezium.connector.mongodb.connection.DefaultMongoDbAuthProvider",),
        f"{_NO_JAVA} Set `authMechanism` in `{URL}`.",
    ),
    "sourceinfo.struct.maker": (
        ("io.debezium.connector.mongodb.MongoDbSourceInfoStructMaker",),
        f"{_NO_JAVA} Remove it.",
    ),
    "transaction.metadata.factory": (
        ("io.debezium.pipeline.txmetadata.DefaultTransactionMetadataFactory",),
        f"{_NO_JAVA} Remove it.",
    ),
    "post.processors": ((), f"{_NO_JAVA} Remove it, or use a transform."),
    "source.struct.version": (("v2",), "The `source` block of Debezium before 0.10 is not written. Remove it."),
}
_NO_HEARTBEATS = "No heartbeat topic is written. A quiet collection's position is saved without one."
_NO_SIGNALS = "Signals are not read. Ask for a snapshot with `mongezium snapshot`."
_NO_SKIPS = "No change is skipped without a trace. Use `errors.tolerance=all` with a dead-letter topic."
_NO_NOTICES = "No notification is sent. See `/status` and `/metrics`."
_NO_FIELDS = "As in Debezium, this renames no field of a document. Set it on ExtractNewDocumentState for that."
# Properties that do nothing here, and what someone who relies on one has to know.
_IGNORED = {
    **dict.fromkeys(("heartbeat.interval.ms", "heartbeat.topics.prefix"), _NO_HEARTBEATS),
    **dict.fromkeys(("topic.heartbeat.prefix", "topic.heartbeat.name"), _NO_HEARTBEATS),
    **dict.fromkeys(("event.processing.failure.handling.mode", "event.converting.failure.handling.mode"), _NO_SKIPS),
    **dict.fromkeys(("field.name.adjustment.mode", "sanitize.field.names"), _NO_FIELDS),
    "converters": "These convert the columns of SQL databases. Debezium does not apply them to documents.",
    "skip.messages.without.change": "As in Debezium's MongoDB connector, every update is sent.",
    **dict.fromkeys(
        (
            *("max.batch.size", "max.queue.size", "max.queue.size.in.bytes", "queue.provider.type", "query.fetch.size"),
            *("poll.interval.ms", "mongodb.poll.interval.ms", "mongodb.poll.interval.sec", "cursor.max.await.time.ms"),
            *("snapshot.max.threads", "snapshot.max.threads.multiplier", "snapshot.delay.ms", "streaming.delay.ms"),
            *("legacy.snapshot.max.threads", "initial.sync.max.threads", "connect.max.attempts"),
            *("connect.backoff.initial.delay.ms", "connect.backoff.max.delay.ms", "advanced.metrics.enable"),
            *("errors.max.retries", "retriable.restart.connector.wait.ms", "custom.retriable.exception"),
            *("topic.cache.size", "custom.metric.tags", "mongodb.allow.offset.invalidation", "binary.handling.mode"),
            *("connection.validation.timeout.ms", "executor.shutdown.timeout.ms", "log.position.check.enable"),
            *("statistics.metrics.enabled", "custom.sanitize.pattern", "snapshot.mode.custom.name"),
            *("mongodb.connection.mode", "mongodb.connection.string.shard.params", "snapshot.query.mode"),
            *(f"{store}.{part}" for store in STORES for part in ("password", "type")),
        ),
        NO_EFFECT,
    ),
}
_IGNORED_FAMILIES = {
    **dict.fromkeys(("signal.", "incremental.snapshot."), _NO_SIGNALS),
    "notification.": _NO_NOTICES,
    **dict.fromkeys(("internal.", "openlineage.", "guardrail."), NO_EFFECT),
}
_KNOWN = {
    *(each.name for each in DEFINITIONS),
    *(*_UNSUPPORTED, *_IGNORED, *STORES, *older.NAMES, DISCOVERY, *framework.NAMES),
    *(snapshots.BY_PARTS + each for each in ("snapshot.data", "snapshot.schema", "start.stream")),
    *(snapshots.BY_PARTS + each for each in ("snapshot.on.data.error", "snapshot.on.schema.error")),
}


def read_the_rest(reader: Reader) -> None:
    for name in reader.config:
        family = next((why for start, why in _IGNORED_FAMILIES.items() if name.startswith(start)), None)
        if name in _UNSUPPORTED:
            harmless, objection = _UNSUPPORTED[name]
            if reader.text(name).lower() not in ("", *(each.lower() for each in harmless)):
                reader.refuse(name, objection)
        elif why := _IGNORED.get(name, family):
            if reader.text(name).lower() not in ("", "0", "false", "fail", "none"):
                reader.warn(name, why)
        elif not (framework.is_framework(name) or name.startswith(f"{snapshots.FILTERS}.")):
            reader.warn_unknown([name], _KNOWN)
