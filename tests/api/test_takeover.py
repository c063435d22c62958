"""Going on where Debezium stopped."""

import json
from base64 import b64encode

import bson
import pytest
from confluent_kafka import Producer

from tests.api.connect import call, start

JSON = "org.apache.kafka.connect.json.JsonConverter"
OFFSETS = "/connectors/cdc/offsets"


def debezium(rig, **more):
    return {
        "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
        "mongodb.connection.string": rig.mongo_uri,
        "topic.prefix": rig.name,
        "database.include.list": rig.name,
        "topic.creation.default.partitions": "3",
        "topic.creation.default.replication.factor": "1",
        **{f"{role}.converter": JSON for role in ("key", "value")},
        **{f"{role}.converter.schemas.enable": "false" for role in ("key", "value")},
        **more,
    }


def topic(rig, collection):
    return f"{rig.name}.{rig.name}.{collection}"


def changes(rig, collection, n):
    """Each record's operation and id, once there are `n`."""
    rig.wait_until(lambda: topic(rig, collection) in rig.admin.list_topics(timeout=10).topics, what="the topic")
    records = rig.wait_records(topic(rig, collection), n)
    return sorted((each.value["op"], each.key["id"]) for each in records if each.value)


def test_an_offset_from_inside_a_transaction_is_taken_and_one_from_inside_a_snapshot_is_not(rig):
    orders = rig.db.create_collection("orders")
    with orders.watch() as stream, rig.client.start_session() as session:
        session.with_transaction(lambda _: orders.insert_many([{"_id": 1}, {"_id": 2}], session=session))
        event = stream.next()
    offset = {"sec": event["clusterTime"].time, "ord": event["clusterTime"].inc, "lsid": "{}", "txnNumber": 1}
    offset |= {"resume_token": b64encode(bson.encode(event["_id"])).decode(), "transaction_id": None}
    worker = start(rig)
    call(worker, "POST", "/connectors", 201, {"name": "cdc", "config": debezium(rig), "initial_state": "STOPPED"})

    def hand_over(status, **more):
        entry = {"partition": {"server_id": rig.name}, "offset": offset | more}
        return call(worker, "PATCH", OFFSETS, status, {"offsets": [entry]})

    assert "snapshot" in hand_over(400, initsync=True)["message"]
    assert "snapshot" in hand_over(400, incremental_snapshot_collections="[{}]")["message"]
    hand_over(200)
    call(worker, "PUT", "/connectors/cdc/resume", 202)
    assert changes(rig, "orders", 1) == [("c", "2")]


def test_without_offsets_debeziums_topic_is_continued_only_by_a_snapshot(rig):
    rig.db.create_collection("orders")
    producer = Producer(rig.kafka_config)
    producer.produce(rig.topic(f"{rig.name}.orders"), b'{"op":"c"}', b'{"id":"1"}')
    assert producer.flush(30) == 0
    worker = start(rig)
    call(worker, "PUT", "/connectors/cdc/config", 201, debezium(rig, **{"snapshot.mode": "no_data"}))
    assert worker.wait_state("FAILED")["mappings"][0]["error"]["code"] == "start_unknown"
    call(worker, "PATCH", "/connectors/cdc/config", 200, {"snapshot.mode": "initial"})
    worker.wait_running()
    call(worker, "POST", "/connectors/cdc/snapshot", 202)
    assert ("d", "1") in changes(rig, "orders", 2)


@pytest.mark.parametrize("listed", [False, True])
def test_a_connectors_file_runs_and_shows_that_connectors_partition(rig, listed):
    rig.db.orders.insert_one({"_id": 1})
    config = debezium(rig, **{"topic.prefix": "${env:PREFIX}"})
    file = rig.tmp_path / "cdc.json" if listed else rig.registry([])
    file.write_text(json.dumps({"name": "cdc", "config": config}))
    if listed:
        rig.registry([], connectors=[file.name])
    worker = rig.start({"KAFKA_BOOTSTRAP_SERVERS": rig.bootstrap, "MONGEZIUM_NAME": rig.name, "PREFIX": rig.name})
    assert changes(rig, "orders", 1) == [("r", "1")]
    assert [each["partition"] for each in call(worker, "GET", OFFSETS, 200)["offsets"]] == [{"server_id": rig.name}]
