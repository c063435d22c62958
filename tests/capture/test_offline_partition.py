"""One topic that cannot be written, among the others of its cursor group."""

import pytest
from confluent_kafka.admin import NewTopic

from mongezium.sandbox import KafkaCluster
from tests.support.feeds import feed, mapped, running, wait_feed
from tests.support.services import KILLABLE_KAFKA


@pytest.mark.slow
@pytest.mark.long
def test_a_quiet_topic_without_a_leader_holds_up_no_other_feed_and_loses_nothing(mongo, make_rig):
    with KafkaCluster(KILLABLE_KAFKA, properties={"broker.session.timeout.ms": 30_000}) as cluster:
        rig = make_rig(mongo.uri, cluster.bootstrap)
        orders, topic, mapping = mapped(rig)
        lone, lone_topic = rig.db.create_collection("lone"), f"{rig.name}.lone"
        one_replica = NewTopic(lone_topic, 1, replica_assignment=[[3]], config={"min.insync.replicas": "1"})
        rig.admin.create_topics([one_replica])[lone_topic].result(60)
        worker = running(rig, mapping, {"name": "lone", "namespace": lone.full_name, "topic": lone_topic})
        cluster.brokers[2].stop()
        rig.wait_until(lambda: rig.admin.list_topics(lone_topic, 30).topics[lone_topic].partitions[0].leader < 0)
        # Until the group has got over the broker's going, its batches are too old to be given up.
        orders.insert_one({"_id": 1})
        wait_feed(worker, lambda feed: feed["records"]["c"] == 1)
        lone.insert_one({"_id": 1})
        wait_feed(worker, lambda feed: "partition_offline" in feed["errors"], "lone")
        orders.insert_one({"_id": 2})
        wait_feed(worker, lambda feed: feed["records"]["c"] == 2)
        assert feed(worker, "lone")["state"] != "RUNNING"
        cluster.heal()
        rig.assert_mirrors(lone, lone_topic)
        assert (len(rig.records(lone_topic)), len(rig.records(topic))) == (1, 2)
