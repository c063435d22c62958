"""Finds the topics that have a partition without a leader, before a transaction writes to them.

Afterwards it is too late: Kafka can neither commit nor abort a transaction until each of its partitions has a leader,
and no other can begin under that transactional id.
"""

import time
from collections.abc import Iterable
from concurrent.futures import wait

from confluent_kafka import TopicCollection

from mongezium.errors import TransientFault
from mongezium.kafka.cluster import Cluster

# A topic that has just been written to is not asked about, so a busy one costs no round trip.
_TRUSTED_SECONDS = 2.0
_ASK_SECONDS = 1.0


class Leaders:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._written_at: dict[str, float] = {}

    def written(self, topics: Iterable[str]) -> None:
        self._written_at |= dict.fromkeys(topics, time.monotonic())

    def missing(self, topics: Iterable[str]) -> dict[str, TransientFault]:
        """By topic. One about which Kafka says nothing is left to the commit, which reports an outage."""
        since = time.monotonic() - _TRUSTED_SECONDS
        if not (names := [name for name in topics if self._written_at.get(name, since) <= since]):
            return {}
        replies = self._cluster.admin.describe_topics(TopicCollection(names), request_timeout=_ASK_SECONDS)
        answered = wait(replies.values(), _ASK_SECONDS).done
        return {
            name: TransientFault(
                "partition_offline",
                f"Partition {partition.id} of topic {name} has no leader.",
                "Bring back a broker that holds it; the mapping then goes on by itself.",
            )
            for name, reply in replies.items()
            if reply in answered and not reply.exception()
            for partition in reply.result().partitions
            if partition.leader is None or partition.leader.id < 0
        }
