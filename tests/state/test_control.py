"""The control topic, deleted while one worker is not reading it."""

import time
from contextlib import closing, suppress

from confluent_kafka import KafkaException

from mongezium.errors import Fault
from mongezium.kafka.cluster import Cluster
from mongezium.kafka.settings import KafkaSettings
from mongezium.state.control import Control
from tests.support.feeds import delete_topics, produce


def follow_until(rig, control, condition):
    def attempt():
        deadline = time.monotonic() + 5
        # A topic that was made a moment ago may have no leader yet.
        with suppress(Fault, KafkaException):
            control.follow(lambda: not condition() and time.monotonic() < deadline)
        return condition()

    rig.wait_until(attempt)


def test_a_worker_that_slept_through_a_deletion_restores_only_what_no_newer_command_has_replaced(rig, kafka):
    client = {"bootstrap.servers": kafka.bootstrap}
    with closing(Cluster(KafkaSettings(rig.name, True, client, client))) as cluster:
        sleeper, newcomer = (Control(cluster, lambda: None, lambda *_: None, lambda *_: None) for _ in range(2))
        with closing(sleeper), closing(newcomer):
            follow_until(rig, sleeper, lambda: sleeper.loaded)
            produce(rig, sleeper.name, {"key": "edited", "value": "old"}, {"key": "kept", "value": "old"})
            follow_until(rig, sleeper, lambda: len(sleeper.records) == 2)
            delete_topics(rig, sleeper.name)
            follow_until(rig, newcomer, lambda: newcomer.loaded)
            produce(rig, sleeper.name, {"key": "edited", "value": "new"})
            follow_until(rig, sleeper, lambda: sleeper.records[b"edited"] == b"new")
            follow_until(rig, sleeper, lambda: cluster.offsets([(sleeper.name, 0)])[sleeper.name, 0][1] > 1)
            follow_until(rig, newcomer, lambda: b"kept" in newcomer.records)
            assert newcomer.records == {b"edited": b"new", b"kept": b"old"}
