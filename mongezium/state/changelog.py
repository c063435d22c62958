"""The state that a part's last commit touched. It is committed with the outputs, and only then written to MongoDB."""

import time

import bson

from mongezium.kafka.cluster import Cluster
from mongezium.kafka.writer import Records
from mongezium.state import kinds
from mongezium.state.compacted import CompactedTopic

_HEAD = kinds.CHANGELOG.prefix.encode()
_CHUNK_BYTES = 512 << 10


def changelog_topic(deployment: str, part: str) -> str:
    return f"{deployment}.journal.{part}"


def encode_changelog(number: int, entries: list[bytes]) -> dict[bytes, bytes]:
    """Every commit uses the same few keys, so compaction keeps the topic small."""
    body = bson.encode({"entries": entries})
    chunks = [body[start : start + _CHUNK_BYTES] for start in range(0, len(body), _CHUNK_BYTES)]
    head = kinds.CHANGELOG.encode({"number": number, "chunks": len(chunks)})
    return {b"chunk/%d" % index: chunk for index, chunk in enumerate(chunks)} | {_HEAD: head}


def decode_changelog(stored: dict[bytes, bytes], topic: str) -> tuple[int, list[bytes]]:
    if _HEAD not in stored:
        return 0, []
    head = kinds.CHANGELOG.decode(stored[_HEAD], topic)
    body = b"".join(stored[b"chunk/%d" % index] for index in range(head["chunks"]))
    return head["number"], bson.decode(body)["entries"]


class Changelog:
    def __init__(self, cluster: Cluster, part: str) -> None:
        self.number = 0
        self._cluster = cluster
        self._name = changelog_topic(cluster.settings.name, part)

    def last(self) -> list[bytes]:
        """The entries of commit `number`. The last writer must be fenced first."""
        topic = CompactedTopic(self._cluster, self._name)
        self.number, entries = decode_changelog(topic.read(), self._name)
        if topic.fault:
            raise topic.fault
        return entries

    def next(self, entries: list[bytes]) -> Records:
        # The clock keeps the number above those in MongoDB even if this topic is lost.
        self.number = max(self.number + 1, int(time.time() * 1000))
        records = Records(self._name)
        for key, value in encode_changelog(self.number, entries).items():
            records.add(key, value)
        records.spread(1)
        return records
