"""One broker that dies, and connections that are cut in the middle of a message."""

import random

import pytest

from mongezium.sandbox import Kafka, MongoDB, Proxy
from tests.support import wait_until
from tests.support.feeds import feed, mapped, running, wait_feed
from tests.support.load import Load
from tests.support.services import KILLABLE_KAFKA, MONGODB_VERSION

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def broker():
    with Kafka(KILLABLE_KAFKA, proxied=True) as broker:
        yield broker


@pytest.fixture(scope="module")
def server():
    with MongoDB(MONGODB_VERSION) as server:
        yield server


def wait_delivering(worker):
    before = feed(worker)["records"]["u"]
    wait_feed(worker, lambda feed: feed["state"] == "RUNNING" and feed["records"]["u"] > before + 5, timeout=90)


def cut_repeatedly(proxy, worker, times):
    chance = random.Random(times)
    for turn in range(times):
        wait_delivering(worker)
        before = proxy.cuts
        # A cut reply leaves the worker not knowing whether the server did what it asked.
        proxy.cut_after(chance.randrange(1, 3000), replies=turn % 3 != 2)
        wait_until(lambda before=before: proxy.cuts > before, what="the proxy to cut")
    wait_delivering(worker)


def test_a_broker_killed_under_load_is_waited_for_and_nothing_is_lost_or_repeated(broker, mongo, make_rig):
    rig = make_rig(mongo.uri, broker.bootstrap)
    orders, topic, mapping = mapped(rig, partitions=3)
    worker = running(rig, mapping)
    with Load(orders, pause=0.03) as load:
        wait_delivering(worker)
        broker.kill()
        wait_feed(worker, lambda feed: feed["state"] == "RESTARTING" and feed["lagSeconds"] > 2)
        assert worker.get("/healthz").status_code == 200
        broker.start()
        wait_delivering(worker)
    load.assert_delivered_once(rig, topic)


def test_connections_to_kafka_cut_midway_lose_and_repeat_nothing(broker, mongo, make_rig):
    rig = make_rig(mongo.uri, broker.bootstrap)
    orders, topic, mapping = mapped(rig, partitions=3)
    worker = running(rig, mapping)
    with Load(orders) as load:
        cut_repeatedly(broker.proxy, worker, 9)
    load.assert_delivered_once(rig, topic)


def test_connections_to_mongodb_cut_midway_through_snapshot_and_stream_lose_nothing(server, broker, make_rig):
    with Proxy(server.port) as proxy:
        rig = make_rig(server.uri, broker.bootstrap)
        documents = [{"_id": n, "v": 0} for n in range(3000)]
        orders, topic, mapping = mapped(rig, documents=documents, partitions=3, snapshotChunkSize=1)
        persistence = {"url": f"mongodb://{proxy.address}/?directConnection=true"}
        worker = running(rig, mapping, persistence=persistence)
        with Load(orders) as load:
            cut_repeatedly(proxy, worker, 1)
            assert feed(worker)["phase"] == "snapshot"
            cut_repeatedly(proxy, worker, 3)
            rig.registry([mapping | {"snapshotChunkSize": 500}], persistence=persistence)
            wait_feed(worker, lambda feed: feed["phase"] == "streaming")
            cut_repeatedly(proxy, worker, 4)
        load.assert_delivered_once(rig, topic)
