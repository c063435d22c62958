"""Going on where Debezium stopped."""

import json
import threading
from base64 import b64encode
from collections import defaultdict
from contextlib import contextmanager
from itertools import count

import bson
import pytest
from confluent_kafka import Producer

from mongezium.sandbox.connect import Connect, debezium_plugin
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


def test_a_connectors_file_runs_and_shows_that_connectors_partition(rig):
    rig.db.orders.insert_one({"_id": 1})
    config = debezium(rig, **{"topic.prefix": "${env:PREFIX}"})
    rig.registry_path.write_text(json.dumps({"name": "cdc", "config": config}))
    worker = rig.start({"KAFKA_BOOTSTRAP_SERVERS": rig.bootstrap, "MONGEZIUM_NAME": rig.name, "PREFIX": rig.name})
    assert changes(rig, "orders", 1) == [("r", "1")]
    assert [each["partition"] for each in call(worker, "GET", OFFSETS, 200)["offsets"]] == [{"server_id": rig.name}]


@contextmanager
def writing(rig):
    """Numbered updates of 20 documents, two to a transaction. Yields the numbers written so far."""
    written, done = [], threading.Event()

    def update(session, number):
        for each in (number, number + 1):
            rig.db.orders.update_one({"_id": each % 20}, {"$set": {"n": each}}, session=session)

    def write():
        with rig.client.start_session() as session:
            for number in count(0, 2):
                session.with_transaction(lambda _, number=number: update(session, number))
                written.extend((number, number + 1))
                if done.wait(0.02):
                    return

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield written
    finally:
        done.set()
        thread.join()


@pytest.mark.slow
@pytest.mark.timeout(280)
def test_a_take_over_under_load_and_the_way_back_have_no_snapshot_no_hole_and_the_same_partitions(rig):
    rig.db.orders.insert_many({"_id": each} for each in range(20))
    rig.db.quiet.insert_one({"_id": 1})
    config, orders, worker = debezium(rig), topic(rig, "orders"), start(rig)
    internal = {f"{kind}.storage.topic": f"{rig.name}.connect-{kind}" for kind in ("config", "offset", "status")}

    def stop_debezium():
        connect.request("PUT", "/connectors/cdc/stop")
        rig.wait_until(lambda: not connect.request("GET", "/connectors/cdc/status")["tasks"], what="its task to end")

    def await_more():
        rig.wait_records(orders, len(rig.records(orders)) + 40, 90)

    with Connect(rig.bootstrap, [debezium_plugin()], heap="512m", properties=internal) as connect:
        connect.create("cdc", config)
        connect.wait_running("cdc")
        changes(rig, "orders", 20)
        with writing(rig) as written:
            await_more()
            stop_debezium()
            offsets = rig.wait_until(lambda: connect.request("GET", OFFSETS)["offsets"], what="Debezium's offsets")
            rig.db.between.insert_one({"_id": 1})
            rig.db.quiet.delete_one({"_id": 1})
            call(worker, "POST", "/connectors", 201, {"name": "cdc", "config": config, "initial_state": "STOPPED"})
            call(worker, "PATCH", OFFSETS, 200, {"offsets": offsets})
            call(worker, "PUT", "/connectors/cdc/resume", 202)
            worker.wait_running()
            await_more()
            rig.db.later.insert_one({"_id": 1})
            assert [key for _, key in changes(rig, "later", 1)] == ["1"]
            assert changes(rig, "between", 1) == [("c", "1")]
            assert changes(rig, "quiet", 3) == [("d", "1"), ("r", "1")]

            call(worker, "PUT", "/connectors/cdc/stop", 204)
            worker.wait_state("STOPPED")
            until_the_way_back = rig.records(orders)
            connect.request("PATCH", OFFSETS, call(worker, "GET", OFFSETS, 200))
            connect.request("PUT", "/connectors/cdc/resume")
            await_more()
        rig.wait_until(lambda: set(numbers(rig.records(orders))) == set(written), 60, "every update")

    assert sorted(numbers(until_the_way_back)) == written[: len(until_the_way_back) - 20]
    assert {"resumeToken" in each.headers for each in until_the_way_back} == {True, False}
    by_key = defaultdict(list)
    for record in until_the_way_back:
        by_key[record.key_bytes].append(record)
    assert len(by_key) == 20
    for records in by_key.values():
        assert len({each.partition for each in records}) == 1
        assert numbers(records) == sorted(numbers(records))
    assert [op for op, _ in changes(rig, "orders", 20)].count("r") == 20


def numbers(records):
    updates = (each.value["updateDescription"] for each in records)
    return [json.loads(each["updatedFields"])["n"] for each in updates if each]
