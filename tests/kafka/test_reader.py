import pytest

from mongezium.errors import TransientFault
from mongezium.kafka.reader import RangeReader
from mongezium.kafka.settings import KafkaSettings
from tests.support.feeds import produce


def test_an_end_that_the_topic_no_longer_has_is_not_waited_for(rig):
    topic = rig.topic("recreated", 1)
    produce(rig, topic, {"value": b"first"})
    settings = KafkaSettings(rig.name, True, rig.kafka_config, rig.kafka_config)
    with RangeReader(settings) as reader, pytest.raises(TransientFault, match="became shorter"):
        list(reader.read({(topic, 0): (0, 1000)}))
