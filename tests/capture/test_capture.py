"""The ordinary life of a mapping."""

import json
from datetime import UTC, datetime
from itertools import pairwise

from bson import ObjectId
from confluent_kafka import Producer

from tests.support.feeds import feed, mapped, ops, running, wait_error, wait_streaming


def test_records_have_the_documented_key_value_and_headers(rig):
    oid = ObjectId()
    orders, topic, mapping = mapped(rig, documents=[{"_id": oid, "n": 1}], tombstone=True)
    worker = running(rig, mapping)
    wait_streaming(worker)
    orders.update_one({"_id": oid}, {"$set": {"n": 2}})
    with rig.client.start_session() as session, session.start_transaction():
        orders.insert_one({"_id": "x"}, session=session)
    orders.delete_one({"_id": oid})

    read, update, create, delete, tombstone = records = rig.wait_records(topic, 5)
    assert ops(records) == "rucd-"
    assert read.key_bytes == update.key_bytes == tombstone.key_bytes == f'{{"$oid":"{oid}"}}'.encode()
    assert create.key_bytes == b'{"_id":"x"}'
    assert (read.value["before"], read.value["source"]["snapshot"]) == (None, True)
    assert (update.value["before"]["n"], update.value["after"]["n"]) == (1, 2)
    assert update.value["updateDescription"]["updatedFields"] == {"n": 2}
    assert {"lsid", "txnNumber"} <= create.value["source"].keys()
    assert (delete.value["before"]["n"], delete.value["after"]) == (2, None)
    assert all(json.loads(record.headers["resumeToken"])["_data"] for record in records)
    assert "mongezium.checkpoint" in tombstone.headers
    worker.wait_for(lambda _: feed(worker)["records"] == {"c": 1, "r": 1, "u": 1, "d": 1})
    assert worker.get("/healthz").status_code == worker.get("/readyz").status_code == 200
    expanded = worker.get("/connectors?expand=status").json()["orders"]["status"]
    assert expanded == worker.get("/connectors/orders/status").json()
    assert expanded["tasks"][0]["state"] == "RUNNING"
    assert all(json.loads(line)["level"] for line in worker.log.splitlines())
    assert worker.terminate(timeout=10) == 0


def test_keys_land_in_the_partitions_that_a_java_client_would_choose(rig):
    _, topic, mapping = mapped(rig, documents=[{"_id": n} for n in range(100)], partitions=7)
    running(rig, mapping)
    ours = {record.key_bytes: record.partition for record in rig.wait_records(topic, 100)}
    reference = rig.topic("reference", 7)
    producer = Producer(rig.kafka_config | {"partitioner": "murmur2_random"})
    for key in ours:
        producer.produce(reference, b"{}", key)
    producer.flush(30)
    assert ours == {record.key_bytes: record.partition for record in rig.wait_records(reference, 100)}


def test_changes_made_while_stopped_arrive_with_the_document_as_it_then_was(rig):
    orders, topic, mapping = mapped(rig)
    assert running(rig, mapping).terminate() == 0
    orders.insert_one({"_id": 1, "n": 0})
    orders.update_one({"_id": 1}, {"$set": {"n": 1}})
    orders.replace_one({"_id": 1}, {"n": 2})
    orders.delete_one({"_id": 1})
    rig.start()
    images = [(record.value["before"], record.value["after"]) for record in rig.wait_records(topic, 4)]
    versions = [None, *({"_id": 1, "n": n} for n in range(3)), None]
    assert images == list(pairwise(versions))


def test_never_starts_from_now_and_start_at_from_the_given_time_or_token(rig):
    orders, now, mapping = mapped(rig, snapshot="never")
    with orders.watch() as stream:
        orders.insert_many([{"_id": 1}, {"_id": 2}])
        event = stream.next()
    time = datetime.fromtimestamp(event["clusterTime"].time, UTC).isoformat()
    by_time, by_token = rig.topic("time"), rig.topic("token")
    running(
        rig,
        mapping,
        mapping | {"name": "time", "topic": by_time, "startAt": time},
        mapping | {"name": "token", "topic": by_token, "startAt": {"resumeToken": event["_id"]}},
    )
    orders.insert_one({"_id": 3})
    for topic, ids in ((now, [3]), (by_time, [1, 2, 3]), (by_token, [2, 3])):
        assert [record.key["_id"] for record in rig.wait_records(topic, len(ids))] == ids


def test_many_mappings_share_one_cursor(rig):
    feeds = [mapped(rig, f"c{n}", [{"_id": 0}]) for n in range(5)]
    running(rig, *(mapping for _, _, mapping in feeds))
    for collection, topic, _ in feeds:
        collection.insert_one({"_id": collection.name})
        rig.assert_mirrors(collection, topic)

    def cursors():
        found = rig.client.admin.aggregate([{"$currentOp": {"idleCursors": True}}])
        return {op["cursor"]["cursorId"] for op in found if op.get("ns", "").startswith(rig.name) and "cursor" in op}

    rig.wait_until(lambda: len(cursors()) == 1)


