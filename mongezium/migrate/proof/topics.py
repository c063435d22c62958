"""The last records that another tool has written to some topics."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from mongezium.errors import Fault
from mongezium.kafka.cluster import Cluster, Topic, is_missing
from mongezium.kafka.headers import CHECKPOINT_HEADER, TOKEN_HEADER
from mongezium.kafka.reader import RangeReader, Unfinished, headers_of, partition_of

# Offsets to read in all, and the limits for one partition.
_BUDGET, _FEWEST, _MOST = 2000, 4, 40
# Aborted transactions and compaction can leave a stretch of offsets without a record.
_WIDENINGS = (1, 50)


@dataclass(frozen=True)
class OldRecord:
    partition: int
    # In Unix seconds.
    time: float
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes | None], ...] = ()

    @property
    def is_ours(self) -> bool:
        return any(name in (TOKEN_HEADER, CHECKPOINT_HEADER) for name, _ in self.headers)


@dataclass
class Sample:
    topic: Topic
    # Oldest first within each partition.
    last: list[OldRecord] = field(default_factory=list)

    @property
    def records(self) -> list[OldRecord]:
        """The other tool's. Only a key's last value, and its last tombstone, are likely to fit its document now."""
        theirs = [each for each in self.last if not each.is_ours]
        latest = {(each.partition, each.key or index, each.value is None): each for index, each in enumerate(theirs)}
        return list(latest.values())

    @property
    def is_taken_over(self) -> bool:
        return bool(self.last) and max(self.last, key=lambda each: each.time).is_ours


def read_samples(cluster: Cluster, names: Collection[str]) -> dict[str, Sample]:
    """A topic that does not exist is left out."""
    samples = {}
    for name, topic in cluster.describe(names).items():
        if not isinstance(topic, Fault):
            samples[name] = Sample(topic)
        elif not is_missing(topic):
            raise topic
    unread = cluster.offsets([(name, n) for name, each in samples.items() for n in range(each.topic.partitions)])
    depth = max(_FEWEST, min(_MOST, _BUDGET // (len(unread) or 1)))
    for factor in _WIDENINGS:
        ranges = {where: (max(first, end - depth * factor), end) for where, (first, end) in unread.items()}
        found = defaultdict(list)
        # What is committed before someone's open transaction is sample enough.
        with RangeReader(cluster.settings) as reader, suppress(Unfinished):
            for message in reader.read(ranges):
                where, time = partition_of(message), message.timestamp()[1] / 1000
                found[where].append(OldRecord(where[1], time, message.key(), message.value(), (*headers_of(message),)))
        for (name, _), records in found.items():
            samples[name].last += records[-depth:]
        unread = {where: ends for where, ends in unread.items() if where not in found}
    return samples
