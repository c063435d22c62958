"""The properties of MongoDB's source connector, as a mapping."""

import json
import random
from datetime import UTC, datetime

import pytest
from bson import Decimal128, Int64, MinKey, ObjectId, Regex, Timestamp

from mongezium.connect.mongo_kafka.connector import PLUGIN
from mongezium.connect.plugin import VERSION
from mongezium.connect.translation import Translation
from mongezium.registry import Mapping
from mongezium.registry.queries import extended_json
from mongezium.worker.loading import CHECKS
from tests.avro.support import record

STRINGS = dict.fromkeys(("key.converter", "value.converter"), "org.apache.kafka.connect.storage.StringConverter")
BASE = {"connection.uri": "mongodb://127.0.0.1:1", **STRINGS}
ORDERS = {"database": "shop", "collection": "orders"}
START = "startup.mode.timestamp.start.at.operation.time"
BY_DOCUMENT, INFER = "change.stream.document.key.as.key", "output.schema.infer.value"
NEW = {BY_DOCUMENT: "true"}


def translated(properties):
    return Translation("orders", BASE | {"connector.class": PLUGIN.class_name} | properties, CHECKS)


def doubling(depth):
    return record(f"R{depth}", a=doubling(depth - 1), b=f"R{depth - 1}") if depth else record("R0")


def mapping(properties):
    draft = PLUGIN.translate(BASE | properties)
    assert draft.findings == []
    return Mapping.model_validate(draft.mapping)


def test_by_default_it_follows_everything_from_now_and_creates_its_topics():
    made, draft = mapping({}), PLUGIN.translate(BASE | NEW)
    assert (made.snapshot, made.topic_for("a", "b.c"), made.change_stream.full_document) == (
        "never",
        "a.b.c",
        "default",
    )
    assert [made.matches(db, "b") for db in ("a", "admin")] == [True, False]
    assert (draft.create_topics, draft.warnings) == (True, [])


@pytest.mark.parametrize("before", ["", "off", "whenAvailable", "required"])
@pytest.mark.parametrize("after", ["", "updateLookup", "whenAvailable", "required"])
def test_no_setting_alters_a_collection(after, before):
    made = mapping({"change.stream.full.document": after, "change.stream.full.document.before.change": before})
    assert made.images in ("lookup", "when_available")
    assert made.change_stream.full_document == (after or "default")
    assert made.change_stream.full_document_before_change == (before or "off")


@pytest.mark.parametrize(
    ("namespace", "topic"),
    [("shop.orders", "crm.x"), ("shop.a.b", "store-a.b"), ("crm.x", "all_x-crm"), ("logs.é", "odd"), ("z.z", "rest")],
)
def test_the_first_pair_of_the_namespace_map_that_fits_names_the_topic(namespace, topic):
    pairs = {"*": "rest", r"/(crm|shop)\..*": "all_{coll_sep}{db}", "shop": "store", "shop.orders": "crm.x"}
    naming = {"topic.prefix": "p", "topic.suffix": "s", "topic.separator": "-"}
    naming["topic.namespace.map"] = json.dumps(pairs | {"logs.é": "odd"})
    db, collection = namespace.split(".", 1)
    for scope in ({}, {"database": db, "collection": collection}):
        assert mapping(naming | scope).topic_for(db, collection) == f"p-{topic}-s"


def test_a_pipeline_chooses_the_namespaces_that_mongodb_would(rig):
    spaces = [{"db": db, "coll": name} for db in ("a", "ab", "B") for name in ("a", "b", "a.b", "ab", "b.a")]
    rig.db.events.insert_many([{"ns": each} for each in spaces])
    chance = random.Random(0)

    def query(depth):
        if depth and chance.random() < 0.6:
            return {chance.choice(["$or", "$and", "$nor"]): [query(depth - 1), query(depth - 1)]}
        if chance.random() < 0.1:
            return {"ns": {"$in": chance.sample(spaces, 3)}}
        name = chance.choice(["a", "ab", "a.b"])
        regex = {"$regex": chance.choice(["^a$|^b", "a.b", "b$", "^(a|b)$", "[^a]", "a.*a", r"\."])}
        tests = [name, {"$ne": name}, {"$in": [name, "b"]}, {"$nin": [name]}, {"$in": []}, {"$not": regex}]
        return {chance.choice(["ns.db", "ns.coll"]): chance.choice([*tests, regex, regex, regex | {"$options": "i"}])}

    for _ in range(150):
        pipeline = [{"$match": query(2)}]
        made = mapping({"pipeline": json.dumps(pipeline)})
        wanted = [each["ns"] for each in rig.db.events.aggregate(pipeline)]
        assert [each for each in spaces if made.matches(each["db"], each["coll"])] == wanted, pipeline