def test_a_pattern_picks_up_later_collections_and_creates_their_topics(rig):
    rig.db.log_a.insert_one({"_id": "before"})
    rig.db.other.insert_one({"_id": "unmatched"})
    pattern = {"name": "logs", "namespacePattern": rf"{rig.name}\.log_.*", "topic": "{db}.{collection}"}
    unsnapshotted = pattern | {"name": "live", "topic": "{db}.live.{collection}", "snapshot": "never"}
    worker = running(rig, pattern, unsnapshotted, createTopics={"partitions": 2})
    rig.db.log_b.insert_one({"_id": "first"})
    worker.wait_for(lambda status: [len(mapping["feeds"]) for mapping in status["mappings"]] == [2, 2])
    worker.wait_running()
    for name in ("log_a", "log_b"):
        rig.assert_mirrors(name, f"{rig.name}.{name}")
    rig.assert_mirrors("log_b", f"{rig.name}.live.log_b")
    assert len(rig.admin.list_topics(f"{rig.name}.log_b", 10).topics[f"{rig.name}.log_b"].partitions) == 2


def test_a_missing_collection_or_topic_fails_that_mapping_alone_until_it_appears(rig):
    orders, topic, healthy = mapped(rig)
    late_topic = rig.topic("late")
    no_collection = {"name": "late", "namespace": f"{rig.name}.late", "topic": late_topic}
    no_topic = {"name": "copy", "namespace": orders.full_name, "topic": f"{rig.name}.copy"}
    rig.registry([healthy, no_collection, no_topic])
    worker = rig.start()
    assert wait_error(worker, "collection_missing", "late")["state"] == "FAILED"
    assert "createTopics" in wait_error(worker, "topic_missing", "copy")["error"]["cure"]
    orders.insert_one({"_id": 1})
    rig.assert_mirrors(orders, topic)
    assert worker.get("/healthz").status_code == 200

    rig.db.late.insert_one({"_id": 2})
    copy = rig.topic("copy")
    worker.wait_running()
    rig.assert_mirrors("late", late_topic)
    rig.assert_mirrors(orders, copy)


def test_images_are_required_or_looked_up_as_the_mapping_says(rig):
    strict, _, requiring = mapped(rig, "strict", images="require")
    loose, topic, looking_up = mapped(rig, "loose", [{"_id": 1, "n": 0}], images="lookup", snapshot="never")
    rig.registry([requiring, looking_up])
    worker = rig.start()
    assert "collMod" in wait_error(worker, "images_off", "strict")["error"]["cure"]
    worker.wait_running("loose")
    loose.update_one({"_id": 1}, {"$set": {"n": 1}})
    value = rig.wait_records(topic, 1)[0].value
    assert (value["before"], value["after"], value["source"]["incomplete"]) == ({"_id": 1}, {"_id": 1, "n": 1}, True)
    assert strict.options() == loose.options() == {}


def test_properties_that_the_guarantees_rest_on_are_overridden_with_a_warning(rig):
    orders, topic, mapping = mapped(rig, documents=[{"_id": 1}])
    unsafe = {"request.required.acks": 0, "enable.idempotence": False, "message.timeout.ms": 5000}
    worker = running(rig, mapping, stream={"producer": rig.kafka_config | unsafe})
    rig.assert_mirrors(orders, topic)
    assert "`request.required.acks` is ignored" in worker.log


def test_an_unknown_kafka_property_is_bad_usage(rig):
    rig.registry([], stream={"producer": rig.kafka_config | {"max.request.size": 1}})
    worker = rig.start()
    assert worker.wait(30) == 2
    assert "max.request.size" in worker.log and "Traceback" not in worker.log


def test_a_pattern_misses_no_collection_made_while_stopped_and_outlives_a_dropped_one(rig):
    rig.db.create_collection("a")
    pattern = {"name": "all", "namespacePattern": rf"{rig.name}\..*", "topic": "{db}.{collection}", "snapshot": "never"}
    running(rig, pattern, createTopics=True).kill()
    rig.db.b.insert_one({"_id": 1})
    worker = running(rig)
    rig.assert_mirrors("b", f"{rig.name}.b")
    rig.db.a.drop()
    worker.wait_for(lambda status: [each["topic"] for each in status["mappings"][0]["feeds"]] == [f"{rig.name}.b"])
    worker.wait_running()


def test_a_pattern_cannot_reach_the_workers_own_topics(rig):
    rig.db.control.insert_one({"_id": 1}), rig.db.orders.insert_one({"_id": 1})
    rig.registry(
        [{"name": "all", "namespacePattern": rf"{rig.name}\..*", "topic": "{db}.{collection}"}], createTopics=True
    )
    status = rig.start().wait_for(lambda status: status["mappings"][0]["error"] and status["mappings"][0]["feeds"])
    assert status["mappings"][0]["error"]["code"] == "topic_reserved"
    assert [each["topic"] for each in status["mappings"][0]["feeds"]] == [f"{rig.name}.orders"]
