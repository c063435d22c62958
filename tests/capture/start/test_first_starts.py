"""Where a feed starts that has no checkpoint of its own."""

import json
import time
from base64 import b64encode
from datetime import UTC, datetime, timedelta

import pytest

from mongezium.position import Token
from tests.api.connect import call, path, start
from tests.support.feeds import mapped, nudge, ops, produce, running, wait_error, wait_feed, wait_streaming
from tests.verify.commands import mongezium


def ids(records):
    return [record.key["_id"] for record in records]


@pytest.mark.slow
def test_a_connector_without_a_snapshot_goes_on_from_its_offset_under_a_new_topic_prefix(rig):
    orders = rig.db.create_collection("orders")
    worker = start(rig)

    def configure(prefix):
        config = {
            "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
            "mongodb.connection.string": rig.mongo_uri,
            "database.include.list": rig.name,
            "snapshot.mode": "no_data",
            "topic.prefix": f"{rig.name}-{prefix}",
        }
        assert worker.http.put(path("shop", "/config"), json=config).is_success
        return f"{rig.name}-{prefix}.{orders.full_name}"

    def stop():
        call(worker, "PUT", path("shop", "/stop"), 204)
        worker.wait_state("STOPPED")

    def resume():
        call(worker, "PUT", path("shop", "/resume"), 202)
        wait_streaming(worker, "shop")

    first = configure("first")
    wait_streaming(worker, "shop")
    orders.insert_one({"_id": -1})
    rig.wait_records(first, 1)
    stop()
    orders.insert_many({"_id": n} for n in range(50))
    rig.db.fresh.insert_many({"_id": n} for n in range(5))
    second = configure("second")
    resume()
    orders.insert_one({"_id": 50})
    assert len(rig.wait_records(second, 51, timeout=40)) == 51
    fresh = second.replace(".orders", ".fresh")
    rig.wait_until(lambda: fresh in rig.admin.list_topics(timeout=10).topics)
    assert len(rig.wait_records(fresh, 5, timeout=40)) == 5

    stop()
    orders.insert_one({"_id": "forgotten with the offsets"})
    call(worker, "DELETE", path("shop", "/offsets"), 200)
    third = configure("third")
    resume()
    orders.insert_one({"_id": 51})
    assert [b"51" in record.key_bytes for record in rig.wait_records(third, 1)] == [True]


def test_a_mapping_without_a_snapshot_goes_on_under_a_new_topic_and_another_mapping_starts_now(rig):
    orders, topic, mapping = mapped(rig, snapshot="never")
    moved, other = rig.topic("moved"), rig.topic("other")
    worker = running(rig, mapping)
    orders.insert_one({"_id": 0})
    rig.wait_records(topic, 1)
    worker.kill()
    orders.insert_many([{"_id": 1}, {"_id": 2}])
    running(rig, mapping | {"topic": moved}, mapping | {"name": "other", "topic": other})
    orders.insert_one({"_id": 3})
    assert ids(rig.wait_records(other, 1)) == [3]
    assert ids(rig.wait_records(moved, 3, timeout=30)) == [1, 2, 3]


def test_a_new_start_at_fills_a_new_topic_from_then_and_an_unchanged_one_does_not(rig):
    orders, topic, mapping = mapped(rig, snapshot="never")
    since = {"startAt": datetime.now(UTC).isoformat()}
    filled, moved = rig.topic("filled"), rig.topic("moved")
    worker = running(rig, mapping)
    orders.insert_many([{"_id": 0}, {"_id": 1}])
    rig.wait_records(topic, 2)
    worker.kill()
    worker = running(rig, mapping | since | {"topic": filled})
    assert ids(rig.wait_records(filled, 2, timeout=30)) == [0, 1]
    worker.kill()
    orders.insert_one({"_id": 2})
    running(rig, mapping | since | {"topic": moved})
    assert ids(rig.wait_records(moved, 1)) == [2]


def test_a_start_in_the_future_is_refused_by_check_and_by_the_worker(rig):
    ahead = datetime.now(UTC) + timedelta(hours=8)
    orders, topic, mapping = mapped(rig, snapshot="never", startAt=ahead.isoformat())
    rig.registry([mapping])
    checked = mongezium("check", rig.registry_path, "--json")
    assert checked.returncode == 1 and "start_in_future" in json.dumps(json.loads(checked.stdout))
    worker = rig.start()
    refused = wait_error(worker, "start_in_future")
    assert refused["state"] == "FAILED" and "startAt" in refused["error"]["cause"] and refused["position"] is None
    rig.registry([mapping | {"startAt": datetime.now(UTC).isoformat()}])
    orders.insert_one({"_id": 1})
    assert ops(rig.wait_records(topic, 1)) == "c"


def test_a_stored_position_that_is_ahead_of_mongodb_is_lost_history(rig):
    orders, topic, mapping = mapped(rig, documents=[{"_id": 1}], snapshot="when_needed")
    worker = running(rig, mapping)
    [record] = rig.wait_records(topic, 1)
    worker.terminate()
    checkpoint = json.loads(record.headers["mongezium.checkpoint"])
    ahead = Token.at(int(time.time() + 8 * 3600) << 32)
    checkpoint["position"] |= {"token": b64encode(ahead.raw).decode(), "number": 1_000_000, "snapshot": None}
    headers = {"resumeToken": f'{{"_data":"{ahead.data}"}}', "mongezium.checkpoint": json.dumps(checkpoint)}
    produce(rig, topic, {"key": record.key_bytes, "value": record.value_bytes, "headers": headers})
    orders.delete_one({"_id": 1})
    orders.insert_one({"_id": 2})
    worker = rig.start()
    rig.wait_until(lambda: nudge(rig) and list(rig.replay(topic)) == [b'{"_id":2}'], 60, "the topic to heal")
    assert "ahead of MongoDB's clock" in worker.log


@pytest.mark.slow
def test_a_new_collection_of_a_pattern_starts_at_its_creation_once_start_at_has_left_the_oplog(tiny_rig, tiny_oplog):
    rig = tiny_rig
    since = datetime.now(UTC).isoformat()
    rig.db.first.insert_one({"_id": "before the worker"})
    mapping = {
        "name": "orders",
        "namespacePattern": rf"{rig.name}\..*",
        "topic": "{db}.{collection}",
        "snapshot": "never",
        "startAt": since,
        "onHistoryLost": "fail",
    }
    worker = running(rig, mapping, createTopics=True, heartbeatSeconds=0.5)
    wait_streaming(worker)
    assert ops(rig.wait_records(f"{rig.name}.first", 1)) == "c"
    worker.http.put(path("orders", "/pause"))
    tiny_oplog.roll_oplog()
    rolled = rig.client.admin.command("hello")["operationTime"]
    rolled = rolled.time << 32 | rolled.inc

    def listed_since():
        notes = [each.value for each in rig.records(f"{rig.name}.state") if each.key_bytes.startswith(b"pattern/")]
        return nudge(rig) and notes[-1].get("looked", notes[-1]["time"]) >= rolled

    rig.wait_until(listed_since, what="a listing after the oplog rolled")
    worker.kill()
    rig.db.second.insert_many({"_id": n} for n in range(4))
    worker = rig.start()
    wait_feed(worker, lambda feed: feed["state"] == "PAUSED")
    call(worker, "PUT", path("orders", "/resume"), 202)
    rig.wait_until(lambda: f"{rig.name}.second" in rig.admin.list_topics(timeout=10).topics)
    assert ids(rig.wait_records(f"{rig.name}.second", 4, timeout=40)) == [0, 1, 2, 3]
