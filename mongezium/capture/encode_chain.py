"""Encodes batches whose records transforms may have given other keys, headers, times and topics."""

from collections.abc import Iterator
from dataclasses import replace

from confluent_kafka import murmur2

from mongezium.capture.encode import Encoder, Output
from mongezium.capture.feed import Batch, Feed
from mongezium.delivery.destinations import Destinations
from mongezium.delivery.record import Record, add_record
from mongezium.errors import Fault
from mongezium.failpoints import Failpoint, reach
from mongezium.kafka.cluster import Topic
from mongezium.kafka.headers import TOKEN_HEADER, token_headers
from mongezium.kafka.writer import Records
from mongezium.records import Encoded
from mongezium.records.keys import key_text
from mongezium.state.checkpoint_store import CheckpointStore
from mongezium.state.routed import require_state_topic

_CURES = {
    "topic_refused": "Change the transform that names the topic.",
    "topic_reserved": "Change the transform that names the topic.",
    "key_missing": "Give such records a key, or set the topic's cleanup.policy to delete.",
}


def outgoing(encoded: Encoded, feed: Feed) -> Iterator[tuple[str, Record]]:
    """Each record with its topic, whatever made it."""
    tokens = token_headers(encoded.tokens, feed.spec.mapping.format)
    if encoded.written is None:
        for index, value in encoded.records():
            yield feed.spec.topic, Record(encoded.keys[index], value, ((TOKEN_HEADER, tokens[index]),), index)
    for index, topic, key, value, headers, timestamp, partition in encoded.written or ():
        yield topic, Record(key, value, ((TOKEN_HEADER, tokens[index]), *headers), index, partition, timestamp)


class ChainEncoder(Encoder):
    def __init__(self, feed: Feed, store: CheckpointStore) -> None:
        super().__init__(feed, store.cluster.settings.client_limit)
        self._store = store
        self._destinations = Destinations(store, feed.spec.create_topics)
        # A routed feed has no topic of its own, even if some of its records go to one of that name.
        self._own = None if feed.spec.mapping.routed else feed.spec.topic

    def _fill(self, output: Output, encoded: Encoded, batch: Batch) -> None:
        if self._own is None:
            require_state_topic(self._store.state, self._feed.spec.mapping.name)
        placed, refused = self._placed(encoded, self._checkpoint_bytes(batch))
        if refused and not self._feed.spec.dead_letter_topic:
            count = self._halt(output, batch, min(refused), refused[min(refused)])
            placed = [(topic, record) for topic, record in placed if record.origin < count]
        else:
            for index, fault in sorted(refused.items()):
                self._dead_letter(output, encoded, index, fault)
            placed = [(topic, record) for topic, record in placed if record.origin not in refused]
        reach(Failpoint.ENCODED, self._feed.spec.collection, encoded)
        for topic, record in placed:
            add_record(output.records if topic == self._own else output.to(topic), record)
        # A delete and its tombstone count as one change.
        counted = {record.origin: record.value for _, record in reversed(placed)}
        output.counted = replace(encoded, values=list(counted.values()), ops=[encoded.ops[each] for each in counted])
        self.smallest_limit = self._destinations.smallest_limit

    def _route(self, records: Records) -> None:
        """Each record has been placed already."""

    def _placed(self, encoded: Encoded, checkpoint_bytes: int) -> tuple[list[tuple[str, Record]], dict[int, Fault]]:
        """The records with their partitions, and by index why an event cannot be sent."""
        placed, refused = [], dict(encoded.refused)
        halts = not self._feed.spec.dead_letter_topic
        stop = min(refused) if refused and halts else len(encoded.keys)
        for topic, record in outgoing(encoded, self._feed):
            # Looking a topic up may create it, which no record beyond a halt should do.
            if record.origin > stop:
                break
            source_key = encoded.keys[record.origin]
            fault = self._destinations.fault_for(topic, record, checkpoint_bytes if topic == self._own else 0)
            if fault := fault or self._lacks_partition(topic, record.partition):
                cause = f"{self._feed.spec.namespace}, key {key_text(source_key)[:200]}: {fault.cause}"
                refused.setdefault(record.origin, Fault(fault.code, cause, _CURES.get(fault.code, fault.cure)))
                stop = record.origin if halts else stop
            elif record.partition is not None:
                placed.append((topic, record))
            else:
                # Records without a key are spread by their documents, each of which so keeps its order.
                partition = self._partition(topic, source_key if record.key is None else record.key)
                placed.append((topic, record._replace(partition=partition)))
        return placed, refused

    def _lacks_partition(self, name: str, partition: int | None) -> Fault | None:
        if partition is None or not isinstance(topic := self._destinations.topic(name), Topic):
            return None
        cause = f"Topic {name} has no partition {partition}."
        return None if 0 <= partition < topic.partitions else Fault("partition_missing", cause, "Add partitions to it.")

    def _partition(self, name: str, key: bytes) -> int:
        """Where a Java client would put it."""
        if name == self._own and self._feed.spec.partition:
            return self._feed.spec.partition.partition_id
        if name == self._own:
            return murmur2(key, self._feed.checkpoint.partitions)
        if not isinstance(topic := self._destinations.topic(name), Topic):
            raise topic
        return murmur2(key, topic.partitions)
