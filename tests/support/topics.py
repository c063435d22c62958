"""Reads topics as a careful consumer would."""

import json
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from tests.support.waiting import wait_until

NOT_LED_YET = {
    # The client's own "No leaders found", as after a broker was frozen.
    KafkaError._NOENT,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
}


def _refuse(constant: str) -> None:
    raise AssertionError(f"A record holds a bare {constant}, which is not JSON")


def _parse(data: bytes | None) -> Any:
    return None if data is None else json.loads(data, parse_constant=_refuse)


@dataclass
class Record:
    """`key` and `value` are parsed as plain JSON; a tombstone's `value` is None."""

    key_bytes: bytes | None
    value_bytes: bytes | None
    headers: dict[str, bytes]
    partition: int
    offset: int

    @cached_property
    def key(self) -> Any:
        return _parse(self.key_bytes)

    @cached_property
    def value(self) -> Any:
        return _parse(self.value_bytes)


def quiet_admin(config: dict[str, Any]) -> AdminClient:
    """It may outlive its broker, and would then fill the terminal with refused connections."""
    return AdminClient({**config, "log_level": 0})


def end_offsets(admin: AdminClient, topic: str) -> dict[int, int] | None:
    """Each partition's true end, past any open transaction. None while the topic or a leader is missing."""
    metadata = admin.list_topics(timeout=30).topics.get(topic)
    if metadata is None or not metadata.partitions:
        return None
    request = {TopicPartition(topic, number): OffsetSpec.latest() for number in metadata.partitions}
    replies = admin.list_offsets(request, isolation_level=IsolationLevel.READ_UNCOMMITTED, request_timeout=30)
    try:
        return {where.partition: reply.result().offset for where, reply in replies.items()}
    except KafkaException as error:
        if error.args[0].code() in NOT_LED_YET:
            return None
        raise


class TopicReader:
    """Accumulates a topic's committed records over any number of `read` calls."""

    def __init__(self, config: dict[str, Any], admin: AdminClient, topic: str) -> None:
        self._admin = admin
        self._topic = topic
        self._records: list[Record] = []
        self._reached: dict[int, int] = {}
        self._consumer = Consumer(
            {
                **config,
                "group.id": "mongezium-tests",
                "isolation.level": "read_committed",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "earliest",
                "fetch.wait.max.ms": 20,
                "fetch.queue.backoff.ms": 10,
            }
        )

    def read(self, timeout: float = 90) -> list[Record]:
        """Everything up to the present end, by partition and offset. Open transactions are waited out."""
        ends = wait_until(lambda: end_offsets(self._admin, self._topic), timeout, f"the topic {self._topic}")
        if added := ends.keys() - self._reached.keys():
            self._consumer.incremental_assign([TopicPartition(self._topic, number, -2) for number in added])
            self._reached |= dict.fromkeys(added, 0)
        deadline = time.monotonic() + timeout
        while any(self._reached[number] < end for number, end in ends.items()):
            assert time.monotonic() < deadline, (
                f"{self._topic} was read to {self._reached} but ends at {ends}: is a transaction open?"
            )
            for message in self._consumer.consume(5000, 0.02):
                self._take(message)
        return sorted(self._records, key=lambda record: (record.partition, record.offset))

    def close(self) -> None:
        self._consumer.close()

    def _take(self, message: Any) -> None:
        partition, offset, error = message.partition(), message.offset(), message.error()
        if error is None:
            headers = dict(message.headers() or ())
            self._records.append(Record(message.key(), message.value(), headers, partition, offset))
            self._reached[partition] = offset + 1
        elif error.code() == KafkaError._PARTITION_EOF:
            self._reached[partition] = offset
        else:
            raise KafkaException(error)
