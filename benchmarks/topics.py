"""The benchmark's view of Kafka: topics, their committed ends, and counts."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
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
        return self._ends(TopicPartition(topic, number) for number in range(partitions))

    def first_ends(self, topics: Sequence[str]) -> list[int]:
        """For topics of one partition."""
        return self._ends(TopicPartition(topic, 0) for topic in topics)

    def all_written(self, topics: Sequence[str]) -> bool:
        """Whether each of these topics of one partition exists, and has a commit."""
        # The last one is asked for first, since asking for thousands takes CPU from what is measured.
        for some in (topics[-1:], topics):
            found = self._admin.list_topics(some[0] if len(some) == 1 else None, timeout=_SECONDS).topics
            led = {name for name, each in found.items() if 0 in each.partitions and each.partitions[0].leader >= 0}
            try:
                if not led.issuperset(some) or not all(self.first_ends(some)):
                    return False
            except KafkaException:
                return False
        return True

    def _ends(self, partitions: Iterable[TopicPartition]) -> list[int]:
        wanted = {each: OffsetSpec.latest() for each in partitions}
        replies = self._admin.list_offsets(wanted, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=30)
        return [replies[partition].result(60).offset for partition in wanted]

    def consumer(self, topic: str) -> AbstractContextManager[Consumer]:
        return self._consumer(_partitions(topic))

    @contextmanager
    def _consumer(self, partitions: list[TopicPartition], eof: bool = False) -> Iterator[Consumer]:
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
            consumer.assign(partitions)
            yield consumer

    def count(self, topic: str, starts: Sequence[int] | None = None) -> int:
        """Reads every committed record, so call it only after the clock has stopped."""
        return self._count(_partitions(topic, starts))

    def count_in(self, topics: Sequence[str]) -> int:
        """For topics of one partition."""
        return self._count([TopicPartition(topic, 0, OFFSET_BEGINNING) for topic in topics])

    def _count(self, partitions: list[TopicPartition]) -> int:
        count, ended, deadline = 0, set[object](), time.monotonic() + _SECONDS
        with self._consumer(partitions, eof=True) as consumer:
            while len(ended) < len(partitions):
                if time.monotonic() > deadline:
                    raise Fault("benchmark", f"Topic {partitions[0].topic} could not be read to its end.", "Try again.")
                for message in consumer.consume(5000, 0.05):
                    if not (error := message.error()):
                        count += 1
                    elif error.code() == KafkaError._PARTITION_EOF:
                        ended.add((message.topic(), message.partition()))
                    else:
                        raise KafkaException(error)
        return count

    def bytes_written(self, topic: str, seconds: float) -> int:
        """In the keys and values that come to a topic of one partition from now on."""
        [start], written, deadline = self.first_ends([topic]), 0, time.monotonic() + seconds
        with self._consumer([TopicPartition(topic, 0, start)]) as consumer:
            while time.monotonic() < deadline:
                written += sum(len(each.key() or b"") + len(each.value() or b"") for each in consumer.consume(100, 0.1))
        return written

    def first_value(self, topic: str) -> bytes:
        with self.consumer(topic) as consumer:
            message = consumer.poll(_SECONDS)
        if message is None or message.error():
            raise Fault("benchmark", f"Topic {topic} gave no record.", "Try again.")
        return message.value() or b""


def _partitions(topic: str, starts: Sequence[int] | None = None) -> list[TopicPartition]:
    return [TopicPartition(topic, *each) for each in enumerate(starts or [OFFSET_BEGINNING] * PARTITIONS)]
