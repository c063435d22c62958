"""A worker compares what it would write with records that are already on the topics."""

import io
import json

import fastavro
import pytest
from bson import Int64, ObjectId, json_util

from mongezium.sandbox.light_registry import StandIn
from tests.api.connect import call, start
from tests.migrate.support import JSON, STRING, compact, debezium, mongo_kafka, offset_after, produce
from tests.support.rig import Rig

BARE = {
    f"{role}.converter{name}": text
    for role in ("key", "value")
    for name, text in (("", JSON), (".schemas.enable", "false"))
}
UNWRAP = {"transforms": "u", "transforms.u.type": "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState"}
OUTBOX = {"transforms": "o", "transforms.o.type": "io.debezium.connector.mongodb.transforms.outbox.MongoEventRouter"}


@pytest.fixture(scope="module")
def rig(mongo, kafka, tmp_path_factory):
    """With one worker for all these tests, each of which has a collection of its own."""
    with Rig(mongo.uri, kafka.bootstrap, tmp_path_factory.mktemp("proof")) as rig:
        start(rig)
        yield rig


def compared(rig, config, topics=()):
    return call(rig.workers[0], "POST", "/connectors/any/comparison", 200, {"config": config, "topics": topics})


def differences(report):
    return [(each["aspect"], each["text"]) for topic in report["topics"] for each in topic["differences"]]


def counts(report):
    return [(each["sampled"], each["keys"], each["values"]) for each in report["topics"]]


def filled(rig, collection, records, documents=None, **options):
    """Six documents, and a topic of three partitions with what `records` makes of each."""
    documents = documents or [{"_id": n, "customer": f"c{n}"} for n in range(6)]
    rig.db[collection].insert_many(documents)
    topic = rig.topic(f"{rig.name}.{collection}", 3)
    produce(rig, topic, map(records, documents), **options)
    return topic


def test_converters_are_learned_and_options_that_kafka_connect_ignored_are_dropped(rig):
    filled(rig, "learned", lambda each: (f"Struct{{id={each['_id']}}}", compact(each)))
    report = compared(rig, debezium(rig, "learned", **UNWRAP, **{"key.converter.schemas.enable": "true"}))
    assert report["learned"] == {
        **{"key.converter": STRING, "key.converter.schemas.enable": None},
        **{"value.converter": JSON, "value.converter.schemas.enable": "false"},
    }
    assert (counts(report), differences(report), report["unproven"]) == ([(6, 6, 6)], [], [])


def test_a_key_that_differs_only_in_the_type_of_its_id_is_found(rig):
    documents = [{"_id": Int64(n)} for n in range(6)]
    filled(rig, "longs", lambda each: (compact({"id": f'{{"$numberLong": "{each["_id"]}"}}'}), None), documents)
    filled(rig, "plain", lambda each: (compact({"id": str(each["_id"])}), None), documents)
    reports = [compared(rig, debezium(rig, name, **BARE)) for name in ("longs", "plain")]
    assert sorted(counts(each) for each in reports) == [[(6, 0, 6)], [(6, 6, 6)]]
    assert [aspect for each in reports for aspect, _ in differences(each)] == ["key"]


def test_another_partitioner_is_found_and_a_values_other_shape_is_named_without_its_content(rig):
    def record(each):
        return compact({"id": each["_id"]}), compact({"_id": each["_id"], "customer": 1, "pin": "hunter2"})

    filled(rig, "placed", record, partition=0)
    report = compared(rig, debezium(rig, "placed", **BARE, **UNWRAP))
    found = differences(report)
    assert found[0][0] == "partition"
    assert found[1:] == [
        ("value", "`customer` is a number, and would be a string"),
        ("value", "`pin` would be missing"),
    ]
    assert "hunter2" not in json.dumps(report)


def test_keys_that_are_resume_tokens_are_proven_for_the_version_that_writes_them_and_differ_for_a_later_one(rig):
    collection, topic = rig.db.create_collection("tokens"), rig.topic(f"{rig.name}.tokens", 3)
    with collection.watch() as stream:
        collection.insert_many({"_id": ObjectId(), "n": n} for n in range(4))
        events = [stream.next() for _ in range(4)]
    produce(rig, topic, ((json.dumps({"_id": each["_id"]}), json_util.dumps(each["fullDocument"])) for each in events))
    collection.delete_many({})
    config = mongo_kafka(rig, "tokens", **{"publish.full.document.only": "true"})
    report = compared(rig, config | {"connector.plugin.version": "1.10.1"})
    assert differences(report) == []
    assert (counts(report), report["learned"]) == ([(4, 4, 4)], {"key.converter": STRING, "value.converter": STRING})
    assert [aspect for aspect, _ in differences(compared(rig, config | {"connector.plugin.version": "1.11"}))] == [
        "key"
    ]


def test_a_document_changed_since_is_not_proven_and_is_a_difference_if_no_key_of_its_topic_is_made_again(rig):
    name = filled(
        rig, "changed", lambda each: (compact({"customer": "earlier"}), compact(each | {"customer": "earlier"}))
    )
    produce(rig, name, [(compact({"customer": "gone"}), compact({"_id": 99}))])
    by_customer = {"transforms": "u,k", "transforms.k.type": "org.apache.kafka.connect.transforms.ValueToKey"}
    config = debezium(rig, "changed", **BARE, **UNWRAP | by_customer, **{"transforms.k.fields": "customer"})
    [(aspect, text)] = differences(compared(rig, config))
    assert aspect == "key" and '{"customer":"earlier"} would become {"customer":"c5"}' in text

    produce(rig, name, [(compact({"customer": "c0"}), compact({"_id": 0, "customer": "c0"}))])
    [topic] = compared(rig, config)["topics"]
    assert (topic["keys"], topic["differences"], len(topic["unproven"])) == (1, [], 2)


