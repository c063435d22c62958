"""MongoDB's source connector: its properties, as a mapping with `format: change_stream`."""

import re
from datetime import UTC, datetime
from typing import Any

from mongezium.connect import access, framework
from mongezium.connect.mongo_kafka.lenient_json import read_shell_json
from mongezium.connect.mongo_kafka.pipeline import read_scope
from mongezium.connect.mongo_kafka.topics import MAPPER, read_topics
from mongezium.connect.plugin import COMMON, Config, Definition, Draft, Plugin
from mongezium.connect.reading import NO_EFFECT, Reader
from mongezium.position import Token
from mongezium.registry import expressions, java_regex
from mongezium.registry.selection import OPERATIONS

_URI = "connection.uri"
_AFTER, _BEFORE = "change.stream.full.document", "change.stream.full.document.before.change"
_ONLY, _TOMBSTONE = "publish.full.document.only", "publish.full.document.only.tombstone.on.delete"
_DOCUMENT_KEY = "change.stream.document.key.as.key"
_START_TIME = "startup.mode.timestamp.start.at.operation.time"
_FORMATTERS = tuple(
    f"com.mongodb.kafka.connect.source.json.formatter.{name}Json" for name in ("Default", "Extended", "Simplified")
)
_COPY_PREFIXES = ("startup.mode.copy.existing.", "copy.existing.")
_OVERRIDES = ("mongo.errors.tolerance", "mongo.errors.log.enable", "mongo.errors.deadletterqueue.topic.name")

_TUNING = (
    *("batch.size", "poll.max.batch.size", "poll.await.time.ms", "provider"),
    *("server.api.version", "server.api.strict", "server.api.deprecation.errors"),
    *(prefix + name for prefix in _COPY_PREFIXES for name in ("max.threads", "queue.size", "allow.disk.use")),
)
_FOR_SCHEMAS = {"output.schema.key": "key", "output.schema.value": "value", "output.schema.infer.value": "value"}
_STORES = "Java's key stores cannot be read. Name PEM files in the URI, with tlsCAFile and tlsCertificateKeyFile."
# Refused unless they are empty or false.
_UNSUPPORTED = {
    "collation": "Names are compared exactly. Remove this, or use a regular expression in `pipeline`.",
    "change.stream.show.expanded.events": "Events that change no document get no record. Remove this.",
    "mongo.custom.auth.mechanism.enable": "A Java class cannot run here. Set authMechanism in the URI.",
    "mongo.custom.auth.mechanism.providerClass": "A Java class cannot run here. Set authMechanism in the URI.",
    **{f"connection.ssl.{store}{end}": _STORES for store in ("truststore", "keystore") for end in ("", "Password")},
}


def _defined(name: str, documentation: str, *choices: str) -> Definition:
    if choices and choices[0] in ("true", "false"):
        return Definition(name, documentation, "BOOLEAN", default=choices[0], group="MongoDB")
    return Definition(name, documentation, default=choices[0] if choices else None, choices=choices, group="MongoDB")


