import pytest
from confluent_kafka import Consumer, TopicPartition

from mongezium.kafka.cluster import Cluster
from mongezium.kafka.lags import consumer_lags
from mongezium.kafka.settings import KafkaSettings
from mongezium.sandbox import Kafka


@pytest.mark.slow
def test_a_groups_coordinator_is_reached_again_after_every_connection_was_cut(mongo, make_rig):
    with Kafka(proxied=True) as broker:
        rig = make_rig(mongo.uri, broker.bootstrap)
        topic = rig.topic("orders", 1)
        consumer = Consumer(rig.kafka_config | {"group.id": "readers"})
        consumer.commit(offsets=[TopicPartition(topic, 0, 0)], asynchronous=False)
        consumer.close()
        cluster = Cluster(KafkaSettings(rig.name, True, rig.kafka_config, rig.kafka_config))
        for _ in range(2):
            assert consumer_lags(cluster) == {"readers": {topic: {"0": 0}}}
            broker.proxy.cut()