def test_records_that_would_go_to_another_topic_are_a_difference(rig):
    rig.db.moved.insert_one({"_id": 1})
    produce(rig, topic := rig.topic("elsewhere"), [(compact({"id": 1}), compact({"_id": 1}))])
    report = compared(rig, debezium(rig, "moved", **BARE, **UNWRAP), [topic])
    assert differences(report) == [("topic", f"its records would go to topic {rig.name}.{rig.name}.moved")]


def test_avro_is_compared_by_its_schemas_and_none_is_registered(rig):
    name, fields = f"{rig.name}.{rig.name}.avro.Key", [{"name": "id", "type": "string"}]
    with StandIn() as registry:
        schema = {"type": "record", "name": name, "fields": fields, "doc": "not Debezium's"}
        _, reply = registry.answer(["subjects", "other", "versions"], json.dumps(schema))

        def record(each):
            fastavro.schemaless_writer(key := io.BytesIO(), schema, {"id": str(each["_id"])})
            return (b"\0" + reply["id"].to_bytes(4) + key.getvalue(),) * 2

        filled(rig, "avro", record)
        urls = {f"{role}.converter.schema.registry.url": registry.url for role in ("key", "value")}
        report = compared(rig, debezium(rig, "avro", **urls))
        assert len(registry.schemas) == 1
    assert report["learned"] == dict.fromkeys(
        ("key.converter", "value.converter"), "io.confluent.connect.avro.AvroConverter"
    )
    assert {aspect for aspect, _ in differences(report)} == {"key", "value", "schema"}
    assert ("schema", "`op` would be added") in differences(report)


def hand_over(rig, name, config, offset, status, query="", **partition):
    worker = rig.workers[0]
    if name not in call(worker, "GET", "/connectors", 200):
        call(worker, "POST", "/connectors", 201, {"name": name, "config": config, "initial_state": "STOPPED"})
    entry = {"partition": {"server_id": rig.name, **partition}, "offset": offset}
    return call(worker, "PATCH", f"/connectors/{name}/offsets{query}", status, {"offsets": [entry]})["message"]


def test_the_offsets_api_refuses_a_guessed_converter_unless_forced_and_speaks_the_named_version(rig):
    with rig.db.create_collection("guessed").watch() as stream:
        filled(rig, "guessed", lambda each: (compact({"id": str(each["_id"])}), None))
        offset = offset_after(event := stream.next())
    config, path = debezium(rig, "guessed", **{"connector.plugin.version": "2.5.4.Final"}), "/connectors/guessed"
    name = rig.client.admin.command("hello")["setName"]
    message = hand_over(rig, "guessed", config, offset, 400, rs=name)
    assert "key.converter" in message and "force=true" in message and "JSON with a schema" in message
    assert call(rig.workers[0], "GET", f"{path}/offsets", 200) == {"offsets": []}
    hand_over(rig, "guessed", config, offset, 200, "?force=true", rs=name)
    call(rig.workers[0], "PATCH", f"{path}/config", 200, BARE)
    hand_over(rig, "guessed", config, offset, 200, rs=name)
    entry = {
        "partition": {"server_id": rig.name, "rs": name},
        "offset": offset | {"resume_token": event["_id"]["_data"]},
    }
    assert call(rig.workers[0], "GET", f"{path}/offsets", 200) == {"offsets": [entry]}


def test_an_outbox_whose_documents_are_gone_is_checked_and_has_offsets_without_a_topic_of_its_own(rig):
    outbox, topic, worker = rig.db.create_collection("outbox"), rig.topic("event.order", 3), rig.workers[0]

    def send(n):
        message = {"_id": ObjectId(), "aggregatetype": "order", "aggregateid": f"o{n}", "payload": f"paid {n}"}
        outbox.delete_one({"_id": outbox.insert_one(message).inserted_id})
        return message

    with outbox.watch() as stream:
        for each in map(send, range(2)):
            produce(rig, topic, [(each["aggregateid"], each["payload"])], headers={"id": str(each["_id"])})
        offset = offset_after([stream.next() for _ in range(4)][-1])
    routing = {"transforms.o.route.topic.replacement": f"{rig.name}.event.${{routedByValue}}"}
    config = debezium(rig, "outbox", **OUTBOX, **routing)
    report = compared(rig, config, [topic])
    assert (counts(report), differences(report)) == ([(2, 2, 2)], [])
    assert topic in hand_over(rig, "outbox", config, offset, 400)
    call(worker, "PATCH", "/connectors/outbox/config", 200, report["learned"])
    hand_over(rig, "outbox", config, offset, 200)
    send(2)
    call(worker, "PUT", "/connectors/outbox/resume", 202)
    assert sorted(each.key_bytes for each in rig.wait_records(topic, 3)) == [b"o0", b"o1", b"o2"]
    call(worker, "PUT", "/connectors/outbox/stop", 204)
    [later] = call(worker, "GET", "/connectors/outbox/offsets", 200)["offsets"]
    assert (later["offset"]["sec"], later["offset"]["ord"]) > (offset["sec"], offset["ord"])
    hand_over(rig, "outbox", config, offset, 200)
    call(worker, "PUT", "/connectors/outbox/resume", 202)
    assert sorted(each.key_bytes for each in rig.wait_records(topic, 4)) == [b"o0", b"o1", b"o2", b"o2"]
