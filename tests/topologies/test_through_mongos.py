"""What differs through mongos: held chunks, invalidated cursors, and collections that get a new UUID."""

import pytest

from mongezium.sandbox import ShardedCluster
from tests.support.feeds import feed, mapped, running, wait_streaming
from tests.support.partial import faults_in, hot, partial_mappings
from tests.support.services import MONGODB_VERSION

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    with ShardedCluster(MONGODB_VERSION, quick_noops=True) as cluster:
        yield cluster


@pytest.fixture
def rig(cluster, kafka, make_rig):
    return make_rig(cluster.uri, kafka.bootstrap)


def test_held_chunks_send_changing_documents_whole_and_take_none_back(cluster, rig):
    feeds = partial_mappings(rig, 10, ["default", "lookup", "pipeline"], snapshotChunkSize=3)
    for collection, _, _ in feeds.values():
        cluster.shard_collection(collection.full_name, "_id", 5)
    worker = running(rig, *(mapping | {"snapshot": "never"} for _, _, mapping in feeds.values()))
    with hot([collection for collection, _, _ in feeds.values()], in_transactions=True):
        for name in feeds:
            worker.http.post(f"/connectors/{name}/snapshot", json={}).raise_for_status()
        rig.wait_until(lambda: worker.log.count("the snapshot is complete") == len(feeds))
    faults = {name: faults_in(rig.records(topic), 10)[:2] for name, (_, topic, _) in feeds.items()}
    assert faults == {name: [] for name in feeds}


def test_a_databases_only_collection_is_followed_through_drop_rename_out_and_drop_database(cluster, rig):
    orders, topic, mapping = mapped(rig, documents=[{"_id": 0}], snapshot="when_needed")
    cluster.shard_collection(orders.full_name, "_id", 5)
    worker = running(rig, mapping)
    endings = [
        orders.drop,
        lambda: orders.rename("elsewhere"),
        lambda: rig.db.elsewhere.aggregate([{"$out": "orders"}]),
        lambda: rig.client.drop_database(rig.name),
    ]
    for number, end in enumerate(endings, 1):
        rig.assert_mirrors(orders, topic, timeout=60)
        end()
        orders.insert_one({"_id": number})
        rig.assert_mirrors(orders, topic, timeout=60)
        if number % 2 == 0:
            worker.kill()
            worker = running(rig)
        orders.insert_one({"_id": -number})
    rig.assert_mirrors(orders, topic, timeout=60)
    wait_streaming(worker)
    assert feed(worker)["gaps"] == 0
