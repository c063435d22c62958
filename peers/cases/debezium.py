"""Our own configs for Debezium: at least one for each feature."""

from dataclasses import replace

from bson import Binary, Int64, Timestamp

from peers.addresses import WRONG_USER
from peers.case import DEBEZIUM, NEW_RECORD_STATE, NEWEST, OUTBOX, TABLE_ROUTER, UNWRAP, Case, Config
from peers.cases.parts import DEBEZIUM_BASE, chain, converters, step, when
from peers.documents import OBJECT_ID, Document

_1_9, _2_2, _2_5, _2_7 = "1.9.8.Final", "2.2.1.Final", "2.5.4.Final", "2.7.4.Final"
_JSON_CONVERTER = "org.apache.kafka.connect.json.JsonConverter"
_JSON, _STRINGS = converters("json", "json"), converters("string", "string")
_BOTH = {"collection.include.list": "shop.orders,shop.people"}
_IMAGES = {"capture.mode": "change_streams_update_full_with_pre_image", "capture.mode.full.update.type": "post_image"}
_PARTIAL = {"capture.mode": "change_streams"}
_ODD_NAMES = {"collection.include.list": "shop.9-lives", "topic.prefix": "my-app_1"}
_DELETES = "delete.tombstone.handling.mode"
_ADDED = (
    "op,db,name,connector,collection:origin,source.ts_ms,source.ts_us,ts_ms:at,ord,snapshot,lsid,txnNumber,wallTime"
)
_PLACEMENT = "collection.fields.additional.placement"
_MERGE = {"topic.regex": r"(.*)\.(orders|people)", "topic.replacement": "$1.all"}
_EXPAND = {"collection.expand.json.payload": "true"}
_SHAPES: tuple[Document, ...] = (
    *({"_id": each} for each in (Int64(8), Int64(2**40), 1e21, None, Timestamp(5, 1))),
    {"tiny": 5e-324, "round": 1e7, "nan": float("nan"), "infinite": float("-inf"), "binary": Binary(b"ab", 2)},
    *({"x": each} for each in (["a", None, OBJECT_ID], [{"a": 1}, {"b": {"c": 2}}], [[1, 2], [3]])),
    {"no_fields": {}, "no_items": []},
    *({"x": each} for each in ([{"a": {"y": 1}}, {"a": {"x": 2, "y": 3}}], {"sub": [{"a": [1]}]})),
)
_ODD_FIELDS: tuple[Document, ...] = ({"first-name": "a", "2nd": {"a b": 1, "é_": 2}},)
_MIXED: tuple[Document, ...] = ({"mixed": [1, "a"]},)


def _case(name: str, *parts: Config, on: str = NEWEST[DEBEZIUM], extra: tuple[Document, ...] = ()) -> Case:
    config = DEBEZIUM_BASE | {key: text for part in parts for key, text in part.items()}
    return Case(f"debezium-{name}", {key: text for key, text in config.items() if text}, on, extra=extra)


def _unwrap(options: Config | None = None) -> Config:
    return chain(step(UNWRAP, options))


def _outbox(options: Config | None = None) -> Config:
    return chain(step(OUTBOX, options))


def _hosts(prefix: str) -> Config:
    return {"mongodb.connection.string": "", "topic.prefix": "", "mongodb.hosts": "rs0/", prefix: "dbz"}


# Mongezium is told no version for these, as by someone who moves a config over unchanged.
UNNAMED = [
    replace(case, named=False)
    for case in (
        _case("envelope"),
        _case("unwrap", _IMAGES, _JSON, _unwrap(), extra=_SHAPES),
        _case(
            "unwrap-schemas",
            _IMAGES | _unwrap({_DELETES: "rewrite-with-tombstone", "add.fields": _ADDED, "add.fields.prefix": "_"}),
            extra=_SHAPES,
        ),
        _case("unwrap-indexed", _IMAGES, _unwrap({_DELETES: "drop", "array.encoding": "document"}), extra=_SHAPES),
        _case(
            "unwrap-flat",
            _PARTIAL | _unwrap({_DELETES: "rewrite", f"{_DELETES}.rewrite-with-id": "true", "flatten.struct": "true"}),
            extra=_SHAPES,
        ),
        _case("unwrap-partial", _PARTIAL, _JSON, _unwrap({_DELETES: "rewrite"}), extra=_SHAPES),
    )
]

