"""MongoDB's source connector: its properties, as a mapping with `format: change_stream`."""

from mongezium.connect import access, framework
from mongezium.connect.mongo_kafka import output, startup, versions
from mongezium.connect.mongo_kafka.lenient_json import read_shell_json
from mongezium.connect.mongo_kafka.pipeline import read_scope
from mongezium.connect.mongo_kafka.topics import MAPPER, read_topics
from mongezium.connect.plugin import COMMON, Config, Definition, Draft, Plugin
from mongezium.connect.reading import NO_EFFECT, Reader

_URI = "connection.uri"
_OVERRIDES = ("mongo.errors.tolerance", "mongo.errors.log.enable", "mongo.errors.deadletterqueue.topic.name")

_TUNING = (
    *("batch.size", "poll.max.batch.size", "poll.await.time.ms", "provider"),
    *("server.api.version", "server.api.strict", "server.api.deprecation.errors"),
    *(prefix + name for prefix in startup.COPY_PREFIXES for name in ("max.threads", "queue.size", "allow.disk.use")),
)
_STORES = "Java's key stores cannot be read. Name PEM files in the URI, with tlsCAFile and tlsCertificateKeyFile."
# Refused unless they are empty or false.
_UNSUPPORTED = {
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
    _defined("pipeline", "A JSON array of the stages that MongoDB allows on a change stream."),
    _defined("topic.prefix", "What comes before the database in a topic's name."),
    _defined("topic.suffix", "What comes after the collection."),
    Definition("topic.separator", "What joins the parts of a topic's name.", default=".", group="MongoDB"),
    _defined("topic.namespace.map", "A JSON object from namespaces to topics."),
    _defined("topic.mapper", "Only the default is supported.", MAPPER),
    _defined("startup.mode", "Where the first start begins.", *startup.MODES),
    _defined("startup.mode.copy.existing.namespace.regex", "Which collections are copied."),
    _defined("startup.mode.copy.existing.pipeline", "A JSON array of stages for each copied document."),
    _defined(startup.START_TIME, "Unix seconds, an ISO time, or a BSON timestamp."),
    _defined("copy.existing", "The older spelling of `startup.mode=copy_existing`.", "false"),
    _defined(output.AFTER, "What an update carries.", *output.AFTER_MODES),
    _defined(output.BEFORE, "Whether events carry the pre-image.", *output.BEFORE_MODES),
    _defined(output.EXPANDED, "Keep `collectionUUID` and `disambiguatedPaths`.", "false"),
    _defined(output.ONLY, "Write the document in place of the event.", "false"),
    _defined(output.TOMBSTONE, "With that, write a null value for a delete.", "false"),
    _defined(versions.DOCUMENT_KEY, "Key records by document, not by resume token.", "true"),
    _defined("output.format.key", "JSON text, BSON bytes, or a struct.", *output.FORMATS),
    _defined("output.format.value", "JSON text, BSON bytes, or a struct.", *output.FORMATS),
    _defined("output.json.formatter", "How BSON types are written.", *output.FORMATTERS),
    _defined("output.schema.key", "The Avro schema of a key's struct. By default, the event's `_id`."),
    _defined("output.schema.value", "The Avro schema of a value's struct. By default, that of an event."),
    _defined(output.INFER, "Give each value the schema of its own fields.", "false"),
    _defined("offset.partition.name", "The source partition's name in the offsets API."),
)
_KNOWN = frozenset(
    (
        *(each.name for each in _DEFINITIONS),
        *(*_TUNING, *_UNSUPPORTED, *_OVERRIDES),
        *("collation", "heartbeat.interval.ms", "heartbeat.topic.name"),
        *(prefix + name for prefix in startup.COPY_PREFIXES for name in ("namespace.regex", "pipeline")),
    )
)


def _translate(config: Config) -> Draft:
    draft = Draft(properties={"url": _URI})
    config = versions.without_later_properties(Reader(config, draft))
    reader = Reader(config, draft)
    draft.url = reader.required(_URI) or None
    draft.mapping |= {"format": "change_stream", "key": "documentKey"}
    operations = read_scope(reader)
    routing = read_topics(reader)
    startup.read_startup(reader)
    options = draft.mapping["changeStream"] = output.read_output(reader, operations) | routing
    _read_the_rest(reader)
    shared = config | {name.removeprefix("mongo."): config[name] for name in _OVERRIDES if reader.text(name)}
    if shared.get("errors.tolerance", "").strip().lower() != "all":
        draft.mapping["onHistoryLost"] = "fail"
    converters = framework.read_framework(shared, draft)
    for role, converter in (("key", converters.key), ("value", converters.value)):
        if (wrapping := output.read_wrapping(reader, role, converter)) != "none":
            options[f"{role}Wrapping"] = wrapping
    versions.warn_where_versions_disagree(reader, options)
    return draft


def _read_the_rest(reader: Reader) -> None:
    reader.warn_unknown((name for name in reader.config if not framework.is_framework(name)), _KNOWN)
    for name in reader.config:
        if name in _UNSUPPORTED and reader.text(name).lower() not in ("", "false", "{}"):
            reader.refuse(name, _UNSUPPORTED[name])
        elif name in _TUNING:
            reader.warn(name, NO_EFFECT)
    if reader.number("heartbeat.interval.ms") > 0:
        reader.warn("heartbeat.interval.ms", "No heartbeat topic is written. A quiet position is saved without one.")
    if reader.text("collation").lower() != "false":
        _read_collation(reader)


def _read_collation(reader: Reader) -> None:
    if read_shell_json(reader, "collation", dict).get("locale", "simple") == "simple":
        return
    if read_shell_json(reader, "pipeline", list):
        reader.refuse("collation", "Text is compared exactly. Remove this, and use regular expressions in `pipeline`.")
    else:
        reader.warn("collation", "This has no effect without a `pipeline`.")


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
