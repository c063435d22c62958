"""Our own configs for MongoDB's source connector: at least one for each feature."""

import json
from dataclasses import replace

from bson import Decimal128, Int64, MaxKey

from peers.case import MONGO_KAFKA, NEWEST, START, Case, Config
from peers.cases.parts import MONGO_KAFKA_BASE, chain, converters, step, when
from peers.documents import Document

_1_10 = "1.10.1"
_JSON, _SCHEMAS, _STRINGS = converters("json", "json"), converters("schemas", "schemas"), converters("string", "string")
_COPY = {"startup.mode": "copy_existing"}
_SINCE = {"startup.mode": "timestamp", "startup.mode.timestamp.start.at.operation.time": START}
_LOOKUP = {"change.stream.full.document": "updateLookup"}
_BEFORE = {"change.stream.full.document.before.change": "whenAvailable"}
_DOCUMENTS = _LOOKUP | {"publish.full.document.only": "true"}
_TOMBSTONES = {"publish.full.document.only.tombstone.on.delete": "true"}
_STRUCTS = {"output.format.key": "schema", "output.format.value": "schema"}
_INFERRED = {"output.format.value": "schema", "output.schema.infer.value": "true"}
_VALUES: tuple[Document, ...] = (
    {"numbers": [1, Int64(2), 1.0, Decimal128("1.10")], "others": [MaxKey(), None, True], "nested": {"0": {}}},
    {'q"\\u001f\n\x1fé😀': 1},
)


def _case(name: str, *parts: Config, on: str = NEWEST[MONGO_KAFKA], extra: tuple[Document, ...] = ()) -> Case:
    config = MONGO_KAFKA_BASE | {key: text for part in parts for key, text in part.items()}
    return Case(f"mongokafka-{name}", config, on, extra=extra)


def _formatter(name: str) -> Config:
    return {"output.json.formatter": f"com.mongodb.kafka.connect.source.json.formatter.{name}Json"}


def _record(title: str, /, **fields: object) -> Document:
    return {"type": "record", "name": title, "fields": [{"name": name, "type": x} for name, x in fields.items()]}


_KEY = {
    "output.format.key": "schema",
    "output.schema.key": json.dumps(_record("Key", documentKey=_record("Id", _id="string"))),
}
_ORDER = _record(
    "Order",
    _id="string",
    total="long",
    ratio="double",
    open="boolean",
    created="long",
    secret=["null", "string"],
    address=_record("Address", city="string"),
    tags={"type": "array", "items": "string"},
)
_VALUE = {"output.format.value": "schema", "output.schema.value": json.dumps(_ORDER)}

# Mongezium is told no version for these, as by someone who moves a config over unchanged.
UNNAMED = [
    replace(case, named=False, extra=_VALUES)
    for case in (
        _case("bare", _STRINGS, _SINCE),
        _case(
            "images",
            _COPY | _BEFORE | _formatter("Extended") | converters("json", "schemas"),
            {"change.stream.full.document": "required", "topic.separator": "-", "topic.suffix": "v1"},
        ),
        _case("documents", _STRINGS, _COPY, _DOCUMENTS, _TOMBSTONES, _formatter("Simplified")),
        _case("structs", _SCHEMAS, _COPY, _STRUCTS, _BEFORE, {"change.stream.full.document": "whenAvailable"}),
        _case("payloads", _JSON, _STRUCTS, _formatter("Simplified")),
        _case(
            "chosen",
            _STRINGS | _COPY | _LOOKUP | {"collection": "", "change.stream.document.key.as.key": "false"},
            {"pipeline": "[{$match: {'ns.coll': /^orders/, operationType: {$in: ['insert', 'update']}}}]"},
            {"topic.namespace.map": json.dumps({"*": "rest", r"/.*\.orders": "{coll}{sep}{db}"})},
        ),
    )
]

CASES = [
    *UNNAMED,
    _case("match", _STRINGS, _COPY, _LOOKUP, {"pipeline": '[{"$match": {"fullDocument.customer": {"$ne": "c1"}}}]'}),
    _case(
        "reshape",
        _STRINGS | _COPY | _LOOKUP,
        {"pipeline": '[{$addFields: {"fullDocument.twice": {$multiply: ["$fullDocument.total", 2]}, origin: "here"}}]'},
    ),
    _case("project", _STRINGS, {"pipeline": '[{"$project": {"ns": 1, "documentKey": 1, "fullDocument.name": 1}}]'}),
    _case("copy-pipeline", _STRINGS, _COPY, {"startup.mode.copy.existing.pipeline": '[{"$match": {"open": false}}]'}),
    _case(
        "copy-of-one",
        _STRINGS | _COPY | {"collection": "", "startup.mode.copy.existing.namespace.regex": r"shop\.people"},
    ),
    _case("key-schema", _SCHEMAS, _KEY, _formatter("Simplified")),
    _case("value-schema", _SCHEMAS, _COPY, _DOCUMENTS, _VALUE),
    _case("default-schemas", _SCHEMAS, _STRUCTS, _LOOKUP),
    _case("inferred", _SCHEMAS, _COPY, _DOCUMENTS, _INFERRED, extra=_VALUES),
    _case("inferred-events", _JSON, _LOOKUP, _INFERRED),
    _case("avro", converters("avro", "avro"), _COPY, _DOCUMENTS, _KEY, _VALUE),
    _case("avro-inferred", converters("string", "avro"), _DOCUMENTS, _INFERRED),
    _case("avro-text", converters("string", "avro")),
    _case(
        "transforms",
        converters("string", "json") | _DOCUMENTS | _TOMBSTONES | _KEY | _INFERRED,
        chain(
            step("ExtractField$Key", {"field": "documentKey._id", "field.syntax.version": "V2"}),
            step("MaskField$Value", when("RecordIsTombstone", True), fields="secret"),
            step("InsertHeader", {"header": "origin", "value.literal": "shop"}),
        ),
    ),
    _case("1.10", _STRINGS, _COPY, on=_1_10),
    _case("1.10-structs", _SCHEMAS, _STRUCTS, _LOOKUP, on=_1_10),
]
