"""The harness judges every delivery test, so it must be able to say no."""

import json

import pytest
from confluent_kafka import Producer
from pymongo.errors import OperationFailure


def transaction(rig, label, topic, *values):
    producer = Producer({**rig.kafka_config, "transactional.id": f"{rig.name}-{label}"})
    producer.init_transactions(60)
    producer.begin_transaction()
    for value in values:
        producer.produce(topic, json.dumps(value), key=b"1", headers={"from": label})
    assert producer.flush(30) == 0
    return producer


def test_records_are_committed_ones_and_an_open_transaction_never_hides_any(rig):
    topic = rig.topic("orders", partitions=3)
    assert rig.records(topic) == []
    undecided = transaction(rig, "undecided", topic, "aborted")
    transaction(rig, "later", topic, "kept").commit_transaction(30)
    with pytest.raises(AssertionError, match="is a transaction open"):
        rig.records(topic, timeout=1)
    undecided.abort_transaction(30)
    assert [(r.key, r.value, r.headers) for r in rig.records(topic)] == [(1, "kept", {"from": b"later"})]


@pytest.mark.parametrize("stored", [[], [{"_id": 1, "n": 1.0}], [{"_id": 1, "n": 1}, {"_id": 2}]])
def test_a_topic_mirrors_only_an_equal_collection(rig, stored):
    topic = rig.topic("orders")
    transaction(rig, "only", topic, {"op": "c", "after": {"_id": 1, "n": 1}}).commit_transaction(30)
    rig.wait_records(topic, 1)
    rig.db.equal.insert_one({"_id": 1, "n": 1})
    rig.assert_mirrors("equal", topic)
    for document in stored:
        rig.db.other.insert_one(document)
    with pytest.raises(AssertionError, match="differ"):
        rig.assert_mirrors("other", topic, timeout=0)


def test_a_rolled_oplog_has_lost_earlier_resume_points(tiny_oplog):
    orders = tiny_oplog.client.shop.orders
    with orders.watch() as stream:
        orders.insert_one({})
        token = next(stream)["_id"]
    tiny_oplog.roll_oplog()
    with pytest.raises(OperationFailure) as refusal:
        orders.watch(resume_after=token).try_next()
    assert refusal.value.code == 286
