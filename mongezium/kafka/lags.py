"""How far each consumer group is behind."""

from concurrent.futures import Future
from typing import Any

from confluent_kafka import ConsumerGroupTopicPartitions

from mongezium.kafka.cluster import REQUEST_SECONDS, Cluster, Topic


def consumer_lags(cluster: Cluster) -> dict[str, dict[str, dict[str, int]]]:
    """By group, topic and partition, for the groups that this user may describe."""
    cluster = cluster.for_groups()
    admin = cluster.admin
    groups = cluster.wait_for({"": admin.list_consumer_groups(request_timeout=REQUEST_SECONDS)})[""].result().valid
    asked: dict[str, Future[Any]] = {}
    for each in groups:
        request = [ConsumerGroupTopicPartitions(each.group_id)]
        asked |= admin.list_consumer_group_offsets(request, request_timeout=REQUEST_SECONDS)
    committed = [
        (group, each.topic, each.partition, each.offset)
        for group, reply in cluster.wait_for(asked).items()
        for each in reply.result().topic_partitions or ()
        if each.offset >= 0
    ]
    topics = cluster.describe({topic for _, topic, _, _ in committed})
    ends = cluster.offsets({(topic, number) for _, topic, number, _ in committed if isinstance(topics[topic], Topic)})
    lags: dict[str, dict[str, dict[str, int]]] = {}
    for group, topic, number, offset in sorted(committed):
        if (topic, number) in ends:
            lags.setdefault(group, {}).setdefault(topic, {})[str(number)] = max(0, ends[topic, number][1] - offset)
    return lags
