"""SIGKILL at any moment loses and repeats nothing."""

import json
import random
import time
from collections import defaultdict

from tests.support.feeds import feed, mapped, running, wait_feed
from tests.support.load import Load


def test_twenty_kills_during_snapshot_and_streaming_lose_and_repeat_nothing(rig):
    documents = [{"_id": n, "v": 0} for n in range(12_000)]
    orders, topic, mapping = mapped(rig, documents=documents, partitions=6, tombstone=True, snapshotChunkSize=1)
    worker = running(rig, mapping)
    chance, phases = random.Random(20), []
    with Load(orders) as load:
        for kill in range(20):
            wait_feed(worker, lambda feed: sum(feed["records"].values()))
            if kill == 11:
                wait_feed(worker, lambda feed: feed["phase"] != "snapshot")
            # The moment of the kill is what varies: this is no wait for anything.
            time.sleep(chance.uniform(0, 0.1))
            phases.append(feed(worker)["phase"])
            worker.kill()
            if kill == 8:
                rig.registry([mapping | {"snapshotChunkSize": None}])
            worker = rig.start()
    assert phases.count("snapshot") >= 3 and len(phases) - phases.count("snapshot") >= 5
    load.assert_delivered_once(rig, topic)


def test_at_least_once_loses_nothing_in_kills(rig):
    orders, topic, mapping = mapped(rig, documents=[{"_id": n} for n in range(500)], partitions=6)
    worker = running(rig, mapping, delivery="at_least_once")
    with orders.watch() as history:
        with Load(orders):
            for _ in range(4):
                wait_feed(worker, lambda feed: feed["records"]["u"] > 20)
                worker.kill()
                worker = rig.start()
        rig.assert_mirrors(orders, topic)
        happened = {event["_id"]["_data"] for event in iter(history.try_next, None)}
    first_seen = defaultdict(dict)
    for record in rig.records(topic):
        if record.value["op"] != "r":
            first_seen[record.key_bytes][json.loads(record.headers["resumeToken"])["_data"]] = None
    assert happened and happened <= {token for tokens in first_seen.values() for token in tokens}
    assert all(list(tokens) == sorted(tokens) for tokens in first_seen.values())


def test_sigterm_under_load_exits_cleanly_and_loses_nothing(rig):
    orders, topic, mapping = mapped(rig, partitions=3)
    worker = running(rig, mapping)
    with Load(orders) as load:
        load.let_write()
        assert worker.terminate(timeout=10) == 0
        running(rig)
        load.let_write()
    load.assert_delivered_once(rig, topic)
