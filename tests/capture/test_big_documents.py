"""Records that are too large for MongoDB's replies or for Kafka."""

import os
import signal

import pytest

from tests.support.feeds import (
    feed,
    mapped,
    ops,
    running,
    set_size_limit,
    tripwire,
    wait_error,
    wait_feed,
    wait_streaming,
)


def write_oversized(orders):
    orders.insert_many(
        [{"_id": "first"}, {"_id": "text", "x": "x" * 2_000_000}, {"_id": "binary", "x": os.urandom(800_000)}]
    )
    orders.insert_one({"_id": "update", "x": "x" * 600_000})
    orders.update_one({"_id": "update"}, {"$set": {"y": 1}})
    orders.insert_one({"_id": "marker"})


@pytest.mark.parametrize("phase", ["stream", "snapshot"])
def test_fail_stops_that_mapping_before_the_record_until_the_limit_is_raised(rig, phase):
    orders, topic, mapping = mapped(rig)
    other, other_topic, other_mapping = mapped(rig, "other")
    if phase == "snapshot":
        orders.insert_many([{"_id": "first"}, {"_id": "text", "x": "x" * 2_000_000}, {"_id": "z"}])
    rig.registry([mapping, other_mapping])
    worker = rig.start()
    if phase == "stream":
        wait_streaming(worker)
        write_oversized(orders)
    error = wait_error(worker, "record_too_large")["error"]
    assert '{"_id":"text"}' in error["cause"] and "1048588" in error["cause"] and "takes 200" in error["cause"]
    assert "max.message.bytes" in error["cure"]
    other.insert_one({"_id": 1})
    rig.assert_mirrors(other, other_topic)
    assert [record.key for record in rig.records(topic)] == [{"_id": "first"}]
    set_size_limit(rig, topic, 4_000_000)
    rig.assert_mirrors(orders, topic)
    assert ops(rig.records(topic)) == {"stream": "ccccuc", "snapshot": "rrr"}[phase]


def test_dead_letter_writes_a_stub_and_goes_on(rig):
    dead = rig.topic("dead")
    orders, topic, mapping = mapped(rig, onError="dead_letter", deadLetterTopic=dead)
    worker = running(rig, mapping)
    wait_streaming(worker)
    write_oversized(orders)
    assert [record.key["_id"] for record in rig.wait_records(topic, 3)] == ["first", "update", "marker"]
    stubs = rig.wait_records(dead, 3)
    assert [(stub.key["_id"], stub.value["op"]) for stub in stubs] == [("text", "c"), ("binary", "c"), ("update", "u")]
    assert all(
        stub.value["size"] > 1 << 20 and stub.value["resumeToken"]["_data"] and stub.value["reason"] for stub in stubs
    )
    wait_feed(worker, lambda feed: feed["deadLetters"] == 3)
    worker.kill()
    running(rig)
    orders.insert_one({"_id": "later"})
    assert (len(rig.wait_records(topic, 4)), len(rig.records(dead))) == (4, 3)


def test_a_split_event_arrives_whole_and_once_after_a_kill_at_its_first_fragment(rig):
    old, new = "a" * 9_000_000, "b" * 9_000_000
    orders, topic, mapping = mapped(
        rig, documents=[{"_id": 1, "x": old}], config={"max.message.bytes": 40_000_000}, snapshot="never"
    )
    running(rig, mapping).terminate()
    orders.update_one({"_id": 1}, {"$set": {"x": new}})
    assert rig.start(env=tripwire("fragment")).wait(60) == -signal.SIGKILL
    worker = running(rig)
    value = rig.wait_records(topic, 1)[0].value
    assert (value["before"]["x"] == old, value["after"]["x"] == new) == (True, True)
    worker.kill()
    orders.insert_one({"_id": "marker"})
    running(rig)
    assert ops(rig.wait_records(topic, 2)) == "uc"


def test_missing_images_mark_only_that_collections_records(rig):
    orders, topic, mapping = mapped(rig, documents=[{"_id": 1}, {"_id": 2}], snapshot="never")
    other, other_topic, other_mapping = mapped(rig, "other", [{"_id": 1}], snapshot="never")
    worker = running(rig, mapping, other_mapping)
    rig.db.command("collMod", "orders", changeStreamPreAndPostImages={"enabled": False})
    orders.update_one({"_id": 1}, {"$set": {"n": 1}}), orders.delete_one({"_id": 2})
    other.update_one({"_id": 1}, {"$set": {"n": 1}})
    update, delete = (record.value for record in rig.wait_records(topic, 2))
    assert (update["before"], update["after"], delete["before"]) == ({"_id": 1}, {"_id": 1, "n": 1}, {"_id": 2})
    assert update["source"]["incomplete"] and delete["source"]["incomplete"]
    assert "incomplete" not in rig.wait_records(other_topic, 1)[0].value["source"]
    wait_feed(worker, lambda feed: feed["incomplete"] == 2)
    assert feed(worker, "other")["incomplete"] == 0