_DEFINITIONS = (
    Definition(_URI, "The MongoDB URL, with any credentials.", "PASSWORD", required=True, group="MongoDB"),
    _defined("database", "By default, every database."),
    _defined("collection", "By default, every collection of the database."),
    _defined("pipeline", "$match stages on ns.db, ns.coll and operationType."),
    _defined("topic.prefix", "What comes before the database in a topic's name."),
    _defined("topic.suffix", "What comes after the collection."),
    Definition("topic.separator", "What joins the parts of a topic's name.", default=".", group="MongoDB"),
    _defined("topic.namespace.map", "A JSON object from namespaces to topics."),
    _defined("topic.mapper", "Only the default is supported.", MAPPER),
    _defined("startup.mode", "Where the first start begins.", "latest", "timestamp", "copy_existing"),
    _defined(_START_TIME, "Unix seconds, an ISO time, or a BSON timestamp."),
    _defined("copy.existing", "The older spelling of `startup.mode=copy_existing`.", "false"),
    _defined(_AFTER, "What an update carries.", "default", "updateLookup", "whenAvailable", "required"),
    _defined(_BEFORE, "Whether events carry the pre-image.", "default", "off", "whenAvailable", "required"),
    _defined(_ONLY, "Write the document in place of the event.", "false"),
    _defined(_TOMBSTONE, "With that, write a null value for a delete.", "false"),
    _defined(_DOCUMENT_KEY, "Key records by document, not by resume token.", "true"),
    _defined("output.format.key", "JSON text, or a struct of the default schema.", "json", "schema"),
    _defined("output.format.value", "JSON text, or a struct of the default schema.", "json", "schema"),
    _defined("output.json.formatter", "How BSON types are written.", *_FORMATTERS),
    _defined("offset.partition.name", "The source partition's name in the offsets API."),
)
_CHOICES = {each.name: each.choices for each in _DEFINITIONS}
_KNOWN = frozenset(
    (
        *(*_CHOICES, *_TUNING, *_FOR_SCHEMAS, *_UNSUPPORTED, *_OVERRIDES),
        *("heartbeat.interval.ms", "heartbeat.topic.name"),
        *(prefix + name for prefix in _COPY_PREFIXES for name in ("namespace.regex", "pipeline")),
    )
)


def _translate(config: Config) -> Draft:
    draft = Draft(properties={"url": _URI})
    reader = Reader(config, draft)
    draft.url = reader.required(_URI) or None
    draft.mapping |= {"format": "change_stream", "key": "documentKey"}
    operations = read_scope(reader)
    read_topics(reader)
    _read_startup(reader)
    options = _read_output(reader, operations)
    _read_the_rest(reader)
    shared = config | {name.removeprefix("mongo."): config[name] for name in _OVERRIDES if reader.text(name)}
    if shared.get("errors.tolerance", "").strip().lower() != "all":
        draft.mapping["onHistoryLost"] = "fail"
    converters = framework.read_framework(shared, draft)
    for role, converter in (("key", converters.key), ("value", converters.value)):
        if _is_struct(reader, role):
            options[f"{role}Wrapping"] = "structWithSchema" if converter.schemas else "struct"
            if converter.kind != "json":
                reader.refuse(f"{role}.converter", f"`output.format.{role}=schema` needs JsonConverter. Use that.")
        elif converter.kind == "json":
            options[f"{role}Wrapping"] = "schema" if converter.schemas else "string"
        elif converter.kind != "string":
            reader.refuse(f"{role}.converter", "This connector writes JSON text. Use StringConverter or JsonConverter.")
    draft.mapping["changeStream"] = options
    return draft


def _chosen(reader: Reader, name: str) -> str:
    return reader.choice(name, *_CHOICES[name])


def _is_struct(reader: Reader, role: str) -> bool:
    return reader.text(f"output.format.{role}").lower() == "schema"


def _read_output(reader: Reader, operations: list[str]) -> dict[str, Any]:
    for name in ("output.format.key", "output.format.value"):
        _chosen(reader, name)
    after, before = _chosen(reader, _AFTER), _chosen(reader, _BEFORE).replace("default", "off")
    options: dict[str, Any] = {"formatter": _chosen(reader, "output.json.formatter").rpartition(".")[2]}
    if tuple(operations) != OPERATIONS:
        options["operations"] = operations
    if not reader.flag(_DOCUMENT_KEY, default=True) or _is_struct(reader, "key"):
        options["tokenAsKey"] = True
    if _is_struct(reader, "key") and reader.text(_DOCUMENT_KEY).lower() == "true":
        reader.warn(_DOCUMENT_KEY, "This has no effect with `output.format.key=schema`: keys are resume tokens.")
    if reader.flag(_ONLY):
        if _is_struct(reader, "value"):
            reader.refuse(
                _ONLY, "The default schema describes an event. Remove this, or use `output.format.value=json`."
            )
        after, before, options["documentOnly"] = "updateLookup", "off", True
        if reader.flag(_TOMBSTONE) and "delete" in operations:
            reader.set("tombstone", True, _TOMBSTONE)
    elif reader.flag(_TOMBSTONE):
        reader.warn(_TOMBSTONE, f"This has no effect without `{_ONLY}=true`.")
    # Neither mode alters a collection, which the connector never does.
    reader.draft.mapping["images"] = "lookup" if (after, before) == ("updateLookup", "off") else "when_available"
    return options | {"fullDocument": after, "fullDocumentBeforeChange": before}