_SETTINGS = [
    _case("images", _IMAGES, _JSON),
    _case("context-headers", _JSON, {"extended.headers.enabled": "true"}),
    _case("strings", _STRINGS),
    _case("avro", converters("avro", "avro")),
    _case("ignored-keys", _JSON, {"database.include": "other", "table.include.list": "other.things"}),
    _case(
        "login-in-url", _JSON, {"mongodb.connection.string": "@", "mongodb.user": WRONG_USER, "mongodb.password": "x"}
    ),
    _case("skip-updates", _JSON, {"skipped.operations": "u"}),
    _case("skip-inserts-and-deletes", _JSON, {"skipped.operations": "c,d"}),
    _case("renames", _IMAGES, _JSON, {"field.renames": "shop.orders.secret:hidden,shop.*.address.city:town"}),
    _case("renames-in-one", _BOTH, _JSON, {"field.renames": "shop.people.name:label"}),
    _case("excluded-in-one", _BOTH, _JSON, {"field.exclude.list": "shop.orders.secret,shop.orders.address.city"}),
    _case("snapshot-of-one", _BOTH, _JSON, {"snapshot.include.collection.list": "shop.people"}),
    _case(
        "snapshot-filter",
        _BOTH | _JSON | {"snapshot.collection.filter.overrides": "shop.orders"},
        {"snapshot.collection.filter.overrides.shop.orders": '{"total": {"$gte": 2}}'},
    ),
    _case("pipeline", _JSON, {"cursor.pipeline": '[{"$match": {"fullDocument.customer": {"$ne": "c1"}}}]'}),
    _case(
        "pipeline-first",
        _JSON | {"cursor.pipeline": '[{"$set": {"fullDocument.seen": true}}, {"$unset": "fullDocument.secret"}]'},
        {"cursor.pipeline.order": "user_first"},
    ),
    _case("transactions", {"provide.transaction.metadata": "true"}),
    _case("names-avro", _ODD_NAMES, {"schema.name.adjustment.mode": "avro"}),
    _case("names-unicode", _ODD_NAMES, {"schema.name.adjustment.mode": "avro_unicode"}),
    _case(
        "unicode-topics", _ODD_NAMES, {"topic.naming.strategy": "io.debezium.schema.DefaultUnicodeTopicNamingStrategy"}
    ),
    _case("initial-only", _JSON, {"snapshot.mode": "initial_only"}),
    _case("always", _JSON, {"snapshot.mode": "always"}),
    _case("no-snapshot", _JSON, {"snapshot.mode": "no_data", "tombstones.on.delete": "false"}),
]

