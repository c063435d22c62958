"""Replays a topic's records, and compares the result with the collection."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from confluent_kafka import Message

from mongezium.kafka.cluster import Cluster
from mongezium.kafka.reader import RangeReader, headers_of


@dataclass(frozen=True)
class Audit:
    expected: int
    records: int
    repeated: int
    documents: int
    replayed: int
    differing: int

    @property
    def lost(self) -> int:
        return max(0, self.expected - (self.records - self.repeated))

    @property
    def passed(self) -> bool:
        return self.records == self.expected and not self.repeated and not self.differing


def committed_records(cluster: Cluster, topic: str, partitions: int) -> Iterable[Message]:
    """The whole topic, from its first offset to its true end."""
    with RangeReader(cluster.settings) as reader:
        yield from reader.read(cluster.offsets([(topic, number) for number in range(partitions)]))


def audit(records: Iterable[Message], documents: Iterable[dict[str, Any]], expected: int) -> Audit:
    """For documents of plain JSON types. `expected` counts those in the snapshot and each change since."""
    replayed: dict[Any, Any] = {}
    events = []
    for record in records:
        key, value = json.loads(record.key() or b"")["_id"], json.loads(record.value() or b"")
        # A change is known by its token; a second snapshot of a document would carry another one.
        events.append((key, None if value["op"] == "r" else dict(headers_of(record))["resumeToken"]))
        if value["op"] == "d":
            replayed.pop(key, None)
        else:
            replayed[key] = value["after"]
    stored = {document["_id"]: document for document in documents}
    differing = sum(stored.get(key) != replayed.get(key) for key in stored.keys() | replayed.keys())
    return Audit(expected, len(events), len(events) - len(set(events)), len(stored), len(replayed), differing)
