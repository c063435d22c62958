"""The benchmark's view of Kafka: topics, their committed ends, and counts."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from mongezium.errors import Fault
from mongezium.sandbox.kafka import probe_log
from mongezium.sandbox.topology import eventually

PARTITIONS = 6
_SECONDS = 120


class Topics:
    def __init__(self, bootstrap: str) -> None:
        self._config: dict[str, Any] = {
            "bootstrap.servers": bootstrap,
            "logger": probe_log,
            "allow.auto.create.topics": False,
        }
        self._admin = AdminClient(self._config)

    def create(self, names: Sequence[str], partitions: int = PARTITIONS) -> None:
        wanted = [NewTopic(name, partitions, 1) for name in names]
        for reply in self._admin.create_topics(wanted, request_timeout=_SECONDS).values():
            reply.result(2 * _SECONDS)

        def served() -> bool:
            # Asked for offsets too early, the client remembers for minutes that the topic is unknown.
            found = self._admin.list_topics(names[-1], timeout=_SECONDS).topics[names[-1]].partitions.values()
            with suppress(KafkaException):
                led = sum(partition.leader >= 0 for partition in found)
                return led == partitions and bool(self.ends(names[-1], partitions))
            return False

        eventually(served, f"topic {names[-1]}")

    def delete(self, prefix: str) -> None:
        if names := [name for name in self._admin.list_topics(timeout=_SECONDS).topics if name.startswith(prefix)]:
            for reply in self._admin.delete_topics(names, request_timeout=_SECONDS).values():
                reply.result(2 * _SECONDS)

    def ends(self, topic: str, partitions: int = PARTITIONS) -> list[int]:
        """How far a `read_committed` consumer could read. Transaction markers take offsets too."""
        wanted = {TopicPartition(topic, number): OffsetSpec.latest() for number in range(partitions)}
        replies = self._admin.list_offsets(wanted, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=30)
        return [replies[partition].result(60).offset for partition in wanted]

    @contextmanager
    def consumer(self, topic: str, starts: Sequence[int] | None = None, eof: bool = False) -> Iterator[Consumer]:
        config = {
            "group.id": "benchmark",
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.partition.eof": eof,
            "fetch.wait.max.ms": 10,
            "fetch.queue.backoff.ms": 5,
            "socket.nagle.disable": True,
        }
        with closing(Consumer(self._config | config)) as consumer:
            offsets = starts or [OFFSET_BEGINNING] * PARTITIONS
            consumer.assign([TopicPartition(topic, number, offset) for number, offset in enumerate(offsets)])
            yield consumer

    def count(self, topic: str, starts: Sequence[int] | None = None) -> int:
        """Reads every committed record, so call it only after the clock has stopped."""
        count, ended, deadline = 0, set[int | None](), time.monotonic() + 5 * _SECONDS
        with self.consumer(topic, starts, eof=True) as consumer:
            while len(ended) < PARTITIONS:
                if time.monotonic() > deadline:
                    raise Fault("benchmark", f"Topic {topic} could not be read to its end.", "Try again.")
                for message in consumer.consume(5000, 0.05):
                    if not (error := message.error()):
                        count += 1
                    elif error.code() == KafkaError._PARTITION_EOF:
                        ended.add(message.partition())
                    else:
                        raise KafkaException(error)
        return count

    def first_value(self, topic: str) -> bytes:
        with self.consumer(topic) as consumer:
            message = consumer.poll(_SECONDS)
        if message is None or message.error():
            raise Fault("benchmark", f"Topic {topic} gave no record.", "Try again.")
        return message.value() or b""