def _read_startup(reader: Reader) -> None:
    mode = _chosen(reader, "startup.mode")
    if reader.flag("copy.existing") and not reader.text("startup.mode"):
        mode = "copy_existing"
    reader.draft.mapping["snapshot"] = "initial" if mode == "copy_existing" and _copies(reader) else "never"
    if mode == "timestamp" and reader.text(_START_TIME):
        reader.set("startAt", _start(reader), _START_TIME)
    elif reader.text(_START_TIME):
        reader.warn(_START_TIME, "This has no effect without `startup.mode=timestamp`.")


def _copies(reader: Reader) -> bool:
    pipeline, selection = (
        next((prefix + name for prefix in _COPY_PREFIXES if reader.text(prefix + name)), "")
        for name in ("pipeline", "namespace.regex")
    )
    if read_shell_json(reader, pipeline, list):
        reader.refuse(pipeline, "A snapshot holds what the stream would. Remove this, or use a mapping's `filter`.")
    try:
        pattern = java_regex.pattern(reader.text(selection))
    except ValueError as error:
        reader.refuse(selection, str(error))
        return True
    if namespace := reader.draft.mapping.get("namespace"):
        return bool(expressions.search(pattern, namespace))
    db = reader.text("database")
    if pattern.removeprefix("^").removesuffix("$") not in ("", ".*", f"{db}.*", rf"{db}\..*"):
        cause = "A connector copies all of its collections or none."
        reader.refuse(selection, f"{cause} Remove this, or make one connector for each kind.")
    return True


def _start(reader: Reader) -> object:
    text = reader.text(_START_TIME)
    if re.fullmatch(r"[0-9]{1,10}", text):
        return datetime.fromtimestamp(int(text), UTC).isoformat()
    if text.startswith("{"):
        match read_shell_json(reader, _START_TIME, dict):
            case {"$timestamp": {"t": int(seconds), "i": int(step)}} if 0 < seconds < 2**32 and 0 <= step < 2**32:
                return {"resumeToken": {"_data": Token.at(seconds << 32 | step).data}}
    return text


def _read_the_rest(reader: Reader) -> None:
    reader.refuse_unknown((name for name in reader.config if not framework.is_framework(name)), _KNOWN)
    for name in reader.config:
        if name in _UNSUPPORTED and reader.text(name).lower() not in ("", "false", "{}"):
            reader.refuse(name, _UNSUPPORTED[name])
        elif name in _TUNING:
            reader.warn(name, NO_EFFECT)
        elif name in _FOR_SCHEMAS and not _is_struct(reader, _FOR_SCHEMAS[name]):
            reader.warn(name, "This has no effect on JSON output.")
        elif name in _FOR_SCHEMAS and reader.text(name).lower() not in ("", "false"):
            reader.refuse(name, "Only the connector's default schemas are supported. Remove this.")
    if reader.number("heartbeat.interval.ms") > 0:
        reader.warn("heartbeat.interval.ms", "No heartbeat topic is written. A quiet position is saved without one.")


def _partition(config: Config, namespace: str, topic: str) -> dict[str, str]:
    """One for all of a connector's collections, named as the connector names it."""
    reader = Reader(config, Draft())
    url = reader.text(_URI)
    hosts = ",".join(sorted(access.url_hosts(url)))
    scope = reader.text("database") + (f".{reader.text('collection')}" if reader.text("collection") else "")
    scheme = "mongodb+srv" if url.startswith("mongodb+srv:") else "mongodb"
    return {"ns": reader.text("offset.partition.name", f"{scheme}://{hosts}/{scope}")}


PLUGIN = Plugin(
    "com.mongodb.kafka.connect.MongoSourceConnector",
    lambda: (*COMMON, *_DEFINITIONS, *framework.DEFINITIONS),
    _translate,
    _partition,
)