def test_a_pipeline_may_be_written_as_in_the_shell():
    made = mapping({"database": "shop", "pipeline": "[{$match: {'ns.coll': /^ord/i, operationType: {$ne: 'delete'}}}]"})
    assert [made.matches(*each) for each in (("shop", "Orders"), ("shop", "x"), ("crm", "ord"))] == [True, False, False]
    assert made.change_stream.operations == ("insert", "update", "replace")


@pytest.mark.parametrize("text", ["30", "1970-01-01T00:00:30Z", '{"$timestamp": {"t": 30, "i": 0}}'])
def test_a_start_time_has_three_spellings(text):
    start = mapping({"startup.mode": "timestamp", START: text}).start_at
    assert (int(start.resume_token["_data"][2:10], 16) if "{" in text else start.timestamp()) == 30


@pytest.mark.parametrize(
    ("properties", "snapshot"),
    [
        ({"copy.existing": "true"}, "initial"),
        ({"copy.existing": "true", "startup.mode": "latest"}, "never"),
        ({"startup.mode": "COPY_EXISTING", "startup.mode.copy.existing.namespace.regex": "orders$"}, "initial"),
        ({"startup.mode": "copy_existing", "copy.existing.namespace.regex": "^crm"}, "never"),
    ],
)
def test_existing_documents_are_copied_when_the_connector_would(properties, snapshot):
    assert mapping(ORDERS | properties).snapshot == snapshot


def test_the_connectors_own_error_settings_come_first():
    made = mapping(
        {"errors.tolerance": "none", "mongo.errors.tolerance": "all", "mongo.errors.deadletterqueue.topic.name": "dead"}
    )
    assert (made.on_error, made.dead_letter_topic, made.on_history_lost) == ("dead_letter", "dead", "continue")
    assert mapping({}).on_history_lost == "fail"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("connection.uri", ""),
        ("database", "admin"),
        ("output.format.value", "bson"),
        ("output.format.key", "bson"),
        ("output.json.formatter", "com.example.Mine"),
        ("value.converter", "org.apache.kafka.connect.converters.ByteArrayConverter"),
        ("topic.mapper", "com.example.Mine"),
        ("topic.prefix", "a b"),
        ("topic.namespace.map", '{"a": 1}'),
        ("topic.namespace.map", '{"/a": "{table}"}'),
        ("topic.namespace.map", '{"/(": "a"}'),
        ("pipeline", "[{"),
        ("pipeline", "[1]"),
        ("pipeline", '[{"$group": {"_id": "$ns"}}]'),
        ("pipeline", "[{$match: {a: ObjectId('short')}}]"),
        ("pipeline", "[" * 5000),
        ("startup.mode.copy.existing.pipeline", '{"$match": {"a": 1}}'),
        ("startup.mode.copy.existing.namespace.regex", "("),
        ("connection.ssl.truststore", "store.jks"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_by_name(name, text):
    assert [place for place, _ in translated({"startup.mode": "copy_existing", name: text}).findings()] == [name]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ("order.avsc", "the Avro schema itself"),
        ('"string"', "Expected an Avro record"),
        ('{"type": "record"}', 'needs a "name" and "fields"'),
        (record(a=["int", "string"]), "is a union"),
        (record(a={"type": "enum", "name": "E", "symbols": ["x"]}), 'Use "string"'),
        (record(a="text"), "unknown or incomplete type"),
        (record(a={"type": "array", "items": "Order"}), "holds the record that it is in"),
        (record(a=record()), "Two records are called"),
        (record() | {"fields": [{"name": "a", "type": "int", "default": "1"}]}, "default"),
        (doubling(40), "more than 20,000 fields"),
    ],
)
@pytest.mark.parametrize("role", ["key", "value"])
def test_a_schema_that_cannot_be_used_is_refused_with_its_cause(role, schema, message):
    text = schema if isinstance(schema, str) else json.dumps(schema)
    [(place, found)] = translated({f"output.format.{role}": "schema", f"output.schema.{role}": text}).findings()
    assert (place, message in found) == (f"output.schema.{role}", True)


