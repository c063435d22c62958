"""Tries pipelines and parts against the live services, and changes neither."""

from contextlib import closing

from confluent_kafka import TopicPartition

from mongezium.kafka.cluster import REQUEST_SECONDS, ClientErrors, Cluster
from mongezium.kafka.reader import group_consumer
from mongezium.kafka.settings import KafkaSettings
from mongezium.kafka.writer import raise_partition_error
from mongezium.mongo.connection import Connections
from mongezium.registry import Registry
from mongezium.registry.options.pipelines import Written
from mongezium.stages.aggregating.store import Store
from mongezium.stages.environment import make_environment, stage_database
from mongezium.stages.pipeline import Pipeline
from mongezium.streams.spec import StreamSpec


def try_pipeline(registry: Registry, connections: Connections, cluster: Cluster, owner: str, written: Written) -> str:
    state = Store(stage_database(registry, connections)).state
    with closing(Pipeline(written, registry.name, owner)) as pipeline:
        pipeline.open(make_environment(registry, connections, cluster, lambda _: None, state))
    return f"Its stages are accepted: {', '.join(written.names)}."


def try_group(settings: KafkaSettings, stream: StreamSpec) -> str:
    with closing(group_consumer(settings, stream.consumer_group, ClientErrors())) as consumer:
        raise_partition_error(consumer.committed([TopicPartition(stream.topic, 0)], REQUEST_SECONDS))
    return "This user may see its offsets."