_TRANSFORMS = [
    _case("json-headers", _JSON, _unwrap({"add.headers": "op,source.ord"}), {"header.converter": _JSON_CONVERTER}),
    _case("nulls-kept", {"value.converter": _JSON_CONVERTER, "value.converter.replace.null.with.default": "false"}),
    _case("avro-key", converters("avro", "json")),
    _case("renames-of-some", _BOTH, _JSON, {"field.renames": "shop.people.secret:own,*.*.secret:general"}),
    _case(
        "unwrap-headers", _JSON, _unwrap({"add.headers": "op,source.ts_ms,collection:from", "add.headers.prefix": "x-"})
    ),
    _case("unwrap-routing", _JSON, _unwrap({"route.by.field": "kind"})),
    _case("unwrap-names", _unwrap({"field.name.adjustment.mode": "avro"}), extra=_ODD_FIELDS),
    _case("unwrap-strings", _STRINGS, _unwrap()),
    _case("unwrap-avro", converters("avro", "avro"), _unwrap()),
    _case("unwrap-mixed-array", _JSON, _unwrap(), extra=_MIXED),
    replace(
        _case("new-record-state", _JSON, chain(step(NEW_RECORD_STATE))),
        barren="ExtractNewRecordState is for tables, and fails at the first document.",
    ),
    _case("table-router", _BOTH, chain(step(UNWRAP), step(TABLE_ROUTER, _MERGE))),
    _case(
        "table-router-key",
        _JSON,
        chain(
            step(UNWRAP),
            step(
                TABLE_ROUTER,
                _MERGE | {"key.field.name": "shard", "key.field.regex": r".*\.(\w+)", "key.field.replacement": "$1"},
            ),
        ),
    ),
    replace(
        _case("table-router-envelope", chain(step(TABLE_ROUTER, _MERGE))),
        barren="The real ByLogicalTableRouter fails at the first envelope.",
    ),
    _case("merged-topics", _BOTH, _JSON, chain(step("RegexRouter", regex=".*", replacement="all"))),
    _case("key-of-tombstones", converters("string", "json"), chain(step(UNWRAP), step("ExtractField$Key", field="id"))),
    _case(
        "key-from-value",
        _JSON,
        chain(
            step(UNWRAP),
            step("Filter", when("RecordIsTombstone")),
            step("ValueToKey", fields="customer"),
            step("HeaderFrom$Value", fields="total,address", headers="total,address", operation="move"),
        ),
    ),
    _case("stops-at-a-delete", _JSON, chain(step(UNWRAP), step("ValueToKey", fields="customer"))),
    _case("outbox", _outbox()),
    _case("outbox-expanded", _JSON, _outbox(_EXPAND | {_PLACEMENT: "type:header:eventType,trace:envelope:traceId"})),
    _case("outbox-strings", _STRINGS, _outbox({"route.topic.replacement": "${routedByValue}.events"})),
    _case(
        "outbox-fields",
        _outbox(
            {f"collection.field.event.{role}": f"my_{role}" for role in ("id", "key", "payload", "schema.version")}
            | {
                "route.by.field": "topic",
                "route.topic.regex": r".*\.(?<last>\w+)",
                "route.topic.replacement": "${last}",
            }
        ),
    ),
    _case("outbox-stops-at-an-update", _JSON, _outbox({"collection.op.invalid.behavior": "fatal"})),
    _case("outbox-timestamp", _JSON, _outbox({"collection.field.event.timestamp": "at"}), on=_2_5),
    _case(
        "outbox-by-day",
        _JSON,
        chain(step(OUTBOX, {"collection.field.event.timestamp": "at"}), step("TimestampRouter")),
        on=_2_5,
    ),
]

_VERSIONS = [
    _case(
        "1.9",
        _hosts("mongodb.name") | {"collection.include.list": "", "database.whitelist": "shop"},
        {"collection.blacklist": "shop.people", "field.blacklist": "shop.orders.secret"},
        on=_1_9,
    ),
    _case(
        "1.9-unwrap",
        _hosts("mongodb.name"),
        _unwrap({"operation.header": "true", "add.source.fields": "db", "sanitize.field.names": "true"}),
        on=_1_9,
        extra=_ODD_FIELDS,
    ),
    _case("2.2", _hosts("topic.prefix"), on=_2_2),
    _case("2.5", on=_2_5),
    _case("2.5-transactions", _JSON, {"provide.transaction.metadata": "true"}, on=_2_5),
    _case("2.5-unwrap", _JSON, _unwrap(), on=_2_5),
    _case("2.5-rewrite", _JSON, _unwrap({"delete.handling.mode": "rewrite", "drop.tombstones": "false"}), on=_2_5),
    _case("2.5-outbox", _JSON, _outbox(_EXPAND), on=_2_5),
    _case("2.7", on=_2_7),
    _case("2.7-unwrap", _JSON, _unwrap({"delete.handling.mode": "none"}), on=_2_7),
    _case("older-options-ignored", _JSON, _unwrap({"delete.handling.mode": "rewrite", "drop.tombstones": "true"})),
]

CASES = [*UNNAMED, *_SETTINGS, *_TRANSFORMS, *_VERSIONS]
