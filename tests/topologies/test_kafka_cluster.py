"""Three brokers, of which one is lost."""

import pytest

from mongezium.sandbox import KafkaCluster
from tests.support.feeds import feed, running, wait_feed
from tests.support.load import Load
from tests.support.services import KILLABLE_KAFKA

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    with KafkaCluster(KILLABLE_KAFKA) as cluster:
        yield cluster


def test_losing_a_leader_and_then_the_coordinator_loses_and_repeats_nothing(cluster, mongo, make_rig):
    rig = make_rig(mongo.uri, cluster.bootstrap)
    orders, topic = rig.db.create_collection("orders"), f"{rig.name}.orders"
    mapping = {"name": "orders", "namespace": orders.full_name, "topic": topic}
    worker = running(rig, mapping, createTopics={"partitions": 3, "replicationFactor": 3})

    def wait_delivering():
        before = sum(feed(worker)["records"].values())
        wait_feed(worker, lambda feed: sum(feed["records"].values()) > before + 50, timeout=90)

    with Load(orders, pause=0.03) as load:
        wait_delivering()
        coordinator = cluster.leader("__transaction_state")
        next(leader for n in range(3) if (leader := cluster.leader(topic, n)) is not coordinator).kill()
        wait_delivering()
        cluster.heal()
        cluster.leader("__transaction_state").kill()
        wait_delivering()
        # The checkpoint must also be found while a broker is missing.
        worker.kill()
        worker = running(rig)
        wait_delivering()
    cluster.heal()
    load.assert_delivered_once(rig, topic)
