"""Workers get out of a consumer group that Kafka holds to be settled, and in which nobody has the work."""

import socket
from contextlib import closing

import pytest
from confluent_kafka import Consumer

from tests.support.feeds import mapped, running


def stand_in(rig, port, topic):
    """A member under the name of the worker on `port`. Kafka gives that worker whatever this one last had."""
    config = {
        "group.id": rig.name,
        "group.instance.id": f"{socket.gethostname()}-{port}",
        "partition.assignment.strategy": "roundrobin",
        "session.timeout.ms": 120_000,
        "heartbeat.interval.ms": 200,
    }
    consumer, given = Consumer(rig.kafka_config | config), []
    consumer.subscribe([topic], on_assign=lambda _, partitions: given.append(len(partitions)))
    return consumer, given


@pytest.mark.slow
def test_workers_that_come_back_to_an_assignment_without_the_state_topic_ask_for_another(rig):
    feeds = [mapped(rig, f"c{n}", cursorGroup=f"g{n}") for n in range(2)]
    workers = [running(rig, *(mapping for _, _, mapping in feeds)), rig.start()]
    workers[1].wait_running()
    for worker in workers:
        worker.kill()
    # This is what a rebalance leaves if the state topic is away just then. A member that returns causes no other.
    elsewhere = rig.topic("elsewhere")
    (first, to_first), (second, to_second) = (stand_in(rig, worker.port, elsewhere) for worker in workers)
    with closing(first), closing(second):

        def reassigned():
            first.poll(0.1)
            second.poll(0.1)
            return sorted(to_first[-1:] + to_second[-1:]) == [0, 1]

        # A member that changes its subscription has the group rebalanced.
        rig.wait_until(lambda: first.poll(0.1) or second.poll(0.1) or (to_first and to_second))
        first.unsubscribe()
        first.subscribe([elsewhere], on_assign=lambda _, partitions: to_first.append(len(partitions)))
        rig.wait_until(reassigned)
    rig.start(), rig.start()
    for collection, topic, _ in feeds:
        collection.insert_one({"_id": 1})
        rig.assert_mirrors(collection, topic, timeout=90)


@pytest.mark.slow
def test_a_worker_for_which_no_partition_is_left_stands_by_without_joining_again(rig):
    rig.topic("state", config={"cleanup.policy": "compact"})
    orders, topic, mapping = mapped(rig)
    workers = [running(rig, mapping), rig.start()]
    for worker in workers:
        worker.wait_for(lambda status: len(status["workers"]) == 2 and status["mappings"][0]["state"] == "RUNNING")

    def shares():
        group = rig.admin.describe_consumer_groups([rig.name])[rig.name].result(30)
        return sorted(len(member.assignment.topic_partitions) for member in group.members)

    rig.wait_until(lambda: shares() == [0, 1])
    orders.insert_one({"_id": 1})
    rig.assert_mirrors(orders, topic)
    rig.wait_until(lambda: sorted(len(worker.status()["groups"]) for worker in workers) == [0, 1])
    busy, spare = sorted(workers, key=lambda worker: not worker.status()["groups"])
    busy.kill()
    orders.insert_one({"_id": 2})
    rig.assert_mirrors(orders, topic)
    assert "to no worker" not in spare.log
