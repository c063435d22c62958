"""Reads every topic of a broker, and sorts the records by case."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Message, TopicPartition

from peers.naming import tag_of


@dataclass(frozen=True)
class Record:
    topic: str
    partition: int | None
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes | None], ...] = ()
    timestamp: int = 0

    def rewritten(self, change: Callable[[bytes], bytes]) -> "Record":
        """With its value and headers changed. A key is never masked, since it decides the partition."""
        headers = tuple((name, value and change(value)) for name, value in self.headers)
        return Record(self.topic, self.partition, self.key, self.value and change(self.value), headers, self.timestamp)


@dataclass(frozen=True)
class Outcome:
    """What one side made of a case."""

    records: list[Record]
    # Why the config was refused, or its task failed.
    failure: str | None = None


# The real connector's record and Mongezium's. One is None if that side did not write it.
Pair = tuple[Record | None, Record | None]


class Topics:
    """Topics whose names start with one of `internal` are not read."""

    def __init__(self, bootstrap: str, *internal: str) -> None:
        self._internal = ("__consumer_offsets", "__transaction_state", *internal)
        self._assigned: set[tuple[str, int]] = set()
        self.by_tag: dict[str | None, list[Record]] = defaultdict(list)
        settings = {"group.id": "peers", "enable.auto.commit": False, "isolation.level": "read_committed"}
        # A partition that is asked for its start before it has a leader falls back on this.
        settings["auto.offset.reset"] = "earliest"
        self._consumer = Consumer({"bootstrap.servers": bootstrap, "log_level": 0, "fetch.wait.max.ms": 200} | settings)

    def read(self) -> list[Record]:
        """What has arrived since the last call."""
        topics = self._consumer.list_topics(timeout=60).topics
        present = {
            (name, number)
            for name, topic in topics.items()
            for number, partition in topic.partitions.items()
            if partition.leader >= 0 and not name.startswith(self._internal)
        }
        if new := present - self._assigned:
            self._consumer.incremental_assign([TopicPartition(*each, OFFSET_BEGINNING) for each in new])
            self._assigned |= new
        records = [_record(each) for each in self._consumer.consume(100_000, 0.1)]
        for record in records:
            self.by_tag[tag_of(record.topic)].append(record)
        return records

    def close(self) -> None:
        self._consumer.close()


def _record(message: Message) -> Record:
    if error := message.error():
        raise KafkaException(error)
    headers = tuple((name, value.encode() if isinstance(value, str) else value) for name, value in _headers(message))
    topic, (_, timestamp) = str(message.topic()), message.timestamp()
    return Record(topic, message.partition(), message.key(), message.value(), headers, timestamp)


def _headers(message: Message) -> list[tuple[str, str | bytes | None]]:
    headers = message.headers() or []
    return list(headers.items() if isinstance(headers, dict) else headers)
