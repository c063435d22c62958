import threading

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from mongezium.errors import TransientFault
from mongezium.kafka.settings import KafkaSettings
from mongezium.kafka.writer import Records, Writer


def test_a_commit_is_given_up_when_the_client_never_finishes_sending_offsets(rig, monkeypatch):
    released = threading.Event()

    class Hanging(Producer):
        def send_offsets_to_transaction(self, *arguments):
            released.wait(60)

    monkeypatch.setattr("mongezium.kafka.writer.Producer", Hanging)
    topic, waits = rig.topic("totals"), []
    settings = KafkaSettings(rig.name, True, rig.kafka_config | {"transaction.timeout.ms": "5000"}, rig.kafka_config)
    writer, consumer = Writer(settings, rig.name), Consumer(settings.for_consumer())
    writer.fence_predecessor(lambda fault: None)
    records = Records(topic, [b"1"], [b"{}"], [None], [0])
    with pytest.raises(TransientFault) as raised:
        writer.commit([], [records], None, waits.append, (consumer, [TopicPartition(topic, 0, 1)]))
    writer.close()
    released.set()
    consumer.close()
    assert raised.value.code == "commit_overdue" and waits
