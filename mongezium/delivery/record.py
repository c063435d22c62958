"""One record, as stages take and give it."""

from typing import NamedTuple

from mongezium.kafka.writer import Records

Headers = tuple[tuple[str, bytes | None], ...]


class Record(NamedTuple):
    """A record as Kafka has it. `origin` is the place, in its batch, of the input that it comes from."""

    key: bytes | None
    value: bytes | None
    headers: Headers
    origin: int
    # None leaves it to the key.
    partition: int | None = None
    # In milliseconds. None is the moment at which it is sent.
    timestamp: int | None = None


def add_record(records: Records, record: Record) -> None:
    records.headers[len(records.keys)] += record.headers
    if record.timestamp is not None:
        records.timestamps[len(records.keys)] = record.timestamp
    records.add(record.key, record.value)
    if record.partition is not None:
        records.partitions[-1] = record.partition
