"""New feeds on a shared topic that is too long to read at every start."""

import pytest
from confluent_kafka import Producer

from tests.support.feeds import delete_topics, feed, mapped, running, wait_feed, wait_streaming

pytestmark = pytest.mark.slow

LONG = 700_000


def lengthen(rig, topic, like, count=LONG):
    """As a busy feed would, whose checkpoint is on the last record of each commit."""
    producer = Producer(rig.kafka_config | {"linger.ms": 50, "queue.buffering.max.messages": 2 * LONG})
    for n in range(1, count + 1):
        producer.produce(topic, b"", headers=None if n % 10_000 else like.headers)
    assert producer.flush(120) == 0


def joining(rig, topic, name):
    collection = rig.db.create_collection(name)
    collection.insert_one({"_id": name})
    return {"name": name, "namespace": collection.full_name, "topic": topic}


def test_a_new_feed_reads_only_the_end_and_without_state_a_buried_checkpoint_is_still_found(rig):
    quiet, topic, quiet_mapping = mapped(rig, "quiet", documents=[{"_id": "quiet"}])
    busy = joining(rig, topic, "busy")
    worker = running(rig, quiet_mapping, busy)
    records = rig.wait_records(topic, 2)
    worker.terminate()
    [last] = [each for each in records if each.value["after"]["_id"] == "busy"]
    lengthen(rig, topic, last)

    worker = running(rig, busy, joining(rig, topic, "new"))
    wait_feed(worker, lambda feed: feed["records"]["r"], "new")
    assert not feed(worker, "new")["errors"]
    worker.terminate()

    delete_topics(rig, f"{rig.name}.state")
    quiet.insert_one({"_id": "missed"})
    rig.registry([busy, joining(rig, topic, "newer")])
    worker = rig.start()
    wait_feed(worker, lambda feed: feed["records"]["r"], "newer")
    assert feed(worker, "newer")["errors"]["searching_topic"] >= 1
    assert not feed(worker, "busy")["errors"]
    worker.terminate()

    # The state topic now vouches for this topic again, and has no checkpoint of the quiet feed.
    worker = running(rig, busy, quiet_mapping, joining(rig, topic, "newest"))
    wait_streaming(worker, "quiet")
    wait_feed(worker, lambda feed: feed["records"]["c"], "quiet")
    assert feed(worker, "quiet")["records"]["r"] == 0
    assert not feed(worker, "newest")["errors"]


def test_a_mapping_without_a_snapshot_finds_the_checkpoint_that_another_deployment_left(rig):
    quiet, topic, quiet_mapping = mapped(rig, "quiet", snapshot="never")
    busy = joining(rig, topic, "busy")
    worker = running(rig, busy)
    [last] = rig.wait_records(topic, 1)
    worker.terminate()
    worker = running(rig, quiet_mapping, name=f"{rig.name}-other")
    quiet.insert_one({"_id": "sent"})
    rig.wait_records(topic, 2)
    worker.terminate()
    lengthen(rig, topic, last, LONG // 2)
    quiet.insert_one({"_id": "missed"})
    worker = running(rig, busy, quiet_mapping)
    assert wait_feed(worker, lambda feed: feed["records"]["c"], "quiet", timeout=30)["records"]["c"] == 1
