"""Where a restart picks up."""

import json

from bson import Decimal128, Int64
from confluent_kafka import Producer

from tests.support.feeds import (
    delete_topics,
    feed,
    mapped,
    ops,
    produce,
    running,
    wait_error,
    wait_feed,
    wait_streaming,
)


def test_a_finished_snapshot_is_not_taken_again(rig):
    orders, topic, mapping = mapped(rig, documents=[{"_id": n} for n in range(10)])
    empty, empty_topic, empty_mapping = mapped(rig, "empty")
    worker = running(rig, mapping, empty_mapping)
    wait_streaming(worker), wait_streaming(worker, "empty")
    worker.kill()
    running(rig)
    orders.insert_one({"_id": "marker"}), empty.insert_one({"_id": "marker"})
    assert ops(rig.wait_records(topic, 11)) == "r" * 10 + "c"
    assert ops(rig.wait_records(empty_topic, 1)) == "c"


def test_headers_alone_are_enough_to_resume_on_a_shared_topic_of_many_partitions(rig):
    busy, topic, mapping = mapped(rig, documents=[{"_id": n} for n in range(50)], partitions=12)
    rig.db.quiet.insert_one({"_id": "quiet"})
    worker = running(rig, mapping, {"name": "quiet", "namespace": f"{rig.name}.quiet", "topic": topic})
    rig.wait_records(topic, 51)
    busy.insert_many([{"_id": n} for n in range(50, 2050)])
    rig.wait_records(topic, 2051)
    worker.kill()
    delete_topics(rig, f"{rig.name}.state")
    busy.insert_one({"_id": "later"}), rig.db.quiet.insert_one({"_id": "quiet later"})
    running(rig)
    records = rig.wait_records(topic, 2053)
    assert len(records) == len({record.key_bytes for record in records}) == 2053
    assert f"{rig.name}.state" in rig.admin.list_topics(timeout=10).topics


def test_it_resumes_after_ids_whose_tokens_carry_type_bits(rig):
    orders, topic, mapping = mapped(rig)
    worker = running(rig, mapping)
    ids = [Int64(5_000_000_000), 1.5, Decimal128("2.50"), {"a": 1.0, "b": Int64(2)}]
    for count, each in enumerate(ids, 1):
        orders.insert_one({"_id": each})
        rig.wait_records(topic, count)
        worker.kill()
        worker = running(rig)
    orders.insert_one({"_id": "marker"})
    assert ops(rig.wait_records(topic, 5)) == "ccccc"


def test_it_resumes_when_the_last_event_was_on_a_mapping_since_removed(rig):
    a, topic_a, mapping_a = mapped(rig, "a")
    b, topic_b, mapping_b = mapped(rig, "b")
    worker = running(rig, mapping_a, mapping_b)
    b.insert_one({"_id": 1})
    rig.wait_records(topic_b, 1)
    assert worker.terminate() == 0
    running(rig, mapping_a)
    a.insert_one({"_id": 2})
    assert ops(rig.wait_records(topic_a, 1)) == "c"


def test_another_producers_open_transaction_does_not_hide_the_newest_checkpoint(rig):
    orders, topic, mapping = mapped(rig)
    worker = running(rig, mapping)
    other = Producer(rig.kafka_config | {"transactional.id": f"{rig.name}-other"})
    other.init_transactions(30)
    other.begin_transaction()
    other.produce(topic, b"{}", b"{}")
    other.flush(30)
    orders.insert_many([{"_id": n} for n in range(5)])
    wait_feed(worker, lambda feed: feed["records"]["c"] == 5)
    worker.kill()
    delete_topics(rig, f"{rig.name}.state")
    worker = rig.start()
    assert wait_error(worker, "open_transaction")["state"] != "RUNNING"
    other.abort_transaction(30)
    orders.insert_one({"_id": 5})
    assert [record.key["_id"] for record in rig.wait_records(topic, 6)] == list(range(6))


def test_another_tools_records_are_continued_from_their_highest_token(rig):
    orders, topic, mapping = mapped(rig, partitions=2)
    with orders.watch() as stream:
        orders.insert_many([{"_id": n} for n in range(3)])
        tokens = [json.dumps(stream.next()["_id"]) for _ in range(2)]
    produce(rig, topic, *({"value": b"{}", "partition": n, "headers": {"token": tokens[n]}} for n in range(2)))
    tokenless, unstartable = rig.topic("tokenless"), rig.topic("unstartable")
    for each in (tokenless, unstartable):
        produce(rig, each, {"value": b"{}"})
    rig.registry(
        [
            mapping,
            mapping | {"name": "tokenless", "topic": tokenless},
            mapping | {"name": "unstartable", "topic": unstartable, "snapshot": "never"},
        ]
    )
    worker = rig.start()
    assert [(each.value["op"], each.key) for each in rig.wait_records(topic, 3) if each.value] == [("c", {"_id": 2})]
    assert ops(rig.wait_records(tokenless, 4)[1:]) == "rrr"
    assert "startAt" in wait_error(worker, "start_unknown", "unstartable")["error"]["cure"]


def test_a_checkpoint_of_an_unknown_version_is_an_error_and_not_a_first_start(rig):
    _, topic, mapping = mapped(rig, documents=[{"_id": 1}])
    produce(rig, topic, {"value": b"{}", "headers": {"mongezium.checkpoint": '{"v":999}'}})
    rig.registry([mapping])
    assert wait_error(rig.start(), "checkpoint_version")["state"] == "FAILED"
    assert len(rig.records(topic)) == 1


def test_moving_a_feed_to_another_cursor_group_keeps_its_position(rig):
    orders, topic, mapping = mapped(rig, documents=[{"_id": 1}])
    worker = running(rig, mapping)
    wait_streaming(worker)
    worker.kill()
    orders.insert_one({"_id": 2})
    running(rig, mapping | {"cursorGroup": "own"})
    assert ops(rig.wait_records(topic, 2)) == "rc"


def test_heartbeats_keep_a_quiet_feed_inside_a_rolling_oplog(tiny_rig, tiny_oplog):
    rig = tiny_rig
    orders, topic, mapping = mapped(rig, snapshot="when_needed")
    worker = running(rig, mapping, heartbeatSeconds=0.2)
    wait_streaming(worker)
    orders.insert_one({"_id": 1})
    rig.wait_records(topic, 1)
    tiny_oplog.roll_oplog()
    now = f"82{rig.client.admin.command('hello')['operationTime'].time:08X}"
    wait_feed(worker, lambda feed: feed["position"]["resumeToken"]["_data"] > now)
    worker.kill()
    worker = running(rig)
    orders.insert_one({"_id": 2})
    assert ops(rig.wait_records(topic, 2)) == "cc"
    assert feed(worker)["gaps"] == 0


def test_a_later_feed_of_a_taken_over_topic_still_adopts_the_other_tools_token(rig):
    orders, topic, mapping = mapped(rig, snapshot="never")
    with rig.db.watch() as stream:
        orders.insert_one({"_id": 0})
        produce(rig, topic, {"value": b"{}", "headers": {"token": json.dumps(stream.next()["_id"])}})
    orders.insert_one({"_id": 1}), rig.db.late.insert_one({"_id": 2})
    worker = running(rig, mapping)
    rig.wait_records(topic, 2)
    worker.terminate()
    running(rig, mapping, mapping | {"name": "late", "namespace": f"{rig.name}.late"})
    assert [record.key for record in rig.wait_records(topic, 3)[1:]] == [{"_id": 1}, {"_id": 2}]
