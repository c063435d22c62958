"""The properties of MongoDB's source connector, as a mapping."""

import json
import random

import pytest

from mongezium.connect.mongo_kafka.connector import PLUGIN
from mongezium.registry import Mapping

STRINGS = dict.fromkeys(("key.converter", "value.converter"), "org.apache.kafka.connect.storage.StringConverter")
BASE = {"connection.uri": "mongodb://127.0.0.1:1", **STRINGS}
ORDERS = {"database": "shop", "collection": "orders"}
START = "startup.mode.timestamp.start.at.operation.time"


def mapping(properties):
    draft = PLUGIN.translate(BASE | properties)
    assert draft.findings == []
    return Mapping.model_validate(draft.mapping)


def test_by_default_it_follows_everything_from_now_and_creates_its_topics():
    made, draft = mapping({}), PLUGIN.translate(BASE)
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
        ("pipeline", '[{"$project": {"ns": 1}}]'),
        ("pipeline", '[{"$match": {"fullDocument.total": 1}}]'),
        ("pipeline", '[{"$match": {"$or": [{"operationType": "insert"}]}}]'),
        ("pipeline", '[{"$match": {"operationType": "drop"}}]'),
        ("pipeline", '[{"$match": {"ns.coll": {"$gt": "a"}}}]'),
        ("collation", '{"locale": "en"}'),
        ("change.stream.show.expanded.events", "true"),
        ("startup.mode.copy.existing.pipeline", '[{"$match": {"a": 1}}]'),
        ("startup.mode.copy.existing.namespace.regex", "shop.orders"),
        ("connection.ssl.truststore", "store.jks"),
        ("publish.full.documents.only", "true"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_by_name(name, text):
    draft = PLUGIN.translate(BASE | {"startup.mode": "copy_existing", name: text})
    assert [place for place, _ in draft.findings] == [name]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("output.schema.key", '{"type": "record"}'),
        ("output.schema.value", '{"type": "record"}'),
        ("output.schema.infer.value", "true"),
        ("publish.full.document.only", "true"),
        *STRINGS.items(),
    ],
)
def test_schema_output_takes_only_the_default_schemas_and_json_converter(name, text):
    structs = dict.fromkeys(STRINGS, "JsonConverter") | {"output.format.key": "schema", "output.format.value": "schema"}
    assert mapping(structs | {"output.schema.infer.value": "false"}).change_stream.token_as_key
    assert [place for place, _ in PLUGIN.translate(BASE | structs | {name: text}).findings] == [name]


def test_a_setting_that_only_tunes_the_connector_gets_a_warning():
    tuning = {"poll.max.batch.size": "10", "copy.existing.max.threads": "2", "heartbeat.interval.ms": "1000"}
    assert mapping(tuning) == mapping({})
    assert [place for place, _ in PLUGIN.translate(BASE | tuning).warnings] == list(tuning)


def test_the_offsets_partition_holds_no_credentials():
    config = ORDERS | {"connection.uri": "mongodb://app:secret@b.example:1,a.example:1/admin?tls=true"}
    assert PLUGIN.partition(config, "", "") == {"ns": "mongodb://a.example:1,b.example:1/shop.orders"}
    assert PLUGIN.partition(config | {"offset.partition.name": "mine"}, "", "") == {"ns": "mine"}