def test_default_structs_in_json_keep_the_formats_templates():
    structs = dict.fromkeys(STRINGS, "JsonConverter") | {"output.format.key": "schema", "output.format.value": "schema"}
    made = mapping(structs | {"output.schema.infer.value": "false"})
    assert (made.change_stream.token_as_key, made.converted) == (True, False)


@pytest.mark.parametrize(
    "pipeline",
    [
        [{"$match": {"fullDocument.total": 1}}],
        [{"$match": {"$or": [{"operationType": "insert"}]}}],
        [{"$match": {"ns.coll": {"$gt": "a"}}}],
        [{"$set": {"operationType": "x"}}, {"$match": {"operationType": "x"}}],
    ],
)
def test_a_pipeline_that_does_more_than_choose_collections_runs_whole(pipeline):
    made = mapping({"pipeline": json.dumps(pipeline)})
    assert (list(made.event_pipeline), made.matches("a", "b"), made.routed) == (pipeline, True, False)
    assert len(made.change_stream.operations) == 4


def test_such_a_pipeline_still_narrows_the_collections_that_are_followed():
    either = [{"ns.coll": "a", "fullDocument.x": 1}, {"ns.coll": "b", "operationType": "delete"}]
    made = mapping({"pipeline": json.dumps([{"$match": {"ns.db": "shop", "$or": either}}])})
    assert [made.matches(*each.split(".")) for each in ("shop.a", "shop.b", "shop.c", "x.a")] == [1, 1, 0, 0]
    assert mapping({"pipeline": json.dumps([{"$match": {"$nor": either}}])}).matches("shop", "a")


@pytest.mark.parametrize(
    ("stage", "routed"),
    [
        ("{$project: {fullDocument: 1, ns: 1}}", False),
        ("{$project: {ns: {db: 1, coll: true}, total: '$fullDocument.total'}}", False),
        ("{$project: {'fullDocument.secret': 0}}", False),
        ("{$unset: ['wallTime', 'fullDocument.ns']}", False),
        ("{$addFields: {'fullDocument.ns': '$ns'}}", False),
        ("{$addFields: {'ns.coll': '$fullDocument.kind'}}", True),
        ("{$project: {'ns.db': 1}}", True),
        ("{$unset: 'ns.coll'}", True),
        ("{$replaceWith: '$fullDocument'}", True),
    ],
)
def test_records_are_routed_only_where_a_stage_may_change_their_namespace(stage, routed):
    assert mapping({"pipeline": f"[{stage}]"}).routed == routed


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ("{$project: {fullDocument: 1}}", "removes `ns.db`"),
        ("{$match: {operationType: 'drop'}}", "NOTHING WILL BE SENT"),
        ("{$match: {'ns.coll': 'other'}}", "NOTHING WILL BE SENT"),
    ],
)
def test_a_pipeline_that_leaves_no_record_gets_a_warning(stage, message):
    assert message in dict(PLUGIN.translate(BASE | ORDERS | NEW | {"pipeline": f"[{stage}]"}).warnings)["pipeline"]


def test_a_pipeline_may_hold_the_shells_values():
    values = "ObjectId('65f165f165f165f165f165f1'), ISODate('1970-01-01T00:00:01Z'), new Date(2), NumberLong(3),"
    values += r""" NumberDecimal("1.10"), Timestamp(4, 5), /a\/b/i, {$regex: 'c', $options: 'm'}, MinKey, -1.5e3,"""
    [stage] = mapping({"pipeline": f"[{{$match: {{v: {{$in: [{values}]}} w: 'it\\'s'}}}}]"}).event_pipeline
    times = [datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC), datetime(1970, 1, 1, 0, 0, 0, 2000, UTC)]
    others = [Int64(3), Decimal128("1.10"), Timestamp(4, 5), Regex(r"a\/b", "i"), Regex("c", "m"), MinKey(), -1500.0]
    assert extended_json(stage) == {"$match": {"v": {"$in": [ObjectId("65f1" * 6), *times, *others]}, "w": "it's"}}


