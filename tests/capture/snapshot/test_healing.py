"""Drops, renames and new snapshots leave no ghost on the topic."""

from datetime import UTC, datetime

import pytest

from tests.support.feeds import (
    feed,
    mapped,
    nudge,
    ops,
    produce,
    running,
    tripwire,
    wait_error,
    wait_feed,
    wait_streaming,
)
from tests.support.load import Load


def recreate(db):
    db.orders.drop()
    db.orders.insert_many([{"_id": 1, "new": True}, {"_id": 9}])


def rename_onto(db):
    db.other.insert_many([{"_id": 2, "renamed": True}, {"_id": 8}])
    db.other.rename("orders", dropTarget=True)


def out_onto(db):
    db.orders.aggregate([{"$limit": 1}, {"$set": {"out": True}}, {"$out": "orders"}])


def rename_away(db):
    db.orders.rename("away")


def drop_database(db):
    db.orders.insert_one({"_id": 7})
    db.client.drop_database(db.name)


@pytest.mark.parametrize("stopped", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["live", "while stopped"])
def test_when_needed_ends_equal_to_the_collection_through_every_upheaval(rig, stopped):
    orders, topic, mapping = mapped(rig, documents=[{"_id": n} for n in range(5)], partitions=2, snapshot="when_needed")
    bystander, bystander_topic, other = mapped(rig, "bystander", [{"_id": 0}], snapshot="when_needed")
    worker = running(rig, mapping, other)
    rig.assert_mirrors(orders, topic)
    for upheaval in (recreate, rename_onto, out_onto, rename_away, drop_database, recreate):
        if stopped:
            worker.kill()
        upheaval(rig.db)
        if stopped:
            worker = rig.start()
        expected = {each["_id"]: each for each in orders.find()}
        rig.wait_until(
            lambda expected=expected: (
                nudge(rig) and {each["_id"]: each for each in rig.replay(topic).values()} == expected
            )
        )
        if upheaval is not drop_database:
            assert feed(worker)["notes"][0].startswith(f"{orders.full_name} was")
        if upheaval is rename_away:
            wait_error(worker, "collection_missing")
            assert ops(rig.records(bystander_topic)) == "r"
    rig.assert_mirrors(bystander, bystander_topic)


def test_without_when_needed_a_recreated_collection_is_a_gap_and_streams_on(rig):
    orders, topic, mapping = mapped(rig, documents=[{"_id": 0}])
    worker = running(rig, mapping)
    wait_streaming(worker)
    recreate(rig.db)
    records = rig.wait_records(topic, 3)
    assert ops(records) == "rcc" and b"dropped or replaced" in records[1].headers["mongezium.gap"]
    wait_feed(worker, lambda feed: feed["gaps"] == 1)

    assert worker.http.post("/connectors/orders/snapshot").status_code == 202
    rig.assert_mirrors(orders, topic)


@pytest.mark.parametrize("slices", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_a_sweep_deletes_each_ghost_once_through_a_kill_and_under_writes(rig, slices):
    ghosts = [{"_id": n} for n in range(100_000, 112_000)]
    orders, topic, mapping = mapped(rig, documents=ghosts, partitions=3, tombstone=True, slices=slices)
    worker = running(rig, mapping)
    rig.wait_records(topic, len(ghosts))
    rig.db.new.insert_many([{"_id": n, "v": 0} for n in range(200)])
    rig.db.new.rename("orders", dropTarget=True)
    worker.wait_for(lambda status: nudge(rig) and all(each["gaps"] for each in status["mappings"][0]["feeds"]))
    with Load(orders, writers=1):
        worker.http.post("/connectors/orders/snapshot").raise_for_status()
        wait_feed(worker, lambda feed: (feed["snapshot"] or {}).get("stage") == "sweep")
        worker.kill()
        running(rig)
    rig.assert_mirrors(orders, topic)
    ended = [record for record in rig.records(topic) if 100_000 <= record.key["_id"] < 112_000]
    assert (ops(ended).count("d"), ops(ended).count("-")) == (len(ghosts), len(ghosts))


def test_a_shared_topic_is_not_swept_and_status_says_so(rig):
    _, topic, mapping = mapped(rig, documents=[{"_id": 1}])
    rig.db.create_collection("other")
    # Its only record is an earlier tool's, so nothing on the topic shows whose it is.
    produce(rig, topic, {"key": b'{"_id":2}', "value": b'{"op":"r"}'})
    other = {"name": "other", "namespace": f"{rig.name}.other", "topic": topic, "snapshot": "never"}
    worker = running(rig, mapping, other | {"startAt": datetime.now(UTC).isoformat()})
    rig.wait_records(topic, 2)
    worker.http.post("/connectors/orders/snapshot").raise_for_status()
    assert "shared" in wait_feed(worker, lambda feed: feed["notes"])["notes"][0]
    wait_streaming(worker)
    assert ops(rig.records(topic)) == "rrr"


def test_a_patterns_collection_dropped_while_stopped_is_swept(rig):
    rig.db.a.insert_one({"_id": 1})
    pattern = {"namespacePattern": rf"{rig.name}\..*", "topic": "{db}.{collection}", "snapshot": "when_needed"}
    worker = running(rig, pattern, createTopics=True)
    rig.wait_records(f"{rig.name}.a", 1)
    worker.kill()
    rig.db.a.drop()
    rig.start()
    rig.wait_until(lambda: nudge(rig) and ops(rig.records(f"{rig.name}.a")) == "rd")


def test_a_sweep_s_deletes_that_wait_for_the_stream_outlast_their_reader(rig):
    orders, topic, mapping = mapped(rig, documents=[{"_id": 0}], snapshot="when_needed", images="lookup")
    rig.registry([mapping])
    worker = rig.start(env=tripwire("held_deletes"))
    rig.assert_mirrors(orders, topic)
    # A chunk waits only if something was written between the stream's last reply and its own.
    with Load(rig.db.create_collection("bystander"), pause=0):
        for number in range(1, 30):
            rig.db.other.insert_one({"_id": number})
            rig.db.other.rename("orders", dropTarget=True)
            rig.assert_mirrors(orders, topic)
            if feed(worker)["errors"]:
                break
    assert list(feed(worker)["errors"]) == ["mongodb_unreachable"]
