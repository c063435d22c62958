"""Three members: elections, reads from secondaries, and the loss of the majority."""

from contextlib import ExitStack

import pytest
from pymongo import WriteConcern

from mongezium.sandbox import ReplicaSet
from tests.support.feeds import feed, mapped, running, wait_error, wait_feed, wait_streaming
from tests.support.load import Load
from tests.support.services import MONGODB_VERSION

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    with ReplicaSet(MONGODB_VERSION, quick_noops=True) as cluster:
        yield cluster


@pytest.fixture
def rig(cluster, kafka, make_rig):
    yield make_rig(cluster.uri, kafka.bootstrap)
    cluster.heal()


def wait_delivering(worker):
    before = feed(worker)["records"]["u"]
    wait_feed(worker, lambda feed: feed["state"] == "RUNNING" and feed["records"]["u"] > before + 10)


def test_stepdowns_and_a_killed_primary_under_load_lose_and_repeat_nothing(cluster, rig):
    documents = [{"_id": n, "v": 0} for n in range(6000)]
    orders, topic, mapping = mapped(rig, documents=documents, partitions=3, snapshotChunkSize=1)
    worker = running(rig, mapping)
    with Load(orders) as load:
        load.let_write()
        assert feed(worker)["phase"] == "snapshot"
        cluster.step_down()
        wait_delivering(worker)
        cluster.primary().kill()
        wait_delivering(worker)
        cluster.heal()
        rig.registry([mapping | {"snapshotChunkSize": 500}])
        wait_streaming(worker)
        cluster.step_down()
        wait_delivering(worker)
    load.assert_delivered_once(rig, topic)
    assert feed(worker)["gaps"] == 0


def test_reading_from_a_lagging_secondary_misses_nothing(cluster, rig):
    orders, topic, mapping = mapped(rig, partitions=3)
    # Tags steer the worker to one secondary; the other keeps the majority.
    slow = cluster.secondaries()[0]
    config = rig.client.admin.command("replSetGetConfig")["config"]
    next(member for member in config["members"] if member["host"] == slow.address)["tags"] = {"use": "capture"}
    rig.client.admin.command("replSetReconfig", config | {"version": config["version"] + 1})
    orders.with_options(write_concern=WriteConcern(w=3)).insert_many([{"_id": n, "v": 0} for n in range(500)])
    persistence = {"url": f"{cluster.uri}&readPreference=secondary&readPreferenceTags=use:capture"}
    rig.registry([mapping], persistence=persistence)
    with ExitStack() as lag:
        lag.enter_context(slow.lagging())
        orders.insert_many([{"_id": n, "v": 0} for n in range(500, 1000)])
        orders.delete_many({"_id": {"$lt": 100}})
        worker = rig.start()
        wait_feed(worker, lambda feed: feed["position"] or feed["error"])
        orders.update_many({"_id": {"$mod": [7, 0]}}, {"$inc": {"v": 1}})
    rig.assert_mirrors(orders, topic)
    worker.wait_running()
    with Load(orders) as load:
        wait_delivering(worker)
        with slow.lagging():
            wait_feed(worker, lambda feed: feed["lagSeconds"] > 2)
            worker.kill()
            worker = rig.start()
            wait_feed(worker, lambda feed: feed["position"] or feed["error"])
            load.let_write()
        wait_delivering(worker)
    rig.assert_mirrors(orders, topic)
    tokens = [record.headers["resumeToken"] for record in rig.records(topic) if record.value["op"] != "r"]
    assert len(tokens) == len(set(tokens))


def test_without_a_majority_lag_and_status_show_the_stall_and_it_ends_with_nothing_lost(cluster, rig):
    orders, topic, mapping = mapped(rig)
    worker = running(rig, mapping)
    wait_streaming(worker)
    # The secondaries still vote, so the primary stays, takes writes, and reports no error.
    with ExitStack() as lag:
        for member in cluster.secondaries():
            lag.enter_context(member.lagging())
        orders.with_options(write_concern=WriteConcern(w=1)).insert_one({"_id": "waiting"})
        stalled = wait_error(worker, "stream_stalled")
        assert stalled["state"] != "RUNNING" and stalled["lagSeconds"] > 10
        assert "majority" in stalled["error"]["cure"]
        assert worker.get("/healthz").status_code == 200
        assert rig.records(topic) == []
    wait_feed(worker, lambda feed: feed["state"] == "RUNNING" and feed["lagSeconds"] < 5)
    assert [record.key for record in rig.wait_records(topic, 1)] == [{"_id": "waiting"}]