def test_a_backslash_that_json_does_not_allow_is_taken_literally():
    [stage] = mapping({"pipeline": r'[{"$match": {"fullDocument.a": {"$regex": "\d\."}}}]'}).event_pipeline
    assert stage == {"$match": {"fullDocument.a": {"$regex": r"\d\."}}}


def test_a_copy_may_take_some_of_the_collections_through_its_own_pipeline():
    copy = {"namespace.regex": r"(?i)\.ORD|^crm", "pipeline": "[{$match: {open: true}}]"}
    made = mapping({"copy.existing": "true"} | {f"copy.existing.{name}": text for name, text in copy.items()})
    modes = [made.for_collection(*each.split(".")).snapshot for each in ("shop.orders", "crm.x", "shop.crm")]
    assert (modes, made.snapshot_pipeline) == (["initial", "initial", "never"], ({"$match": {"open": True}},))


@pytest.mark.parametrize(("version", "by_token"), [("1.10.1", True), ("1.11.0", False), ("3.0", False)])
def test_keys_follow_the_named_version_without_a_warning(version, by_token):
    assert mapping({VERSION: version}).change_stream.token_as_key == by_token
    assert [message for _, message in PLUGIN.translate(BASE | {VERSION: version}).warnings if VERSION in message] == []


def test_a_property_is_ignored_by_a_version_from_before_it():
    properties = {VERSION: "1.8.1", "startup.mode": "copy_existing", BY_DOCUMENT: "true"}
    assert (mapping(properties).snapshot, mapping(properties).change_stream.token_as_key) == ("never", True)
    assert "came with 1.9" in dict(PLUGIN.translate(BASE | properties).warnings)["startup.mode"]


@pytest.mark.parametrize(
    ("properties", "warned"),
    [
        ({}, [BY_DOCUMENT]),
        (NEW, []),
        ({BY_DOCUMENT: "false"}, []),
        ({"output.format.key": "schema"}, []),
        (NEW | {"output.format.value": "schema"}, ["output.format.value"]),
        ({"output.format.value": "schema", INFER: "true"}, [BY_DOCUMENT, INFER]),
        (NEW | {"output.format.value": "schema", INFER: "true"}, []),
    ],
)
def test_without_a_version_a_warning_names_what_versions_disagree_about(properties, warned):
    assert [place for place, _ in PLUGIN.translate(BASE | properties).warnings] == warned


def test_a_setting_that_only_tunes_the_connector_or_that_it_ignores_gets_a_warning():
    idle = {"publish.full.documents.only": "true", "poll.max.batch.size": "10", "copy.existing.max.threads": "2"}
    idle |= {"heartbeat.interval.ms": "1000", "collation": '{"locale": "en"}'}
    assert mapping(idle) == mapping({})
    assert [place for place, _ in PLUGIN.translate(BASE | NEW | idle).warnings] == list(idle)


def test_a_collation_is_refused_where_it_would_change_what_matches():
    found = translated({"collation": '{"locale": "en", "strength": 1}', "pipeline": "[{$match: {'ns.db': 'a'}}]"})
    assert [place for place, _ in found.findings()] == ["collation"]


def test_every_sample_config_converts_but_for_a_users_own_java(third_party):
    refused = {}
    for file in sorted(third_party("connectors", "*-mongo-kafka.json").glob("*-mongo-kafka.json")):
        given = json.loads(file.read_text())
        config = {name: str(value) for name, value in given.get("config", given).items() if name != "name"}
        refused |= dict(Translation("sample", config, CHECKS).findings())
    assert list(refused) == ["transforms.Encrypt.type"]


def test_the_offsets_partition_holds_no_credentials():
    config = ORDERS | {"connection.uri": "mongodb://app:secret@b.example:1,a.example:1/admin?tls=true"}
    assert PLUGIN.partition(config, "", "") == {"ns": "mongodb://a.example:1,b.example:1/shop.orders"}
    assert PLUGIN.partition(config | {"offset.partition.name": "mine"}, "", "") == {"ns": "mine"}
